"""The two halves of a beam search step, shared by generation and `Scorer.fill`."""

import numpy as np
import torch
from torch import Tensor

from newslm.inference.predictor import Predictor, State
from newslm.utils.arrays import Floats, Ints


def select_top_expansions(
    token_scores: Tensor, row_scores: Floats, beam_index: Ints, width: int
) -> tuple[Ints, Ints, Floats]:
    """Return the rows, token ids and total scores of each beam's `width` best expansions.

    The total is `row_scores[row] + token_scores[row, token_id]`. `beam_index` gives the beam of
    each row in ascending order. Each beam's results are in descending order of total score.
    """
    vocab_size = token_scores.shape[1]
    totals = (token_scores + token_scores.new_tensor(row_scores)[:, None]).view(-1)
    starts = (np.unique(beam_index, return_index=True)[1] * vocab_size).tolist()
    beams = zip(totals.tensor_split(starts[1:]), starts, strict=True)
    indices = torch.cat([beam.topk(min(width, len(beam))).indices + start for beam, start in beams])
    rows, token_ids = np.divmod(indices.cpu().numpy(), vocab_size)
    return rows, token_ids, totals[indices].cpu().numpy()


def advance_state(
    predictor: Predictor, state: State, rows: Ints, token_ids: Ints, *, owns_state: bool = False
) -> State:
    """Return the state whose row `i` is `rows[i]` of `state`, followed by `token_ids[i]`.

    With `owns_state`, `state` may be overwritten.
    """
    if rows.tolist() != list(range(len(state))):
        state, owns_state = predictor.reorder_state(state, rows), True
    return predictor.decode_step(state, token_ids, in_place=owns_state)
