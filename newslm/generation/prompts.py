"""Encoding prompts, which may stop inside a word.

緊急事 has two parses: the complete words 緊急 and 事, or 緊急 and the prefix of a longer word.
The model's probability of each parse decides between them.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np

from newslm.config import SampleConfig
from newslm.data.inputs import get_morphemes, tokenize_prefix
from newslm.generation.constraints import Constraint
from newslm.generation.distribution import NextTokenDistribution
from newslm.generation.hypotheses import HypothesisBatch
from newslm.generation.samples import SampleState
from newslm.generation.token_table import TokenTable
from newslm.inference import Predictor, State
from newslm.model.features.pos_tags import get_pos_tag
from newslm.text.tokenization import Span
from newslm.utils.arrays import Floats
from newslm.utils.errors import NewslmError

MAX_PREFIX_CHARS = 16
# The prior odds that a name, or a prompt of one word, is complete. They are 1 for other words.
# The model underestimates an unseen name, and a topic such as 車 at the start of a text.
COMPLETE_WORD_ODDS = 20
# predict lists completions only if their posterior probability reaches this value.
MIN_LISTED_COMPLETION_PROB = 0.1
# A full name is completed only if the model predicts the completion with probability 0.5:
# 安倍晋 becomes 安倍晋三, but 藤井聡太 does not become 藤井聡太平洋.
MIN_FULL_NAME_COMPLETION_LOG_PROB = math.log(0.5)
_HIRAGANA, _KATAKANA = re.compile("[ぁ-ん]+"), re.compile("[ァ-ヿ]+")


@dataclass
class _Parse:
    """One way to divide a prompt into complete words and an optional word prefix."""

    sample: SampleState
    row: int
    """Its row in the model state."""
    log_weight: float
    """The log of its prior, times the probability of its complete words."""
    completion_log_prob: float = 0.0
    """The log-probability that the next word completes the word prefix."""

    @property
    def score(self) -> float:
        return self.log_weight + self.completion_log_prob


class PromptEncoder:
    """Converts prompts to sample states and model states.

    A completion that one of `constraints` masks does not count towards its parse.
    """

    def __init__(
        self,
        predictor: Predictor,
        table: TokenTable,
        config: SampleConfig,
        constraints: Sequence[Constraint] = (),
    ) -> None:
        self._predictor, self._table, self._config = predictor, table, config
        self._constraints = constraints

    def encode_prompts(self, prompts: Sequence[str]) -> tuple[list[SampleState], State]:
        """Return the most probable parse of each prompt, and the model state after it."""
        parses, state = self._rank_parses(prompts)
        best = [parses[prompt][0] for prompt in prompts]
        state = self._predictor.reorder_state(state, [parse.row for parse in best])
        return [copy(parse.sample) for parse in best], state

    def predict_continuations(
        self, prompt: str, count: int
    ) -> tuple[SampleState, list[tuple[str, float]]]:
        """Return the best parse, and the `count` most probable texts up to the next word end."""
        parses_by_prompt, state = self._rank_parses([prompt])
        table, parses = self._table, parses_by_prompt[prompt]
        # The probabilities are a mixture over the parses, weighted by their posterior. After an
        # unambiguously complete word, they are the model's own.
        log_total, best = np.logaddexp.reduce([parse.score for parse in parses]), parses[0]
        alternative_prob = 1 - math.exp(best.score - log_total)
        if not best.sample.word_prefix and alternative_prob < MIN_LISTED_COMPLETION_PROB:
            log_total, parses = best.score, [best]
        probs_by_text = defaultdict[str, float](float)
        for parse, log_probs in zip(parses, self._compute_log_probs(state, parses), strict=True):
            prefix = parse.sample.word_prefix
            token_ids = np.array(table.find_completion_ids(prefix)) if prefix else table.word_ids
            for token_id in token_ids[np.argsort(-log_probs[token_ids])[:count]]:
                text = (table.normalized_texts if prefix else table.texts)[token_id][len(prefix) :]
                log_prob = parse.log_weight - log_total + log_probs[token_id]
                probs_by_text[text] += math.exp(log_prob)
        return best.sample, sorted(probs_by_text.items(), key=lambda item: -item[1])[:count]

    def _rank_parses(self, prompts: Sequence[str]) -> tuple[dict[str, list[_Parse]], State]:
        """Return each distinct prompt's parses, best first, and the model state after them all."""
        predictor, distinct_prompts = self._predictor, dict.fromkeys(map(_check_prompt, prompts))
        samples = list(chain.from_iterable(map(self._enumerate_parses, distinct_prompts)))
        token_ids = [sample.prompt_ids for sample in samples]
        log_probs, state = predictor.prefill(predictor.start(len(samples)), token_ids)
        parses: dict[str, list[_Parse]] = {prompt: [] for prompt in distinct_prompts}
        for row, (sample, log_prob) in enumerate(zip(samples, log_probs, strict=True)):
            sample.log_prob += log_prob
            parses[sample.prompt].append(_Parse(sample, row, sample.log_prob))
        for prompt_parses in parses.values():
            if len(prompt_parses) > 1:
                self._score_completions(state, *prompt_parses)
                prompt_parses.sort(key=lambda parse: -parse.score)
        return parses, state

    def _score_completions(self, state: State, complete: _Parse, *incomplete: _Parse) -> None:
        """Set the prior and the completion probability of the parses with a word prefix."""
        words = complete.sample.sentence_prefix
        is_name = _is_name(words, len(words) - 1)
        # MeCab splits a truncated loanword into names too: レー and ティン.
        is_full_name = is_name and len(words) > 1 and _is_name(words, len(words) - 2)
        is_full_name = is_full_name and not _KATAKANA.fullmatch(words[-2])
        all_log_probs = self._compute_log_probs(state, incomplete)
        for parse, log_probs in zip(incomplete, all_log_probs, strict=True):
            token_ids = self._table.find_completion_ids(parse.sample.word_prefix)
            parse.completion_log_prob = float(np.logaddexp.reduce(log_probs[token_ids]))
            if is_full_name and parse.completion_log_prob < MIN_FULL_NAME_COMPLETION_LOG_PROB:
                parse.log_weight = -math.inf
            elif is_name or len(complete.sample.words) == 1:
                parse.log_weight -= math.log(COMPLETE_WORD_ODDS)

    def _compute_log_probs(self, state: State, parses: Sequence[_Parse]) -> Floats:
        state = self._predictor.reorder_state(state, [parse.row for parse in parses])
        samples = [parse.sample for parse in parses]
        hypotheses = HypothesisBatch.create_empty(self._table, samples, is_fallback=False)
        distribution = NextTokenDistribution(self._predictor, state, hypotheses, self._constraints)
        return np.where(distribution.mask, -math.inf, distribution.log_probs.cpu().numpy())

    def _enumerate_parses(self, prompt: str) -> Iterator[SampleState]:
        """Yield the tokenizer's own parse, and then each parse that ends with a word prefix."""
        vocab, config = self._table.vocab, self._config
        spans = tokenize_prefix(vocab, prompt)
        starts = [sentence[0][1] if sentence else len(prompt) for sentence in spans[1:]]
        texts = tuple(prompt[i:j] for i, j in pairwise([0, *starts, len(prompt)]))
        *earlier_sentences, last_sentence = get_morphemes(spans)
        yield SampleState(vocab, config, texts, [*earlier_sentences, last_sentence])
        if config.complete_word and last_sentence and not prompt[-1].isspace():
            for words, prefix in self._find_word_prefixes(prompt, spans[-1]):
                yield SampleState(vocab, config, texts, [*earlier_sentences, words], prefix)

    def _find_word_prefixes(
        self, prompt: str, sentence: list[Span]
    ) -> Iterator[tuple[list[str], str]]:
        """Yield each suffix of `prompt` that starts a longer word, with the words before it."""
        table, [words] = self._table, get_morphemes([sentence])
        for index in reversed(range(len(sentence))):
            word, start, end = sentence[index]
            if len(prompt) - start > MAX_PREFIX_CHARS:
                return
            # MeCab often reads a truncated inflection as one word: しま is し and a prefix of ます.
            for offset in range(start, end) if _HIRAGANA.fullmatch(word) else [start]:
                prefix = table.normalize_text(prompt[offset:])
                head = [prompt[start:offset]] if offset > start else []
                is_head_known = all(part in table.vocab for part in head)
                if prefix and is_head_known and table.find_completion_ids(prefix):
                    yield words[:index] + head, prefix


def _is_name(words: Sequence[str], index: int) -> bool:
    """Return whether MeCab tags `words[index]` as part of a person's name."""
    before, after = "".join(words[:index]), "".join(words[index + 1 :])
    return "人名" in get_pos_tag(before, words[index], after)[0]


def _check_prompt(prompt: object) -> str:
    if not isinstance(prompt, str):
        raise NewslmError(f"prompt must be a string, not {prompt!r:.40}; pass '' for no prompt")
    return prompt
