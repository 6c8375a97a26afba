"""The suffix of a growing text whose tokenization appended text can still change.

A closing bracket merges the sentences inside it, and each new character can move the morpheme
boundaries before it. So the suffix is tokenized again after each append, and the part that has
become stable is removed from it.
"""

import re
from dataclasses import dataclass, replace

from newslm.data import Vocabulary
from newslm.data.inputs import SentenceSpans, get_morphemes, is_wakati, tokenize_string
from newslm.scoring.encoding import split_at_offset
from newslm.text.brackets import BRACKETS, MAX_QUOTATION_LENGTH, find_bracket_pairs
from newslm.text.normalization import normalize, normalize_with_offsets
from newslm.text.sentences import MAX_LOOKAHEAD, MAX_LOOKBEHIND
from newslm.text.tokenization import MAX_CHUNK_LENGTH, split_into_chunks

_LATTICE_LOOKAHEAD = 64  # characters after which a `UnigramTokenizer` boundary is assumed stable
_MAX_HEAD_LENGTH = 500  # characters
_OPENING_BRACKET = re.compile(f'[{re.escape("".join(BRACKETS))}"]')


@dataclass(frozen=True)
class UnstableSuffix:
    """The end of a text, with the context that is required to tokenize it."""

    text: str = ""
    left_context: str = ""
    """The normalized characters before `text` that the sentence splitter inspects."""
    head: str = ""
    """The first characters of the whole text, for distinguishing raw text from wakati."""

    def append_text(self, text: str) -> "UnstableSuffix":
        return replace(self, text=self.text + text)

    def tokenize(self, vocab: Vocabulary) -> SentenceSpans:
        """Return the sentences of `text`. The first may have started before it."""
        wakati = is_wakati(vocab, self.head + self.text)
        return tokenize_string(vocab, self.text, wakati=wakati, before=self.left_context)

    def remove_stable_text(
        self, vocab: Vocabulary, sentences: SentenceSpans
    ) -> tuple[int, "UnstableSuffix"]:
        """Return the number of leading characters with a final tokenization, and the remainder."""
        starts = [sentence[0][1] for sentence in sentences if sentence]
        if not starts:
            return 0, self
        for start in reversed(starts[1:] + self._find_split_offsets(vocab, sentences, starts[-1])):
            suffix = self._slice_from(vocab, start)
            # Some morphemes, such as a space, are produced only together with the preceding text.
            if suffix and _has_same_morphemes(
                suffix.tokenize(vocab), split_at_offset(sentences, start)[1]
            ):
                return start, suffix
        return 0, self

    def _slice_from(self, vocab: Vocabulary, start: int) -> "UnstableSuffix | None":
        """Return the suffix from `start`, or None if an earlier sentence boundary is unstable."""
        revision = vocab.tokenizer_config.revision
        remaining_length = len(normalize(self.text[start:], revision=revision))
        if remaining_length < MAX_LOOKAHEAD:
            return None
        preceding = self.left_context + normalize(self.text[:start], revision=revision)
        line = preceding.rpartition("\n")[2]
        is_quoted = _has_open_bracket(line)
        if is_quoted and remaining_length <= MAX_QUOTATION_LENGTH + MAX_LOOKAHEAD:
            return None
        length = MAX_QUOTATION_LENGTH if is_quoted or line.count('"') % 2 else MAX_LOOKBEHIND
        # Straight quotes alternate between opening and closing, so preserve their parity.
        left_context = '"' * (line[:-length].count('"') % 2) + line[-length:]
        head = (self.head + self.text[:start])[:_MAX_HEAD_LENGTH]
        return UnstableSuffix(self.text[start:], left_context, head)

    def _find_split_offsets(
        self, vocab: Vocabulary, sentences: SentenceSpans, start: int
    ) -> list[int]:
        """Return the offsets in a long last sentence at which tokenization can restart."""
        config = vocab.tokenizer_config
        if config.ready:
            max_offset = len(self.text) - _LATTICE_LOOKAHEAD
            return [offset for _, offset, _ in sentences[-1][16::16] if offset < max_offset]
        if len(self.text) - start <= MAX_CHUNK_LENGTH:
            return []
        # The tokenizer receives a long sentence in chunks, so each chunk boundary is a restart.
        sentence = self.text[start : sentences[-1][-1][2]]
        text, offsets = normalize_with_offsets(
            sentence, fold_digits=config.fold_digits, revision=config.revision
        )
        split_offsets, chunk_start = [], 0
        for chunk in split_into_chunks(text):
            if len(text) - chunk_start > MAX_CHUNK_LENGTH + MAX_LOOKAHEAD:
                split_offsets.append(start + offsets[chunk_start + len(chunk)])
            chunk_start += len(chunk)
        return split_offsets


def _has_open_bracket(line: str) -> bool:
    """Return whether an open bracket is within `MAX_QUOTATION_LENGTH` of the end."""
    pairs, unmatched = find_bracket_pairs(line)
    resolved = unmatched.union(*pairs)
    brackets = _OPENING_BRACKET.finditer(line, max(0, len(line) - MAX_QUOTATION_LENGTH))
    return any(bracket.start() not in resolved for bracket in brackets)


def _has_same_morphemes(first: SentenceSpans, second: SentenceSpans) -> bool:
    return get_morphemes(filter(None, first)) == get_morphemes(filter(None, second))
