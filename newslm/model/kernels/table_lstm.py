"""The first LSTM layer for training on the CPU, with its input products read from a table.

Half of an LSTM's arithmetic multiplies its inputs. In the first layer they depend only on the
token, and about a third of a batch's tokens are distinct, so each product is computed once.
"""

from typing import Any

import torch
from torch import Tensor

from newslm.model.kernels.lstm import RESET_GATE_BIAS, LstmWeights, scale_candidate_gate
from newslm.model.state import LayerState

_sigmoid_backward = torch.ops.aten.sigmoid_backward.grad_input


def run_table_lstm(
    inputs: Tensor, codes: Tensor, state: LayerState, weights: LstmWeights, resets: Tensor
) -> tuple[Tensor, LayerState]:
    """`run_lstm_sequence` on `inputs[codes]`. `resets` has one entry for each row of `inputs`."""
    input_weight, recurrent_weight, bias = scale_candidate_gate(weights)
    table = torch.addmm(bias, inputs, input_weight.T)
    table[resets] = RESET_GATE_BIAS
    outputs, cell = _Recurrence.apply(table, codes, *state, recurrent_weight)
    return outputs, LayerState(outputs[-1], cell)


class _Recurrence(torch.autograd.Function):
    """The loop over time. With g = sigmoid(2x), the candidate tanh(x) is 2g - 1."""

    @staticmethod
    def forward(
        ctx: Any, table: Tensor, codes: Tensor, hidden: Tensor, cell: Tensor, weight: Tensor
    ) -> tuple[Tensor, Tensor]:
        gates = table.index_select(0, codes.flatten()).view(*codes.shape, -1)
        # Entry t is the state before step t. `cells` is doubled, for the sigmoid form of its tanh.
        hiddens, cells = (hidden.new_empty(len(codes) + 1, *hidden.shape) for _ in range(2))
        hiddens[0], cells[0] = hidden, 2 * cell
        squashed = torch.empty_like(cells[1:])
        ctx.save_for_backward(codes, gates, hiddens, cells, squashed, weight)
        ctx.table_shape, transposed, cell = table.shape, weight.T.contiguous(), cells[0]
        for step_gates, i, f, g, o, next_hidden, next_cell, step_squashed in zip(
            gates, *gates.chunk(4, dim=2), hiddens[1:], cells[1:], squashed, strict=True
        ):
            step_gates.addmm_(hidden, transposed).sigmoid_()
            cell = torch.mul(cell, f, out=next_cell).addcmul_(i, g, value=4).sub_(i, alpha=2)
            torch.sigmoid(cell, out=step_squashed)
            hidden = torch.mul(step_squashed, o, out=next_hidden).lerp_(o, -1)
        return hiddens[1:], cell / 2

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, output_grads: Tensor, cell_grad: Tensor) -> tuple[Tensor | None, ...]:
        codes, gates, hiddens, cells, squashed, weight = ctx.saved_tensors
        i, f, g, o = gates.chunk(4, dim=2)
        # The factors that do not depend on later steps are computed for all steps at once.
        gate_grads = torch.empty_like(gates)
        i_grads, f_grads, g_grads, o_grads = gate_grads.chunk(4, dim=2)
        minus_one = gates.new_full((), -1)
        torch.add(minus_one, g, alpha=2, out=i_grads)
        torch.mul(cells[:-1], 0.5, out=f_grads)
        torch.mul(i, 2, out=g_grads)
        torch.add(minus_one, squashed, alpha=2, out=o_grads)
        _sigmoid_backward(gate_grads, gates, grad_input=gate_grads)
        cell_factors = torch.ops.aten.sigmoid_backward(o, squashed)

        hidden_grads = torch.cat([torch.zeros_like(hiddens[:1]), output_grads])
        cell_grad = cell_grad.clone()
        broadcast_cell_grad = cell_grad[:, None]
        cell_gate_grads = gate_grads.view(*codes.shape, 4, -1)[:, :, :3]
        steps = gate_grads, cell_gate_grads, o_grads, cell_factors, f, hidden_grads[:-1]
        hidden_grad = hidden_grads[-1]
        for grads, cell_gate_grad, o_grad, factor, forget, previous_grad in reversed(
            list(zip(*steps, strict=True))
        ):
            cell_grad.addcmul_(hidden_grad, factor, value=4)
            cell_gate_grad.mul_(broadcast_cell_grad)
            o_grad.mul_(hidden_grad)
            cell_grad.mul_(forget)
            hidden_grad = previous_grad.addmm_(grads, weight)

        gate_grads = gate_grads.flatten(0, 1)
        table_grad = gates.new_zeros(ctx.table_shape).index_add_(0, codes.flatten(), gate_grads)
        return table_grad, None, hidden_grad, cell_grad, gate_grads.T @ hiddens[:-1].flatten(0, 1)
