"""The backend for SubRip, WebVTT and SBV subtitles."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from newslm.backends.decoding import read_text
from newslm.backends.lines import join_wrapped_lines
from newslm.plugins import hookimpl
from newslm.utils.errors import NewslmError
from newslm.utils.logging import get_logger

logger = get_logger(__name__)

_RUBY_TEXT = re.compile(r"<rt\b[^<>]*>[^<]*(?:</rt>)?")
_WORD_TIMESTAMP = re.compile(r"<\d[\d:.]{8,}>")
_SUBRIP_START = re.compile(r"^(?:\d+[ \t]*\n)?[ \t]*\d+:\d+:\d+[,.]\d+[ \t]*-->", re.MULTILINE)


@dataclass
class SubtitleBackend:
    """Reads the cue text of a file as one document."""

    suffixes = (".srt", ".vtt", ".sbv")

    encoding: str | None = None

    def read(self, source: str) -> Iterator[str]:
        import webvtt

        if not (text := read_text(source, self.encoding).lstrip()):
            return
        subtitle_format = "vtt" if text.startswith("WEBVTT") else "srt" if "-->" in text else "sbv"
        if subtitle_format == "srt" and (first_cue := _SUBRIP_START.search(text)):
            text = text[first_cue.start() :]
        try:
            cues = webvtt.from_string(text, format=subtitle_format)
        except webvtt.WebVTTError as error:
            raise NewslmError(
                f"{source} is not valid SubRip, WebVTT or SBV ({error}); "
                "fix it, or select another backend"
            ) from error
        for issue in cues.parse_issues[:1]:
            logger.warning(
                "%s: skipped the block on line %d: %s", source, issue.line, issue.message
            )
        # Automatic captions have word timestamps, and repeat each line as it scrolls up.
        is_rolling = _WORD_TIMESTAMP.search(text) is not None
        blocks: list[str] = []
        previous_lines: list[str] = []
        for cue in cues.captions:
            cue.raw_text = _RUBY_TEXT.sub("", cue.raw_text)
            lines = [line.strip() for line in cue.text.split("\n") if line.strip()]
            is_repeat = is_rolling and lines[:1] == previous_lines[-1:]
            blocks.append(join_wrapped_lines("\n".join(lines[is_repeat:])))
            previous_lines = lines
        yield "\n\n".join(filter(None, blocks))


@hookimpl
def newslm_backends() -> dict[str, type[SubtitleBackend]]:
    return {"subtitles": SubtitleBackend}
