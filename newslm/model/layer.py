"""One layer of the stack."""

import torch
from torch import Tensor, nn

from newslm.config import ModelConfig
from newslm.model.kernels.compilation import exclude_from_graph
from newslm.model.kernels.lstm import LstmWeights, run_lstm_sequence, run_lstm_step
from newslm.model.kernels.table_lstm import run_table_lstm
from newslm.model.state import LayerState


class Layer(nn.Module):
    """LayerNorm, dropout, a one-layer LSTM and a residual connection.

    A multi-layer `nn.LSTM` supports none of these between its layers, except a dropout that has
    had wrong gradients on MPS.
    """

    def __init__(self, input_dim: int, hidden_dim: int, config: ModelConfig, first: bool) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(input_dim) if config.layer_norm else nn.Identity()
        self.lstm = nn.LSTM(input_dim, hidden_dim)
        self.residual = config.residual and not first
        if config.init == "xavier":
            weights = self.lstm_weights
            nn.init.xavier_uniform_(weights.input_weight)
            nn.init.orthogonal_(weights.recurrent_weight)
            nn.init.zeros_(weights.input_bias)
            nn.init.zeros_(weights.recurrent_bias)

    @property
    def lstm_weights(self) -> LstmWeights:
        names = "weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0"
        return LstmWeights(*(getattr(self.lstm, name) for name in names))

    def forward(
        self,
        x: Tensor,
        state: LayerState | None,
        dropout_mask: Tensor | None,
        resets: Tensor | None,
        codes: Tensor | None = None,
    ) -> tuple[Tensor, LayerState]:
        """Map (time, batch, input_dim) to (time, batch, hidden_dim), and return the final state.

        The state is zero after each step at which the (time, batch) `resets` is true. With
        (time, batch) `codes`, the inputs are `x[codes]` and the resets `resets[codes]`.
        """
        inputs = self.norm(x) if dropout_mask is None else self.norm(x) * dropout_mask
        if state is None:
            zeros = x.new_zeros((x if codes is None else codes).shape[1], self.lstm.hidden_size)
            state = LayerState(zeros, zeros)
        if codes is not None:
            assert resets is not None
            return run_table_lstm(inputs, codes, state, self.lstm_weights, resets)
        if resets is None and x.shape[0] == 1 and not torch.is_grad_enabled():
            state = run_lstm_step(inputs[0], state, self.lstm_weights)
            outputs = state.hidden[None]
        else:
            # torch.compile would unroll the LSTM, and recompile for each sequence length.
            run_sequence = exclude_from_graph(run_lstm_sequence)
            outputs, state = run_sequence(inputs, state, self.lstm_weights, resets)
        return x + outputs if self.residual else outputs, state
