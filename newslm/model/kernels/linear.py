"""Matrix products, each through the fastest kernel that PyTorch has for the device."""

import math
from collections.abc import Callable
from functools import wraps

import torch
from torch import Tensor
from torch.nn.functional import pad

# On Apple's M1 and M2, a product with an inner dimension of 32,767 or more is wrong.
_MAX_MPS_INNER_DIM = 2**14
_HAS_ONEDNN = hasattr(torch.ops.mkldnn, "_linear_pointwise")
_ONEDNN_INSTRUCTION_SET = torch.backends.cpu.get_cpu_capability() if _HAS_ONEDNN else ""
# Below these sizes, oneDNN's setup costs more than its kernel saves.
_MIN_ONEDNN_MULTIPLICATIONS, _MIN_ONEDNN_ROWS = 2**22, 8
# PyTorch sends float32 products to MKL. With AVX-512, oneDNN is up to twice as fast on AMD CPUs.
# With AVX2, it is faster only for a matrix that is several times larger than the L2 cache.
_MIN_ONEDNN_WEIGHTS = {"AVX512": 0, "AVX2": 2**19}.get(_ONEDNN_INSTRUCTION_SET, math.inf)


def has_native_bfloat16() -> bool:
    """Whether this CPU has bfloat16 instructions. Emulation is several times slower."""
    return _HAS_ONEDNN and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def disable_cpu_autocast[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Decorate `function` to ignore its caller's `torch.autocast("cpu")`."""

    @wraps(function)
    def call_function(*args: P.args, **kwargs: P.kwargs) -> R:
        if not torch.is_autocast_enabled("cpu"):  # entering the context costs several operators
            return function(*args, **kwargs)
        with torch.autocast("cpu", enabled=False):
            return function(*args, **kwargs)

    return call_function


def get_compute_dtype(weight: Tensor) -> torch.dtype:
    """Return the dtype of products with `weight`: autocast's if it is enabled, or else its own."""
    device_type = weight.device.type
    if torch.amp.is_autocast_available(device_type) and torch.is_autocast_enabled(device_type):
        return torch.get_autocast_dtype(device_type)
    return weight.dtype


def upcast_to_float32(x: Tensor) -> Tensor:
    """Convert a 16-bit tensor to float32, and return any other unchanged."""
    return x.float() if x.dtype.itemsize < 4 else x


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`torch.nn.functional.linear`, in the dtype of `weight`."""
    dtype = weight.dtype
    if x.dtype != dtype:
        x = x.to(dtype)
    if bias is not None and bias.dtype != dtype:
        bias = bias.to(dtype)
    if x.is_mps and x.shape[-1] > _MAX_MPS_INNER_DIM:
        split = _MAX_MPS_INNER_DIM
        first = linear(x[..., :split], weight[:, :split], bias)
        return first + linear(x[..., split:], weight[:, split:])
    if weight.is_mkldnn or _prefers_onednn(x, weight):
        return _multiply_with_onednn(x, weight, bias)
    return torch.nn.functional.linear(x, weight, bias)


def add_product_(output: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    """Add `x @ weight.T` to the matrix `output`, in place."""
    if weight.is_mkldnn:
        return output.add_(linear(x, weight))
    return output.addmm_(x, weight.T)


def prepack_weight(weight: Tensor) -> Tensor:
    """Copy `weight` for `linear`, into the layout that the CPU kernel reads fastest."""
    if not weight.is_cpu or weight.dtype == torch.float64:
        return weight
    if weight.numel() < _MIN_ONEDNN_WEIGHTS:
        return weight.T.contiguous().T
    packed: Tensor = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), 64)
    return packed


def round_up_size(size: int) -> int:
    """Round `size` up to one of eight values per power of two; from 8 on, a multiple of 8.

    oneDNN and MPS compile and cache a kernel for each shape, so few shapes keep memory flat.
    """
    step = 1 if size < 8 else max(8, 1 << size.bit_length() - 4)
    return size + -size % step


def _multiply_with_onednn(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    rows = x.flatten(0, -2)
    row_count = rows.shape[0]
    # A transposed input has a row for each output unit, so its row count does not vary.
    if rows.is_contiguous() and (padding := round_up_size(row_count) - row_count):
        rows = pad(rows, (0, 0, 0, padding))
    product: Tensor = torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
    return product[:row_count].view(*x.shape[:-1], -1)


def _prefers_onednn(x: Tensor, weight: Tensor) -> bool:
    return (
        not (torch.is_grad_enabled() or torch.compiler.is_compiling())
        and weight.numel() >= _MIN_ONEDNN_WEIGHTS
        and x.numel() >= _MIN_ONEDNN_ROWS * x.shape[-1]
        and x.numel() * weight.shape[0] >= _MIN_ONEDNN_MULTIPLICATIONS
        and x.is_cpu
        and x.dtype == torch.float32
    )
