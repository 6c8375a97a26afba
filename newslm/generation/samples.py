"""A sample: its state between sentences, and its final form."""

import re
import sys
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Literal

from newslm.config import SampleConfig
from newslm.data import EOS, Vocabulary, hash_sentence
from newslm.generation.token_table import Words
from newslm.text import TERMINATORS
from newslm.text.brackets import find_unmatched_brackets
from newslm.text.characters import normalize_characters
from newslm.utils.html import render_table

if TYPE_CHECKING:
    from newslm.generation.hypotheses import Hypothesis

_LATIN_SENTENCE_END = re.compile(r"""[!-~À-ɏ”’][.!?]+["')\]”’]*$""")


@dataclass(frozen=True)
class Sample:
    """One generated text."""

    text: str
    """The prompt exactly as given, followed by the generated text."""
    tokens: tuple[str, ...]
    """The morphemes of `text`, without `</s>`."""
    log_prob: float
    """The log-probability of `tokens` and each `</s>` under the unconstrained model."""
    stop_reason: Literal["end", "length"]
    """Is "length" if a length limit or another constraint truncated a sentence."""
    prompt: str
    unknown_words: tuple[str, ...]
    """The prompt's morphemes that the vocabulary cannot encode."""
    sentences: tuple[str, ...] = ()
    """`text`, split at sentence boundaries."""

    def _repr_html_(self) -> str:
        rows = {
            "text": self.text,
            "prompt": self.prompt,
            "log_prob": f"{self.log_prob:.2f}",
            "stop_reason": self.stop_reason,
            "unknown_words": ", ".join(self.unknown_words),
        }
        return render_table({name: value for name, value in rows.items() if value})


class SampleState:
    """A prompt and the sentences generated after it so far.

    Every attribute value is immutable, so a shallow copy is independent of the original.
    """

    def __init__(
        self,
        vocab: Vocabulary,
        config: SampleConfig,
        sentence_texts: tuple[str, ...],
        sentence_words: list[list[str]],
        word_prefix: str = "",
    ) -> None:
        """Start from a prompt's sentences, as text and as words. The last one is incomplete."""
        self._vocab, self._config, self._sentence_texts = vocab, config, sentence_texts
        self.prompt = "".join(sentence_texts)
        self.prompt_words: Words = tuple(chain(*sentence_words))
        self.prompt_ids = [i for words in sentence_words for i in (*vocab.encode(words), EOS)][:-1]
        self.unknown_words = tuple(
            dict.fromkeys(w for w in self.prompt_words if not vocab.knows(w))
        )

        self.words = self.prompt_words
        """The words of the prompt and of all generated sentences."""
        self.token_id_set = frozenset(self.prompt_ids)
        self.sentence_hashes = frozenset(map(hash_sentence, sentence_words[:-1]))
        self.log_prob = sum(map(vocab.compute_unknown_log_prob, self.words), 0.0)
        self.generated_count = 0
        """The number of generated sentences."""
        self.truncated = False

        self.sentence_prefix: Words = tuple(sentence_words[-1])
        """The prompt's words that belong to the current sentence."""
        self.word_prefix = word_prefix
        """The prompt's last characters, if they are only the start of a word."""
        open_text = "".join(self.sentence_prefix) if config.balance_brackets else ""
        self.expected_closing_brackets = find_unmatched_brackets(open_text)[1]

        self._char_count = len(self.prompt)
        if len(sentence_texts) > 1 and not sentence_texts[-1]:
            self._append_separator()

    @property
    def remaining_chars(self) -> int:
        """The current sentence's part of the characters that `max_chars` still allows."""
        config = self._config
        sentence_count = config.sentences - self.generated_count
        separator_count = sentence_count - 1
        available = (config.max_chars or sys.maxsize) - self._char_count - separator_count
        reserved = 0 if self.generated_count else min(available, sum(map(len, config.include)))
        return reserved + (available - reserved) // sentence_count

    def join_words(self, words: Words) -> str:
        """Return the text that `words` add to the current sentence."""
        join, completion = self._vocab.join, ""
        # The previous word determines whether `join` inserts a space.
        previous = () if self.prompt[-1:].isspace() else self.sentence_prefix[-1:]
        if self.word_prefix and words:
            revision = self._vocab.tokenizer_config.revision
            completion = normalize_characters(words[0], revision)[len(self.word_prefix) :]
            previous, words = words[:1], words[1:]
        return completion + join(previous + words)[len(join(previous)) :]

    def add_sentence(self, hypothesis: "Hypothesis") -> None:
        """Complete the current sentence with `hypothesis`."""
        *earlier_texts, current_text = self._sentence_texts
        self._sentence_texts = *earlier_texts, current_text + hypothesis.text, ""
        self._char_count += len(hypothesis.text)
        self.words += hypothesis.words
        self.token_id_set = self.token_id_set.union(hypothesis.token_ids)
        self.sentence_hashes |= {hash_sentence(self.sentence_prefix + hypothesis.words)}
        self.log_prob += hypothesis.log_prob
        self.log_prob += sum(map(self._vocab.compute_unknown_log_prob, hypothesis.words))
        self.sentence_prefix, self.word_prefix, self.expected_closing_brackets = (), "", ""
        self.truncated |= hypothesis.truncated
        self.generated_count += 1
        if self.generated_count < self._config.sentences:
            self._append_separator()

    def to_sample(self) -> Sample:
        return Sample(
            text="".join(self._sentence_texts),
            tokens=self.words,
            log_prob=self.log_prob,
            stop_reason="length" if self.truncated else "end",
            prompt=self.prompt,
            unknown_words=self.unknown_words,
            sentences=self._sentence_texts[:-1],
        )

    def _append_separator(self) -> None:
        *earlier_texts, previous_text, current_text = self._sentence_texts
        separator = _choose_separator(previous_text)
        self._sentence_texts = *earlier_texts, previous_text + separator, current_text
        self._char_count += len(separator)


def _choose_separator(sentence: str) -> str:
    """Return the white space that must follow `sentence` to mark its end."""
    if _LATIN_SENTENCE_END.search(sentence[-20:]):
        return " "
    last_character = sentence[-1:]
    return "" if last_character.isspace() or last_character in TERMINATORS + ".．" else "\n"
