"""The distribution of the next token, before and after the constraints."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from newslm.generation.constraints import Constraint, SoftConstraint
from newslm.generation.hypotheses import HypothesisBatch
from newslm.inference import Predictor, State
from newslm.utils.arrays import Floats, Ints


class NextTokenDistribution:
    """The next token of each hypothesis. Every matrix has the shape (hypotheses, vocabulary).

    `log_probs` and `scores` need the whole output layer, so they are computed on first access.
    """

    def __init__(
        self,
        predictor: Predictor,
        state: State,
        hypotheses: HypothesisBatch,
        constraints: Sequence[Constraint],
    ) -> None:
        self.predictor, self.state = predictor, state
        self._hypotheses, self._constraints = hypotheses, constraints
        self.mask = np.zeros((len(hypotheses), len(hypotheses.table.texts)), np.bool_)
        """True for each token that a constraint forbids."""
        self.adjusted_rows: dict[SoftConstraint, Ints] = {}
        """For each soft constraint that applies in this step, the rows whose scores it changes."""
        for constraint in constraints:
            constraint.mask_tokens(hypotheses, self.mask)
            if isinstance(constraint, SoftConstraint):
                rows = constraint.find_adjusted_rows(hypotheses)
                if len(rows):
                    self.adjusted_rows[constraint] = rows

    @cached_property
    def log_probs(self) -> Tensor:
        """The model's own log-probabilities."""
        return self.predictor.log_probs(self.state)

    @cached_property
    def scores(self) -> Tensor:
        """`log_probs` adjusted by the soft constraints, and minus infinity where masked."""
        scores = self.log_probs.clone()
        for constraint, rows in self.adjusted_rows.items():
            constraint.adjust_scores(self._hypotheses, rows, scores)
        return scores.masked_fill_(torch.from_numpy(self.mask).to(scores.device), -math.inf)

    def gather_log_probs(self, rows: Ints, token_ids: Ints) -> Floats:
        """Return `log_probs[rows, token_ids]` as a NumPy array."""
        indices = torch.from_numpy(rows * self.mask.shape[1] + token_ids)
        return self.log_probs.take(indices.to(self.log_probs.device)).cpu().numpy()

    def select_rows(self, rows: Ints) -> "NextTokenDistribution":
        return NextTokenDistribution(
            self.predictor,
            self.predictor.reorder_state(self.state, rows),
            self._hypotheses.select_rows(rows),
            self._constraints,
        )
