"""Options for generating text."""

from dataclasses import dataclass, replace
from typing import Annotated, Self

from annotated_types import Ge, Le

from newslm.config.checks import Config, Count, Fraction, Natural, Positive, PositiveFraction, Seed
from newslm.utils.errors import NewslmError

Penalty = Annotated[float, Ge(1), Le(100)]
SmallCount = Annotated[int, Ge(1), Le(1_000)]
Length = Annotated[int, Ge(1), Le(10_000)]

DEFAULT_CANDIDATES = 32
ANCESTRAL_TEMPERATURE = 0.7
SEARCH_TEMPERATURE = 0.9  # the search removes the errors that a lower temperature would prevent


@dataclass(frozen=True, kw_only=True)
class SampleConfig(Config):
    """The number of samples, the search algorithm, and the constraints."""

    n: Count = 1
    """The number of samples for each prompt."""
    sentences: SmallCount = 1
    """The number of sentences in each sample."""
    label: str | None = None
    """The label to condition on, for a model trained with labels."""
    seed: Seed | None = None
    """The random seed. By default each call returns different samples."""

    candidates: SmallCount | None = None
    """The number of hypotheses for each sentence; 32 by default. 1 is ancestral sampling."""
    temperature: Positive | None = None
    """Divides the log-probabilities. The default is 0.9, or 0.7 with candidates=1."""
    top_k: Count | None = None
    """Sample only from this many most probable tokens."""
    top_p: PositiveFraction = 1.0
    """Sample only from the most probable tokens with this total probability. 1 disables it."""
    min_p: Fraction = 0.0
    """Sample only from tokens with at least this fraction of the highest probability."""
    greedy: bool = False
    """Select the most probable token at each step instead of sampling."""
    beam_width: SmallCount | None = None
    """Find the n most probable sentences by beam search of this width instead of sampling."""

    min_length: Natural = 1
    """The minimum number of morphemes in each sentence, excluding the prompt."""
    max_length: Length = 200
    """The maximum number of morphemes in each sentence, excluding the prompt."""
    max_chars: Count | None = None
    """The maximum number of characters in a sample, including the prompt."""
    include: tuple[str, ...] = ()
    """Words or phrases that every sample must contain."""
    banned: tuple[str, ...] = ()
    """Words or phrases that are never generated, even inside a longer word."""
    repetition_penalty: Penalty = 1.0
    """Multiplies the log-probability of each token already in the sample. 1 disables it."""
    no_repeat_ngram: Count | None = None
    """Never repeat an n-gram of this many morphemes within a sample."""
    balance_brackets: bool = True
    """Close every open bracket, and only those, before the sentence ends."""
    stop_at_period: bool = True
    """End the sentence at a 。 outside brackets, and retry a sentence that ends incomplete."""
    novel: bool = True
    """Never generate an exact copy of a training sentence."""
    max_copied: Count = 10
    """The longest n-gram, in morphemes, that may be copied from the avoid corpus."""
    complete_word: bool = True
    """If the prompt stops inside a word, complete that word."""

    @property
    def has_filter(self) -> bool:
        """Whether `top_k`, `top_p` or `min_p` truncates the distribution."""
        return bool(self.top_k or self.top_p < 1 or self.min_p)

    def resolve_defaults(self) -> Self:
        """Return a copy in which `candidates` and `temperature` are set."""
        candidates = 1 if self.greedy or self.beam_width else self.candidates or DEFAULT_CANDIDATES
        default_temperature = ANCESTRAL_TEMPERATURE if candidates == 1 else SEARCH_TEMPERATURE
        temperature = self.temperature or default_temperature
        return replace(self, candidates=candidates, temperature=temperature)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_length > self.max_length:
            raise NewslmError(
                f"min_length={self.min_length} exceeds max_length={self.max_length}; change one"
            )
        if self.beam_width and self.greedy:
            raise NewslmError(
                f"greedy=True and beam_width={self.beam_width} are mutually exclusive; remove one"
            )
        if self.beam_width and self.n > self.beam_width:
            raise NewslmError(
                f"n={self.n} exceeds beam_width={self.beam_width}; pass beam_width={self.n} or more"
            )
        for name in ("include", "banned"):
            if not all(phrase.strip() for phrase in getattr(self, name)):
                raise NewslmError(
                    f"{name}={getattr(self, name)!r:.60} contains a blank string; remove it"
                )
