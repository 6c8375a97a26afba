"""Encoding of morphemes as ids, and the log-probability of the characters that ids omit."""

import math
from itertools import chain
from operator import itemgetter

from newslm.data import EOS, Vocabulary
from newslm.data.inputs import SentenceSpans
from newslm.text.characters import normalize_characters

# With `fold_digits`, the model predicts only that a number follows. Each character of the number is
# uniform over twelve (ten digits, point, comma), and the number then ends with probability 1/2.
_DIGIT_LOG_PROB = -math.log(12 * 2)

_get_morpheme = itemgetter(0)


class Encoder(dict[str, tuple[int, ...]]):
    """Maps a morpheme to its ids. The cache is unbounded, so create one instance per batch."""

    def __init__(self, vocab: Vocabulary) -> None:
        self.vocab = vocab
        self._fallback_log_probs: dict[str, float] = {}
        """Has only the morphemes with an unknown id or a folded number."""

    def __missing__(self, morpheme: str) -> tuple[int, ...]:
        log_prob = self.vocab.compute_unknown_log_prob(morpheme)
        if log_prob or self.has_folded_digits(morpheme):
            self._fallback_log_probs[morpheme] = log_prob
        ids = self[morpheme] = self.vocab.spell(morpheme)
        return ids

    def has_folded_digits(self, morpheme: str) -> bool:
        """Return whether a 0 in `morpheme` represents an arbitrary number."""
        return self.vocab.tokenizer_config.fold_digits and "0" in morpheme

    def encode_sentences(self, sentences: SentenceSpans, *, end: bool) -> list[int]:
        """Return the ids, with `</s>` between the sentences and, if `end`, after the last one."""
        ids: list[int] = []
        for sentence in sentences:
            ids += chain.from_iterable(map(self.__getitem__, map(_get_morpheme, sentence)))
            ids.append(EOS)
        return ids if end else ids[:-1]

    def compute_fallback_log_prob(self, sentences: SentenceSpans, raw_text: str | None) -> float:
        """Return the log-probability of unknown characters and, given `raw_text`, folded digits.

        `sentences` must have been passed to `encode_sentences` before.
        """
        total, fallback_log_probs = 0.0, self._fallback_log_probs
        for sentence in sentences:
            if fallback_log_probs.keys().isdisjoint(map(_get_morpheme, sentence)):
                continue
            for morpheme, start, stop in sentence:
                total += fallback_log_probs.get(morpheme, 0.0)
                if raw_text and self.has_folded_digits(morpheme):
                    total += self._compute_digits_log_prob(morpheme, raw_text[max(start, 0) : stop])
        return total

    def _compute_digits_log_prob(self, folded: str, original: str) -> float:
        revision = self.vocab.tokenizer_config.revision
        extra_length = len(normalize_characters(original, revision))
        extra_length -= len(normalize_characters(folded, revision))
        return _DIGIT_LOG_PROB * (extra_length + folded.count("0"))


def split_at_offset(sentences: SentenceSpans, offset: int) -> tuple[SentenceSpans, SentenceSpans]:
    """Return the morphemes that end at or before the character `offset`, and the remainder.

    The sentence that contains or precedes `offset` is the last item of the first result and the
    first item of the second. Either part of it may be empty.
    """
    started = [i for i, sentence in enumerate(sentences) if sentence and sentence[0][1] < offset]
    index = started[-1] if started else 0
    sentence = sentences[index]
    count = sum(start < offset and stop <= offset for _, start, stop in sentence)
    return [*sentences[:index], sentence[:count]], [sentence[count:], *sentences[index + 1 :]]
