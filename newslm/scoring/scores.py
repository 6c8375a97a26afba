"""The results of scoring a text."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from typing import Any, cast

from newslm.scoring.regions import Region, sum_region_surprisals


@dataclass(frozen=True, slots=True)
class TokenScore:
    """One morpheme of a scored text."""

    text: str
    """The morpheme after normalization."""
    surprisal: float
    """Its negative log-probability in nats, including unknown characters and folded digits."""
    unknown: bool
    """Whether neither the vocabulary nor character fallback can encode it."""
    start: int
    """Its offset in `Score.text`."""
    end: int


Tokens = tuple[TokenScore, ...]


class _LazyTokens:
    """A dataclass field that accepts a factory, and calls it on first access.

    Ranking and filtering rarely access the tokens, which cost more to create than all other fields.
    """

    def __set__(self, score: "Score", tokens: Tokens | Callable[[], Tokens]) -> None:
        vars(score)["tokens"] = tokens

    def __get__(self, score: "Score | None", owner: type) -> Tokens:
        if score is None:  # `dataclass` reads the default value from the class
            return ()
        value = vars(score)["tokens"]
        vars(score)["tokens"] = tokens = value() if callable(value) else value
        return cast(Tokens, tokens)


@dataclass(frozen=True)
class Score:
    """The probability of one text under a model."""

    text: str
    """The input text. A list of morphemes is concatenated."""
    log_prob: float
    """The natural logarithm of its probability, including every character and sentence end."""
    perplexity: float
    """Per morpheme and sentence end, excluding the cost of unknown characters and folded digits."""
    bits_per_char: float | None
    """None if the number of characters is zero or unknown."""
    tokens: _LazyTokens = _LazyTokens()
    """A tuple with one `TokenScore` per morpheme."""
    end_surprisal: float = 0.0
    """The surprisal of the sentence ends. With the tokens' surprisals it sums to `-log_prob`."""
    slor: float = 0.0
    """The syntactic log-odds ratio: (`log_prob` - unigram log-probability) / `length`."""
    length: int = 0
    """The number of morphemes and sentence ends."""

    def get_region_surprisals(self, regions: Iterable[Region]) -> list[float]:
        """Return the total surprisal of the morphemes in each region, in nats.

        A region is a pair of (start, end) offsets in `text`, or a substring, which is searched
        for after the previous region. A boundary inside a morpheme raises NewslmError.
        """
        return sum_region_surprisals(self, regions)

    def _repr_html_(self) -> str:
        from newslm.visualization.surprisal import render_score

        return render_score(self)

    def __getstate__(self) -> dict[str, object]:
        # Pickle the tokens instead of their factory, which references the vocabulary.
        return {**vars(self), "tokens": self.tokens}


def tabulate_tokens(scores: Score | Iterable[Score]) -> list[dict[str, Any]]:
    """Return one row per morpheme for `pandas.DataFrame`: two indices and the token's fields."""
    names = [field.name for field in fields(TokenScore)]
    return [
        {"text_index": text_index, "token_index": token_index}
        | {name: getattr(token, name) for name in names}
        for text_index, score in enumerate([scores] if isinstance(scores, Score) else scores)
        for token_index, token in enumerate(score.tokens)
    ]
