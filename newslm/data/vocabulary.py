"""`Vocabulary`, an immutable mapping between tokens and ids."""

import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Annotated, Any, Self, SupportsIndex

import numpy as np
from annotated_types import Gt
from numpy.typing import ArrayLike, DTypeLike, NDArray

from newslm.config.checks import Config, Count
from newslm.config.reading import SourceConfig
from newslm.data.corpus import Corpus, read_corpus
from newslm.data.entries import CONTINUES, EOS, RESERVED, UNK, is_continuation, select_new_tokens
from newslm.data.reader import Reader
from newslm.data.sources import Sources
from newslm.data.vocabulary_schema import validate_vocabulary_dict
from newslm.text.characters import CharacterBigrams
from newslm.text.tokenization import Span, TokenizerConfig
from newslm.text.unigram import UnigramTokenizer
from newslm.utils.errors import NewslmError

_UNKNOWN_CHARACTER_LOG_PROB = -math.log(sys.maxunicode + 1)
_SENTENCES_PER_BLOCK = 2**14  # bounds the size of temporary arrays in `encode_corpus`


@dataclass(frozen=True, kw_only=True)
class _Limits(Config):
    min_count: Count | None
    max_size: Annotated[int, Gt(len(RESERVED))] | None


@dataclass(frozen=True, eq=False, repr=False)
class Vocabulary:
    """Four reserved tokens, then words and characters by descending frequency. See `build`.

    A word without an id falls back to characters: 大谷 is `大@@` and `谷`. The last character has
    the id of the one-character word, so a sequence of ids determines the morpheme boundaries.
    Attributes cannot be assigned, and arrays are read-only; `extended` returns a new vocabulary.
    """

    words: tuple[str, ...]
    """The token of each id."""
    counts: NDArray[np.int64]
    """The training frequency of each id. That of `</s>` is the number of sentences."""
    word_counts: NDArray[np.int64]
    """The frequency of each id as a whole morpheme, rather than as a fallback character."""
    tokenizer_config: TokenizerConfig
    spells: bool = False
    """Whether character fallback is enabled. If not, a word without an id is `<unk>`."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "words", tuple(self.words))
        for name in "counts", "word_counts":
            object.__setattr__(self, name, _create_readonly_array(getattr(self, name), np.int64))

    @classmethod
    def build(
        cls,
        corpus: Iterable[Sequence[str]],
        min_count: int | None = None,
        max_size: int | None = None,
    ) -> Self:
        """Assign ids to the words that occur at least `min_count` times, and to all characters.

        There are at most `max_size` ids. Character fallback is disabled if `max_size` is too
        small for the characters, or if an explicit `min_count` gives every word an id.
        """
        corpus = Corpus.of(corpus)
        if not len(corpus.codes):
            raise NewslmError("corpus is too small: it has 0 morphemes; add text")
        zeros = np.zeros(len(RESERVED), np.int64)
        empty = cls(RESERVED, zeros, zeros, corpus.tokenizer_config)
        return empty.extended(corpus, min_count, max_size)

    def extended(
        self,
        corpus: Iterable[Sequence[str]],
        min_count: int | None = None,
        max_size: int | None = None,
    ) -> Self:
        """Return a copy with the counts and new words of `corpus` added. Existing ids are kept."""
        limits = _Limits(min_count=min_count, max_size=max_size)
        corpus = self.validate_corpus(Corpus.of(corpus))
        frequencies = dict(zip(corpus.words, corpus.counts().tolist(), strict=True))
        tokens, spells = select_new_tokens(
            self.words, self.spells, frequencies, limits.min_count, limits.max_size
        )
        # Ids are ordered by frequency, and character frequencies are known only after encoding.
        unsorted = self._add_tokens(tokens, spells, frequencies, len(corpus))
        counts = dict(zip(tokens, unsorted.counts[len(self) :].tolist(), strict=True))
        tokens.sort(key=lambda token: (-counts[token], token))
        return self._add_tokens(tokens, spells, frequencies, len(corpus))

    def validate_corpus(self, corpus: Corpus) -> Corpus:
        """Return `corpus`, or raise NewslmError if its tokenizer differs from this vocabulary's."""
        expected, actual = self.tokenizer_config, corpus.tokenizer_config
        if not (expected.ready or actual.ready) and expected != actual:
            raise NewslmError(
                f"corpus was tokenized by {actual}, but the model expects {expected}; "
                "pass the source itself, or read it with model.vocab.read"
            )
        return corpus

    def __len__(self) -> int:
        return len(self.words)

    def __contains__(self, word: object) -> bool:
        """Return whether `word` has its own id. Reserved tokens are excluded."""
        return word in self._word_ids

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Vocabulary)
            and (self.words, self.spells) == (other.words, other.spells)
            and self.tokenizer_config == other.tokenizer_config
            and np.array_equal(self.counts, other.counts)
        )

    def __hash__(self) -> int:
        return hash((len(self), self.tokenizer_config))

    def __repr__(self) -> str:
        return f"<Vocabulary: {len(self):,} ids, {self.tokenizer_config}>"

    def __reduce__(self) -> tuple[type[Self], tuple[Any, ...]]:
        # The default implementation would restore the arrays as writable.
        fields = self.words, self.counts, self.word_counts, self.tokenizer_config, self.spells
        return type(self), fields

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @cached_property
    def continuation_mask(self) -> NDArray[np.bool_]:
        """For each id, whether it is a non-final character of a word."""
        flags = [self.spells and is_continuation(word) for word in self.words]
        return _create_readonly_array(flags, np.bool_)

    @cached_property
    def unknown_continuation_id(self) -> int:
        """The id of an unknown non-final character. An unknown final character is `UNK`."""
        return self._continuation_ids.get(RESERVED[UNK], UNK)

    @cached_property
    def texts(self) -> tuple[str, ...]:
        """The output text of each id, which is empty for reserved and unknown ids."""
        texts = [""] * len(self)
        for text, token_id in chain(self._word_ids.items(), self._continuation_ids.items()):
            texts[token_id] = text
        texts[self.unknown_continuation_id] = ""
        return tuple(texts)

    def spell(self, word: str) -> tuple[int, ...]:
        """Return the ids of one morpheme."""
        word_ids = self._word_ids
        if word in word_ids:
            return (word_ids[word],)
        if not self.spells or word == RESERVED[UNK]:
            return (UNK,)
        prefix_ids = [
            self._continuation_ids.get(char, self.unknown_continuation_id) for char in word[:-1]
        ]
        return (*prefix_ids, word_ids.get(word[-1:], UNK))

    def knows(self, word: str) -> bool:
        """Return whether `word` can be encoded without an unknown id."""
        return word in self._word_ids or not self._count_unknown_ids(word)

    def compute_unknown_log_prob(self, word: str) -> float:
        """Return the log-probability of `word` given its ids, which is 0 unless one is unknown."""
        if word in self._word_ids or word == RESERVED[UNK]:
            return 0.0
        if self.spells:
            return self._count_unknown_ids(word) * _UNKNOWN_CHARACTER_LOG_PROB
        return self._character_bigrams.compute_log_prob(word)

    def encode(self, morphemes: Iterable[str]) -> list[int]:
        """Return the ids of `morphemes` as one list, with several ids for a fallback word."""
        if isinstance(morphemes, str):
            raise NewslmError(
                f"morphemes must be a list of strings, not {morphemes!r:.40}; "
                "call vocab.tokenize first"
            )
        return list(chain.from_iterable(map(self.spell, morphemes)))

    def encode_corpus(self, corpus: Corpus) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        """Return the ids of all sentences, each followed by `</s>`, and the sentence offsets."""
        word_ids, word_lengths = self._encode_words([*self.validate_corpus(corpus).words, ""])
        word_ids[-1] = EOS  # the appended empty word represents the end of a sentence
        word_starts = np.cumsum(word_lengths) - word_lengths
        ids = np.empty(word_lengths[:-1] @ corpus.counts() + len(corpus), np.int32)
        offsets = np.zeros(len(corpus) + 1, np.int64)
        for first in range(0, len(corpus), _SENTENCES_PER_BLOCK):
            bounds = corpus.offsets[first : first + _SENTENCES_PER_BLOCK + 1]
            sentence_ends = bounds[1:] - bounds[0]
            block = corpus.codes[bounds[0] : bounds[-1]]
            codes = np.insert(block, sentence_ends, len(corpus.words))
            lengths = word_lengths[codes]
            ends = np.cumsum(lengths)
            indices = np.repeat(word_starts[codes] - ends + lengths, lengths) + np.arange(ends[-1])
            start = offsets[first]
            ids[start : start + len(indices)] = word_ids[indices]
            eos_indices = sentence_ends + np.arange(len(sentence_ends))
            offsets[first + 1 : first + len(bounds)] = start + ends[eos_indices]
        return ids, offsets

    def decode(self, ids: Iterable[SupportsIndex]) -> list[str]:
        """Return the morphemes that `ids` encode."""
        morphemes, prefix = [], ""
        for token_id in map(int, ids):
            if not 0 <= token_id < len(self):
                raise NewslmError(f"id {token_id} is out of range; expected 0 to {len(self) - 1}")
            if self.continuation_mask[token_id]:
                prefix += self.words[token_id].removesuffix(CONTINUES)
            else:
                morphemes.append(prefix + self.words[token_id])
                prefix = ""
        return [*morphemes, prefix] if prefix else morphemes

    def tokenize(self, text: str) -> list[str]:
        """Normalize and tokenize `text` like the training text, without sentence splitting."""
        return self._tokenizer.tokenize(text)

    def get_spans(self, text: str) -> list[Span]:
        """Return the morphemes of `tokenize`, with their offsets in the unnormalized `text`."""
        return self._tokenizer.get_spans(text)

    def join(self, morphemes: Sequence[str]) -> str:
        """Convert morphemes back to text."""
        return self.tokenizer_config.join(morphemes)

    def read(self, source: Sources, *more: Sources, **options: Any) -> Corpus:
        """Read sources like the training text. `options` are the fields of `SourceConfig`."""
        config = SourceConfig(**options)
        reader = Reader(self.tokenizer_config, config.clean, fallback=self.tokenize)
        return read_corpus([source, *more], config, reader)

    def to_dict(self) -> dict[str, Any]:
        """Serialize as JSON values, with no absolute path."""
        return {
            "words": list(self.words),
            "counts": self.counts.tolist(),
            "word_counts": self.word_counts.tolist(),
            "spells": self.spells,
            "segmenter": self.tokenizer_config.to_dict(),
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Validate and deserialize the output of `to_dict`, without loading the tokenizer."""
        validate_vocabulary_dict(data)
        config = TokenizerConfig(**data["segmenter"])
        return cls(data["words"], data["counts"], data["word_counts"], config, data["spells"])

    def _add_tokens(
        self, tokens: list[str], spells: bool, frequencies: Mapping[str, int], sentence_count: int
    ) -> Self:
        """Return a copy with `tokens` appended and the encoded word `frequencies` counted."""
        counts, word_counts = np.pad([self.counts, self.word_counts], [(0, 0), (0, len(tokens))])
        vocab = replace(self, words=(*self.words, *tokens), spells=spells)
        ids, lengths = vocab._encode_words(frequencies)
        increments = np.repeat(np.fromiter(frequencies.values(), np.int64), lengths)
        is_whole_word = np.repeat(lengths == 1, lengths)
        np.add.at(counts, ids, increments)
        np.add.at(word_counts, ids[is_whole_word], increments[is_whole_word])
        counts[EOS] += sentence_count
        return replace(vocab, counts=counts, word_counts=word_counts)

    def _count_unknown_ids(self, word: str) -> int:
        return sum(token_id in (UNK, self.unknown_continuation_id) for token_id in self.spell(word))

    def _encode_words(self, words: Iterable[str]) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        """Return the ids of all `words` as one array, and the number of ids of each word."""
        encodings = list(map(self.spell, words))
        ids = np.fromiter(chain.from_iterable(encodings), np.int32)
        return ids, np.fromiter(map(len, encodings), np.int64)

    @cached_property
    def _word_ids(self) -> dict[str, int]:
        # Reserved tokens are excluded, so that a literal "<s>" in the data is ordinary text.
        ids = np.flatnonzero(~self.continuation_mask)[len(RESERVED) :].tolist()
        return {self.words[token_id]: token_id for token_id in ids}

    @cached_property
    def _continuation_ids(self) -> dict[str, int]:
        ids = np.flatnonzero(self.continuation_mask).tolist()
        return {self.words[token_id].removesuffix(CONTINUES): token_id for token_id in ids}

    @cached_property
    def _character_bigrams(self) -> CharacterBigrams:
        return CharacterBigrams(self._word_ids, self.tokenizer_config.revision)

    @cached_property
    def _tokenizer(self) -> TokenizerConfig | UnigramTokenizer:
        if not self.tokenizer_config.ready:
            return self.tokenizer_config
        # Including <unk> keeps that token whole in a line of wakati text.
        counts = {RESERVED[UNK]: int(self.counts[UNK])}
        counts |= {word: n for word, i in self._word_ids.items() if (n := int(self.word_counts[i]))}
        return UnigramTokenizer(counts, self.tokenizer_config.revision)


def _create_readonly_array(values: ArrayLike, dtype: DTypeLike) -> NDArray[Any]:
    array = np.array(values, dtype)
    array.flags.writeable = False
    return array
