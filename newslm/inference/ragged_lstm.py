"""One LSTM layer over concatenated sequences of any length, on the CPU and without gradients.

A batch of one row runs at a fraction of the speed of a large batch, so a long sequence is split
into segments that run in parallel, each from a zero state. Every segment is then recomputed from
its predecessor's final state, but only until the two computations agree. A trained LSTM
converges within a few hundred steps. If it does not, the segments run sequentially.
"""

import numpy as np
import torch
from torch import Tensor

from newslm.inference.parallel import get_worker_count, run_tasks
from newslm.inference.sequences import split_sequences
from newslm.model.kernels.linear import add_product_, linear, prepack_weight
from newslm.model.kernels.lstm import LstmWeights, scale_candidate_gate
from newslm.model.kernels.memory import allocate_buffer, split_range
from newslm.model.state import LayerState
from newslm.utils.arrays import Floats, Ints

SEGMENT_LENGTHS = 768, 2048  # the minimum and the maximum
CHECKPOINT_INTERVAL = 64  # steps between the states that are compared
_TARGET_SEGMENT_COUNT = 64
_TOLERANCE = 1e-5  # absolute and relative; about ten times the rounding error of a state
_MIN_ROWS, _MAX_ROWS = 8, 256  # in one task


class RaggedLstm:
    """The input of token `i` is `inputs[codes[i]]`, or `inputs[i]` if `codes` is None."""

    def __init__(self, weights: LstmWeights, inputs: Tensor, codes: Ints | None) -> None:
        hidden_dim = weights.recurrent_weight.shape[1]
        *matrices, self._bias = scale_candidate_gate(weights)
        self._input_weight, self._recurrent_weight = map(prepack_weight, matrices)
        self._inputs, self._codes = inputs, codes
        self._outputs = allocate_buffer(inputs, len(inputs if codes is None else codes), hidden_dim)
        if codes is not None:  # the input product is computed once for each distinct input
            table = self._inputs = allocate_buffer(inputs, len(inputs), 4 * hidden_dim)

            def fill_table(rows: slice) -> None:
                add_product_(table[rows].copy_(self._bias), inputs[rows], self._input_weight)

            run_tasks(fill_table, split_range(len(inputs)))

    def run_sequences(
        self, starts: Ints, stops: Ints, initial: LayerState
    ) -> tuple[Tensor, LayerState]:
        """Return the (tokens, hidden_dim) outputs, and the final state of the last sequence."""
        lengths = stops - starts
        long_token_count = lengths[lengths > 2 * SEGMENT_LENGTHS[0]].sum()
        segment_length = np.clip(long_token_count // _TARGET_SEGMENT_COUNT, *SEGMENT_LENGTHS)
        sequences, offsets, lengths = split_sequences(lengths, int(segment_length))
        starts, has_successor = starts[sequences] + offsets, np.append(offsets[1:] > 0, False)

        # Each row of these is a hidden state and a cell state, concatenated.
        states = torch.cat(initial, dim=1).numpy()[sequences] * (offsets == 0)[:, None]
        checkpoints = np.zeros((len(self._outputs) // CHECKPOINT_INTERVAL + 1, states.shape[1]))
        final_states = np.empty_like(states)

        is_stale, pass_count = np.ones(len(starts), np.bool_), 0
        while is_stale.any():
            # After two parallel passes, a segment waits for its predecessor.
            is_blocked = np.roll(is_stale & has_successor, 1) & (pass_count >= 2)
            rows = np.flatnonzero(is_stale & ~is_blocked)
            is_stale[rows], current, offset = False, states[rows], 0
            while len(rows):
                step_counts = np.minimum(lengths[rows] - offset, CHECKPOINT_INTERVAL)
                self._advance_states(current, starts[rows] + offset, step_counts)
                is_active = lengths[rows] > offset + CHECKPOINT_INTERVAL
                final_states[rows[~is_active]] = current[~is_active]
                finished = rows[~is_active & has_successor[rows]]
                states[finished + 1], is_stale[finished + 1] = final_states[finished], True

                rows, current = rows[is_active], current[is_active]
                slots = (starts[rows] + offset) // CHECKPOINT_INTERVAL
                previous, checkpoints[slots] = checkpoints[slots], current
                if pass_count:
                    differs = ~np.isclose(current, previous, _TOLERANCE, _TOLERANCE).all(1)
                    rows, current = rows[differs], current[differs]
                offset += CHECKPOINT_INTERVAL
            pass_count += 1
        return self._outputs, LayerState(*torch.from_numpy(final_states[-1:]).chunk(2, dim=1))

    def _advance_states(self, states: Floats, starts: Ints, step_counts: Ints) -> None:
        """Advance each row of `states` in place by its number of steps, and write the outputs."""

        def advance_rows(rows: Ints) -> None:
            hidden, cell = (torch.tensor(half) for half in np.split(states[rows], 2, axis=1))
            self._run_steps(hidden, cell, starts[rows], step_counts[rows])
            states[rows] = torch.cat([hidden, cell], dim=1).numpy()

        order = np.argsort(-step_counts, kind="stable")
        worker_count = min(get_worker_count(), -(-len(order) // _MIN_ROWS))
        task_count = worker_count * -(-len(order) // (worker_count * _MAX_ROWS))
        # Interleaving gives all tasks the same amount of work.
        run_tasks(advance_rows, [order[first::task_count] for first in range(task_count)])

    def _run_steps(self, hidden: Tensor, cell: Tensor, starts: Ints, step_counts: Ints) -> None:
        """Update `hidden` and `cell` in place. `step_counts` is in descending order."""
        steps = np.arange(step_counts[0])[:, None]
        is_active, outputs = steps < step_counts, self._outputs.numpy()
        tokens = (starts + steps).clip(max=len(outputs) - 1)
        sources = torch.from_numpy(tokens if self._codes is None else self._codes[tokens])
        # The cell state is doubled, for the sigmoid form of its tanh.
        all_cells, gates = cell.mul_(2), hidden.new_empty(len(hidden), 4 * hidden.shape[1])
        row_count = 0
        for step, active_count in enumerate(is_active.sum(1).tolist()):
            if active_count != row_count:
                row_count, step_sources = active_count, sources[:, :active_count]
                hidden, cell, gates = hidden[:row_count], cell[:row_count], gates[:row_count]
                input_gate, forget_gate, candidate, output_gate = gates.chunk(4, dim=1)
                hidden_array = hidden.numpy()
            if self._codes is None:
                inputs = self._inputs.index_select(0, step_sources[step])
                gates.copy_(linear(inputs, self._input_weight, self._bias))
            else:
                torch.index_select(self._inputs, 0, step_sources[step], out=gates)
            add_product_(gates, hidden, self._recurrent_weight).sigmoid_()
            cell.mul_(forget_gate).addcmul_(input_gate, candidate, value=4).sub_(
                input_gate, alpha=2
            )
            torch.sigmoid(cell, out=hidden).mul_(output_gate)
            hidden.lerp_(output_gate, -1)  # 2 * hidden - output_gate
            outputs[tokens[step, :row_count]] = hidden_array
        all_cells.div_(2)
