"""One LSTM layer, over a sequence or for a single step."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from newslm.model.kernels.linear import get_compute_dtype, linear, upcast_to_float32
from newslm.model.state import LayerState

RESET_GATE_BIAS = -1e4  # the sigmoid of this is exactly 0, in half precision too
_MAX_CELL_ROWS = 8  # below this, one call of `lstm_cell` is faster than faster products


class LstmWeights(NamedTuple):
    """The parameters of a one-layer `nn.LSTM`, in its order."""

    input_weight: Tensor
    recurrent_weight: Tensor
    input_bias: Tensor
    recurrent_bias: Tensor


def scale_candidate_gate(weights: LstmWeights) -> tuple[Tensor, Tensor, Tensor]:
    """Return the input weight, recurrent weight and summed bias, with the candidate rows doubled.

    tanh(x) = 2 * sigmoid(2 * x) - 1, and PyTorch's sigmoid is three times as fast on the CPU.
    """
    input_weight, recurrent_weight, input_bias, recurrent_bias = weights
    scales = input_bias.new_tensor([1, 1, 2, 1]).repeat_interleave(recurrent_weight.shape[1])
    bias = (input_bias + recurrent_bias) * scales
    return input_weight * scales[:, None], recurrent_weight * scales[:, None], bias


def run_lstm_step(
    inputs: Tensor, state: LayerState, weights: LstmWeights, codes: Tensor | None = None
) -> LayerState:
    """Return the state after (batch, input_dim) `inputs`, or after `inputs[codes]`.

    For one step, `nn.LSTM` spends more time reordering its weights than multiplying by them.
    """
    is_small = codes is None and inputs.shape[0] < _MAX_CELL_ROWS
    if is_small and inputs.dtype == weights.input_weight.dtype:
        return LayerState(*torch.lstm_cell(inputs, state, *weights))
    bias = weights.input_bias + weights.recurrent_bias
    gates = upcast_to_float32(linear(inputs, weights.input_weight, bias))
    gates = gates if codes is None else gates.index_select(0, codes)
    gates += linear(state.hidden, weights.recurrent_weight)
    input_gate, forget_gate, candidate, output_gate = gates.chunk(4, dim=1)
    # tanh(x) is computed as 2 * sigmoid(2 * x) - 1.
    candidate.mul_(2)
    gates.sigmoid_()
    cell = (forget_gate * state.cell).addcmul_(input_gate, candidate, value=2).sub_(input_gate)
    return LayerState((2 * cell).sigmoid_().mul_(output_gate).lerp_(output_gate, -1), cell)


def run_lstm_sequence(
    inputs: Tensor, state: LayerState, weights: LstmWeights, resets: Tensor | None
) -> tuple[Tensor, LayerState]:
    """Map (time, batch, input_dim) to (time, batch, hidden_dim), and return the final state.

    The state is zero after each step at which the (time, batch) `resets` is true.
    """
    dtype = get_compute_dtype(weights.input_weight)
    inputs, parameters = inputs.to(dtype), [weight.to(dtype) for weight in weights]
    if resets is not None:
        # The fused kernels cannot reset one row, but an extra input feature can zero its gates.
        extra_dim = 1 + -(inputs.shape[2] + 1) % _get_input_alignment(state.hidden)
        inputs = torch.cat([inputs, pad(resets[..., None].to(dtype), (0, extra_dim - 1))], dim=2)
        parameters[0] = pad(parameters[0], (0, extra_dim), value=RESET_GATE_BIAS)
    if inputs.is_cuda:
        parameters = _flatten_parameters(parameters)
    initial = [tensor[None].to(dtype) for tensor in state]
    # cuDNN saves the activations for the backward pass only in training mode.
    training = torch.is_grad_enabled()
    outputs, *final = torch.lstm(inputs, initial, parameters, True, 1, 0.0, training, False, False)
    return upcast_to_float32(outputs), LayerState(*(upcast_to_float32(t[0]) for t in final))


def _get_input_alignment(hidden: Tensor) -> int:
    """Tensor cores need multiples of 8, and cuDNN's persistent kernel multiples of 128."""
    if not hidden.is_cuda:
        return 1
    return 8 if hidden.shape[1] % 128 else 128


def _flatten_parameters(parameters: list[Tensor]) -> list[Tensor]:
    """Return views of one contiguous buffer. cuDNN warns about any other layout."""
    buffer = torch.cat([parameter.flatten() for parameter in parameters])
    views = buffer.split_with_sizes([parameter.numel() for parameter in parameters])
    return [view.view_as(parameter) for view, parameter in zip(views, parameters, strict=True)]
