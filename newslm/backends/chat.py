"""The backend for chat histories that LINE and WhatsApp export as text."""

import re
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass

from newslm.backends.decoding import read_lines
from newslm.backends.records import RecordBackend
from newslm.plugins import hookimpl
from newslm.utils.errors import NewslmError

_DATE = r"\d{1,4}[/.-]\d{1,2}[/.-]\d{1,4}"
# The optional prefix is 午前 or 午後, which detection may see as replacement characters.
_TIME = r"(?:[^\x00-\x7f]{1,4} ?)?\d{1,2}:\d\d(?::\d\d)?(?:\s?[AaPp][Mm])?"
_TIMESTAMPED_LINE = re.compile(
    rf"\u200e?\[?(?:{_DATE},? )?{_TIME}\]?(?: -)?\s+(?P<speaker>[^\s:：]{{1,40}})[\s:：]+\S"
)
# Discord and similar exports put the speaker and the time on a line above each message.
_MESSAGE_HEADING = re.compile(
    rf"\[[^\]]{{6,12}} {_TIME}\] (?P<speaker>\S+)\s*$|(?P<name>\S.{{0,30}}) — .{{0,12}}{_TIME}\s*$"
)
_CLOCK = re.compile(r":\d\d(?::\d\d)?")
_LINE_PREAMBLE = re.compile(r"\[LINE\] ?.*(?:トーク|[Cc]hat)|\d{4}\.\d\d\.\d\d (?:.曜日|\w+day)\s")
# A match without `text` is a date heading or a system message.
_LINE_ENTRY = re.compile(
    rf"(?P<time>{_TIME})\t(?:(?P<speaker>[^\t]+)\t(?P<text>.*)|.*)"
    rf"|(?:\w{{3}}, )?{_DATE}(?: ?[(（]\w{{1,3}}[)）]| \w{{3,9}})?\s*"
)
_WHATSAPP_ENTRY = re.compile(
    rf"\u200e?\[?(?P<time>{_DATE},? {_TIME})(?:\]| -) "
    rf"(?:(?P<speaker>[^:]{{1,60}}): (?P<text>.*)|.*)"
)
_PLACEHOLDER = re.compile(
    r"\[(?:スタンプ|写真|動画|ファイル|ボイスメッセージ|連絡先|位置情報|アルバム|ノート|プレゼント|投票"
    r"|イベント|Sticker|Photo|Video|File|Voice message|Contact|Location|Albums?|Notes?)\].*"
    r"|☎.*|\u200e.*|<(?:メディア|Media).*>|メッセージの送信を取り消しました。?"
    r"|このメッセージは削除されました。?|This message was deleted\.?",
    re.DOTALL,
)


def is_chat_log(sample: str) -> bool:
    """Return whether `sample` is from LINE, or consists of messages from recurring speakers."""
    if _LINE_PREAMBLE.match(sample) and re.search(rf"^{_TIME}\s", sample, re.MULTILINE):
        return True
    if len(_CLOCK.findall(sample)) < 3:
        return False
    lines = [line[:200] for line in sample.splitlines() if line.strip()]
    for pattern, min_fraction in (_TIMESTAMPED_LINE, 0.5), (_MESSAGE_HEADING, 0.25):
        speakers = Counter(m[m.lastgroup or 0] for m in map(pattern.match, lines) if m)
        if speakers.total() > max(2, 1.5 * len(speakers), min_fraction * len(lines)):
            return True
    return False


@dataclass
class ChatBackend(RecordBackend):
    """Reads each message as a record with the fields `time`, `speaker` and `text`."""

    column: str | None = "text"
    encoding: str | None = None

    def read_rows(self, source: str) -> Generator[dict[str, str]]:
        has_messages = False
        with closing(read_lines(source, self.encoding)) as lines:
            for match, continuation in _group_entries(lines):
                if match["text"] is None:
                    continue
                has_messages = True
                text = "\n".join([match["text"], *continuation]).rstrip()
                if continuation and "\n" in text and text[0] == text[-1] == '"':
                    text = text[1:-1].replace('""', '"')  # LINE quotes a multi-line message
                if not _PLACEHOLDER.fullmatch(text):
                    yield {"time": match["time"], "speaker": match["speaker"], "text": text}
        if not has_messages:
            raise NewslmError(
                f"{source} is a chat log in an unsupported format, with a timestamp and a speaker "
                "for each message; save the messages as CSV or JSON, or specify backend='text' "
                "(--backend text) to train on the timestamps too"
            )


def _group_entries(lines: Iterable[str]) -> Iterator[tuple[re.Match[str], list[str]]]:
    """Yield the first line of each entry with its continuation lines. The preamble is skipped."""
    entry: tuple[re.Match[str], list[str]] | None = None
    patterns: tuple[re.Pattern[str], ...] = (_LINE_ENTRY, _WHATSAPP_ENTRY)
    for line in (line.removesuffix("\n") for line in lines):
        if match := next(filter(None, (pattern.fullmatch(line) for pattern in patterns)), None):
            if entry:
                yield entry
            entry = match, []
            if match["text"] is not None:  # the first message determines the format
                patterns = (match.re,)
        elif entry:
            entry[1].append(line)
    if entry:
        yield entry


@hookimpl
def newslm_backends() -> dict[str, type[ChatBackend]]:
    return {"chat": ChatBackend}
