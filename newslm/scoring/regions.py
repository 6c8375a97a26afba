"""The surprisal of regions of a scored text."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from numbers import Integral
from typing import TYPE_CHECKING

from newslm.data.inputs import is_collection
from newslm.utils.errors import NewslmError

if TYPE_CHECKING:
    from newslm.scoring.scores import Score

Region = str | tuple[int, int]
"""A substring of a text, or its start and end offsets."""


def sum_region_surprisals(score: "Score", regions: Iterable[Region]) -> list[float]:
    """Return the total surprisal of the tokens of `score` that lie in each region."""
    if not is_collection(regions):
        raise NewslmError(f"regions must be a list, not {regions!r:.40}; use [region] for one")
    surprisals, end = [], 0
    for region in regions:
        start, end = _locate_region(score.text, region, search_start=end)
        first = bisect_right(score.tokens, start, key=lambda token: token.end)
        last = bisect_left(score.tokens, end, key=lambda token: token.start)
        tokens = score.tokens[first:last]
        for token in tokens[:1] + tokens[-1:]:
            if token.start < start or token.end > end:
                raise NewslmError(
                    f"region {region!r:.40} splits the morpheme {token.text!r:.40} at offsets "
                    f"{token.start} to {token.end}; move its boundary to one of those offsets"
                )
        surprisals.append(sum((token.surprisal for token in tokens), 0.0))
    return surprisals


def _locate_region(text: str, region: object, search_start: int) -> tuple[int, int]:
    match region:
        case str():
            if (start := text.find(region, search_start)) < 0:
                raise NewslmError(
                    f"region {region!r:.40} does not occur in {text!r:.40} at or after offset "
                    f"{search_start}; list the regions in text order"
                )
            return start, start + len(region)
        case (Integral() as first, Integral() as last) if 0 <= int(first) <= int(last) <= len(text):
            return int(first), int(last)
    raise NewslmError(
        f"each region must be a substring or (start, end) offsets from 0 to {len(text)}, "
        f"not {region!r:.40}"
    )
