"""Scoring many sequences of any length, in batches of bounded size."""

import numpy as np
import torch
from numpy.typing import NDArray

from newslm.data import BOS, EOS, PAD
from newslm.inference.ragged import score_ragged_batch
from newslm.inference.sequences import RaggedBatch, group_by_length
from newslm.model import LanguageModel, ModelState, is_compiled
from newslm.model.kernels.linear import round_up_size
from newslm.utils.arrays import Ints, Mask

PADDED_BATCH_TOKENS = 8192
MIN_RAGGED_TOKENS = 1024  # for fewer, PyTorch's fused LSTM is faster than a Python loop
MAX_RAGGED_ELEMENTS = 2**25  # tokens times hidden_dim, in one ragged batch
_MIN_PADDED_STEPS = 64  # an LSTM is fastest on many rows, so long sequences are fed in chunks


def score_sequences(
    module: LanguageModel,
    targets: NDArray[np.int32],
    label_ids: Ints,
    starts: Ints,
    continues: Mask,
    context: ModelState | None,
) -> NDArray[np.float64]:
    """Return the log-probability of each of `targets`, whose sequences begin at `starts`.

    A sequence that `continues` starts from the one row of `context`. Its first target is only
    an input, and that entry of the result is left to the caller.
    """
    inputs = np.roll(targets, 1)
    inputs[inputs == BOS] = inputs[starts] = module.start_id
    stops = np.append(starts[1:], len(targets))[: len(starts)]
    starts = starts + continues
    is_nonempty = starts < stops
    # Row 0 is the zero state, and row 1 the context.
    states = module.create_state(1)
    if states.cache is not None:
        states = ModelState(states.layers, states.cache.resize_slots(1))
    states = ModelState.concatenate([states, context] if context else [states])
    batch = RaggedBatch(
        inputs,
        targets,
        label_ids,
        starts[is_nonempty],
        stops[is_nonempty],
        states,
        continues[is_nonempty].astype(np.int64),
    )
    if module.device.type != "cpu" or len(targets) < MIN_RAGGED_TOKENS or is_compiled(module):
        return _score_padded(module, batch)
    return _score_ragged(module, batch)


def _score_ragged(model: LanguageModel, batch: RaggedBatch) -> NDArray[np.float64]:
    """Score consecutive blocks of tokens. A sequence that spans two blocks keeps its state."""
    token_count = len(batch.targets)
    block_count = -(-token_count * (model.config.hidden_dim or 1) // MAX_RAGGED_ELEMENTS)
    block_size = -(-token_count // block_count)
    log_probs, states = np.zeros(token_count), batch.states
    for start in range(0, token_count, block_size):
        block = slice(start, start + block_size)
        rows = slice(
            batch.stops.searchsorted(start, "right"), batch.starts.searchsorted(block.stop)
        )
        if rows.start < rows.stop:
            starts, stops = batch.starts[rows] - start, batch.stops[rows] - start
            block_batch = RaggedBatch(
                batch.inputs[block],
                batch.targets[block],
                batch.label_ids[block],
                starts.clip(0),
                stops.clip(max=block_size),
                states,
                np.where(starts < 0, batch.states.batch_size, batch.state_rows[rows]),
            )
            log_probs[block], last_state = score_ragged_batch(model, block_batch)
            states = ModelState.concatenate([batch.states, last_state])
    return log_probs


def _score_padded(module: LanguageModel, batch: RaggedBatch) -> NDArray[np.float64]:
    """Score groups of similar length with the model's forward pass, in few distinct shapes."""
    log_probs, lengths = np.zeros(len(batch.targets)), batch.stops - batch.starts
    for group in group_by_length(lengths, PADDED_BATCH_TOKENS, _MIN_PADDED_STEPS):
        state, rows, offset = batch.states, batch.state_rows[group], 0
        while len(group):
            step_count = min(int(lengths[group[0]]) - offset, PADDED_BATCH_TOKENS // len(group))
            steps = offset + np.arange(round_up_size(step_count))
            # Duplicate rows round the batch size up.
            row_count = round_up_size(len(group))
            padded, rows = np.resize(group, row_count), np.resize(rows, row_count)
            indices, is_token = batch.starts[padded, None] + steps, steps < lengths[padded, None]
            indices = np.where(is_token, indices, 0)
            # The inputs are padded with `</s>`, because `<pad>` selects the slower reset path.
            inputs = np.where(is_token, batch.inputs[indices], EOS)
            targets = np.where(is_token, batch.targets[indices], PAD)
            scores, state = module(
                torch.from_numpy(inputs).long(),
                state.select(torch.as_tensor(rows, device=module.device)),
                label_ids=torch.from_numpy(batch.label_ids[indices]),
                targets=torch.from_numpy(targets).long(),
                dropout_scale=0.0,
            )
            log_probs[indices[is_token]] = scores.cpu().numpy()[is_token]
            offset += len(steps)
            group = group[lengths[group] > offset]
            rows = np.arange(len(group))
    return log_probs
