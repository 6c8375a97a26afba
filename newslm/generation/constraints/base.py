"""The base classes of constraints."""

from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from newslm.config import SampleConfig
from newslm.generation.hypotheses import Hypothesis, HypothesisBatch
from newslm.generation.ngram_index import NgramIndex
from newslm.generation.samples import SampleState
from newslm.generation.token_table import TokenTable
from newslm.model.fingerprints import Fingerprints
from newslm.utils.arrays import Ints, Mask


class Constraint:
    """A rule that every sample satisfies. All batches of one call share an instance."""

    option: ClassVar[str | None] = None
    """The field of `SampleConfig` that enables the constraint. With None it is always enabled."""

    def __init__(
        self,
        config: SampleConfig,
        table: TokenTable,
        fingerprints: Fingerprints,
        avoid_index: NgramIndex | None,
    ) -> None:
        self.config, self.table = config, table
        self.fingerprints, self.avoid_index = fingerprints, avoid_index
        if self.is_enabled():
            self.build_tables()

    def is_enabled(self) -> bool:
        return self.option is None or bool(getattr(self.config, self.option))

    def build_tables(self) -> None:
        """Precompute whatever depends only on the options and the vocabulary."""

    def check_prompt(self, sample: SampleState) -> None:
        """Raise a `NewslmError` if no continuation of the prompt can satisfy the constraint."""

    def mask_tokens(self, hypotheses: HypothesisBatch, mask: Mask) -> None:
        """Set `mask[row, token_id]` for each token that must not come next."""

    def finalize_hypothesis(self, hypothesis: Hypothesis) -> Hypothesis | None:
        """Return a finished hypothesis, possibly modified, or None to reject it."""
        return hypothesis


class SoftConstraint(Constraint):
    """A constraint that also makes tokens more or less probable."""

    only_reassigns_masked_scores: ClassVar[bool] = False
    """True if it only raises scores, and by no more probability than the masked tokens have."""

    def find_adjusted_rows(self, hypotheses: HypothesisBatch) -> Ints:
        """Return the rows for `adjust_scores`. Only these need the whole output layer."""
        return np.arange(len(hypotheses))

    def adjust_scores(self, hypotheses: HypothesisBatch, rows: Ints, scores: Tensor) -> None:
        """Modify those `rows` of the (hypotheses, vocabulary) `scores` in place."""
        raise NotImplementedError


def find_rows(condition: Mask) -> list[int]:
    """Return the indices at which `condition` is true."""
    rows: list[int] = condition.nonzero()[0].tolist()
    return rows


def force_tokens(row_mask: Mask, token_ids: Sequence[int]) -> None:
    """Mask every token except `token_ids`, which keep their current value."""
    previous = row_mask[token_ids]
    row_mask[:] = True
    row_mask[token_ids] = previous


def build_index(ids_by_row: Mapping[int, Collection[int]], scores: Tensor) -> tuple[Tensor, ...]:
    """Return the (rows, token ids) index of these entries, on the device of `scores`."""
    rows = np.fromiter(ids_by_row, np.int64).repeat(list(map(len, ids_by_row.values())))
    token_ids = np.fromiter(chain.from_iterable(ids_by_row.values()), np.int64)
    return torch.from_numpy(np.stack([rows, token_ids])).to(scores.device).unbind()
