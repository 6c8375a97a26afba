import numpy as np
import pytest
import torch

from newslm.inference.ragged_lstm import RaggedLstm
from newslm.model.kernels.lstm import LstmWeights
from newslm.model.state import LayerState


@pytest.mark.parametrize(("forget_bias", "is_parallel"), [(0.0, True), (20.0, False)])
@torch.no_grad()
def test_segments_equal_one_sequential_pass(forget_bias, is_parallel, monkeypatch):
    monkeypatch.setattr("newslm.inference.ragged_lstm.SEGMENT_LENGTHS", (128, 128))
    torch.manual_seed(0)
    lstm, inputs = torch.nn.LSTM(4, 4), torch.randn(1000, 4)
    lstm.bias_hh_l0[4:8] = forget_bias  # with 20, the initial state is never forgotten
    expected, (_, expected_cell) = lstm(inputs)

    step_counts, run_steps = [], RaggedLstm._run_steps

    def count_steps(self, hidden, cell, starts, counts):
        step_counts.append(counts.max())
        run_steps(self, hidden, cell, starts, counts)

    monkeypatch.setattr(RaggedLstm, "_run_steps", count_steps)
    ragged = RaggedLstm(LstmWeights(*lstm.parameters()), inputs, None)
    zeros = LayerState(*torch.zeros(2, 1, 4))
    outputs, final = ragged.run_sequences(np.array([0]), np.array([1000]), zeros)
    torch.testing.assert_close(
        (outputs, final.cell), (expected, expected_cell), atol=1e-4, rtol=1e-4
    )
    assert (sum(step_counts) < 300) == is_parallel
    assert sum(step_counts) < 1300
