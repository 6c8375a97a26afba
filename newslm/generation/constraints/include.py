"""The `include` option."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from torch import Tensor

from newslm.data import EOS
from newslm.generation.constraints.base import SoftConstraint, build_index, force_tokens
from newslm.generation.hypotheses import Hypothesis, HypothesisBatch
from newslm.generation.samples import SampleState
from newslm.generation.token_table import TokenTable, Words
from newslm.utils.arrays import Ints, Mask
from newslm.utils.errors import NewslmError

# The initial boost raises a phrase's unigram probability to one in this many words.
EXPECTED_WORDS_PER_PHRASE = 12
# The boost grows by this many nats per word, so that the phrase precedes the end of the sentence.
BOOST_PER_WORD = 0.2
UNKNOWN_TOKEN_LOG_PROB = -10.0  # replaces the model's value, which is arbitrary for such a token
RESERVED_CHARS = 8  # under max_chars, phrases are forced once the next word might not fit
_FIRST_PLACEHOLDER = 0xD800  # lone surrogates, which valid text cannot contain


class Phrase:
    """An item of `include`, and its encoding."""

    def __init__(self, table: TokenTable, text: str) -> None:
        vocab = table.vocab
        self.text, self._is_continuation = text, table.is_continuation
        self.words: Words = (text,) if text in vocab else tuple(vocab.tokenize(text))
        if not self.words:
            raise NewslmError(f"include contains {text!r}, which has no words; remove it")
        self.normalized_text = vocab.join(self.words)
        self.token_ids = vocab.encode(self.words)
        self.decoded_words = table.decode_words(self.token_ids)
        """`words`, with a placeholder for each unknown token."""
        frequency = (vocab.counts[self.token_ids[0]] + 1) / (vocab.counts.sum() + 1)
        self.boost = max(0.0, -math.log(frequency * EXPECTED_WORDS_PER_PHRASE))

    def restore_unknown_words(self, words: Words) -> Words:
        """Replace the first occurrence of `decoded_words` with the phrase's own words."""
        size = len(self.words)
        for start in range(len(words) if self.decoded_words != self.words else 0):
            if words[start : start + size] == self.decoded_words:
                return words[:start] + self.words + words[start + size :]
        return words

    def count_matched_tokens(self, token_ids: list[int]) -> int:
        """Return the length of the phrase's longest proper prefix that ends `token_ids`."""
        for size in range(min(len(self.token_ids) - 1, len(token_ids)), 0, -1):
            if token_ids[-size:] == self.token_ids[:size]:
                # A match inside a longer word would not be restored to the phrase's own words.
                is_inside_word = self._is_continuation[token_ids[:-size][-1:]].any()
                if not is_inside_word:
                    return size
        return 0


class _Match(NamedTuple):
    """A hypothesis with the phrases restored to their given form."""

    words: Words
    text: str
    missing: list[Phrase]


class _Target(NamedTuple):
    """The tokens that start or continue a missing phrase."""

    boosts: dict[int, float]
    is_forced: bool


class IncludedPhrases(SoftConstraint):
    """Boosts the first token of each missing phrase, and forces the rest once it has begun."""

    option = "include"

    def build_tables(self) -> None:
        texts = dict.fromkeys(self.config.include)
        for text in texts:
            for banned in map(self.table.normalize_text, self.config.banned):
                if banned and banned in self.table.normalize_text(text):
                    raise NewslmError(
                        f"include contains {text!r}, but banned contains {banned!r}; remove one"
                    )
        # A substring of another phrase is generated as part of that phrase.
        phrases = [Phrase(self.table, t) for t in texts if sum(t in other for other in texts) == 1]
        # Longest first: a shorter phrase could match part of a longer one's decoded text.
        self._phrases = sorted(phrases, key=lambda phrase: -len(phrase.words))
        self._all_texts = "".join(phrase.normalized_text for phrase in phrases)
        self._reserved_ids = set(self.table.reserved_ids.tolist())
        self._get_match = lru_cache(maxsize=4096)(self._match_phrases)

    def mask_tokens(self, hypotheses: HypothesisBatch, mask: Mask) -> None:
        table = self.table
        for row in self.find_adjusted_rows(hypotheses).tolist():
            # A terminator remains possible as part of a phrase.
            end_ids = table.find_sentence_end_ids(hypotheses.bracket_depth[row])
            mask[row, [EOS, *(i for i in end_ids if table.texts[i] not in self._all_texts)]] = True
            slack = self._compute_slack(hypotheses, row)
            if slack == 1:  # too small for a pair of brackets
                mask[row] |= table.depth_changes > 0
            boosts, is_forced = self._find_target(hypotheses, row)
            mask[row, list(self._reserved_ids.intersection(boosts))] = False
            if is_forced:
                force_tokens(mask[row], list(boosts))
            elif slack <= 0:  # end the current word, so that a phrase can start
                mask[row] |= table.is_continuation

    def find_adjusted_rows(self, hypotheses: HypothesisBatch) -> Ints:
        rows = range(len(hypotheses))
        return np.flatnonzero([bool(self._find_missing(hypotheses, row)) for row in rows])

    def adjust_scores(self, hypotheses: HypothesisBatch, rows: Ints, scores: Tensor) -> None:
        boosts = {row: self._find_target(hypotheses, row).boosts for row in rows.tolist()}
        unknown_ids = {row: self._reserved_ids.intersection(ids) for row, ids in boosts.items()}
        scores[build_index(unknown_ids, scores)] = UNKNOWN_TOKEN_LOG_PROB
        values = [value for row_boosts in boosts.values() for value in row_boosts.values()]
        scores[build_index(boosts, scores)] += scores.new_tensor(values)

    def finalize_hypothesis(self, hypothesis: Hypothesis) -> Hypothesis:
        if hypothesis.sample.generated_count:
            return hypothesis
        words, text, _ = self._get_match(hypothesis.sample, hypothesis.words)
        return hypothesis._replace(words=words, text=text)

    def _find_missing(self, hypotheses: HypothesisBatch, row: int) -> list[Phrase]:
        sample = hypotheses.get_sample(row)
        if sample.generated_count:  # the first sentence contains all phrases
            return []
        return self._get_match(sample, hypotheses.words[row]).missing

    def _match_phrases(self, sample: SampleState, words: Words) -> _Match:
        """Undo the tokenizer's normalization of each phrase, and find the missing phrases."""
        phrases = [phrase for phrase in self._phrases if phrase.text not in sample.prompt]
        for phrase in phrases:
            words = phrase.restore_unknown_words(words)
        text, originals = sample.join_words(words), {}
        # Placeholders keep a later phrase from matching inside an earlier one: 0月 in 10月.
        for code, phrase in enumerate(phrases, _FIRST_PLACEHOLDER):
            if phrase.normalized_text != phrase.text:
                text = text.replace(phrase.normalized_text, chr(code), 1)
                originals[code] = phrase.text
        text = text.translate(originals) if originals else text
        return _Match(words, text, [p for p in phrases if p.text not in sample.prompt + text])

    def _find_target(self, hypotheses: HypothesisBatch, row: int) -> _Target:
        if hypotheses.step == 0 and hypotheses.get_sample(row).word_prefix:
            return _Target({}, is_forced=False)  # the prompt's last word is completed first
        missing, token_ids = self._find_missing(hypotheses, row), hypotheses.token_ids[row].tolist()
        counts = {phrase: phrase.count_matched_tokens(token_ids) for phrase in missing}
        if longest := max(counts.values()):
            next_ids = [
                phrase.token_ids[longest] for phrase in missing if counts[phrase] == longest
            ]
            return _Target(dict.fromkeys(next_ids, 0.0), is_forced=True)
        if hypotheses.in_word[row]:
            return _Target({}, is_forced=False)
        growth = BOOST_PER_WORD * len(hypotheses.words[row])
        boosts = {phrase.token_ids[0]: phrase.boost + growth for phrase in missing}
        return _Target(boosts, is_forced=self._compute_slack(hypotheses, row) <= 0)

    def _compute_slack(self, hypotheses: HypothesisBatch, row: int) -> int:
        """Return how much of the tighter length limit the missing phrases leave for other text."""
        config, missing = self.config, self._find_missing(hypotheses, row)
        depth: int = hypotheses.bracket_depth.item(row)
        word_count = depth + len(hypotheses.words[row]) + sum(len(p.words) for p in missing)
        slack = config.max_length - word_count
        if not config.max_chars:
            return slack
        char_count = depth + int(self.table.char_counts[hypotheses.token_ids[row]].sum())
        char_count += sum(len(phrase.text) for phrase in missing) + RESERVED_CHARS
        return min(slack, hypotheses.get_sample(row).remaining_chars - char_count)
