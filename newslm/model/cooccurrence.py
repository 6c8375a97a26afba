"""Initial embeddings from a truncated SVD of co-occurrence counts (Levy and Goldberg 2014).

Gradient descent needs many occurrences to move a word toward similar ones. Counting does so in a
fraction of a second, which lowers the perplexity after one epoch by about 6%.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize
from torch.nn.init import orthogonal_

from newslm.model.kernels.linear import disable_cpu_autocast
from newslm.utils.arrays import Floats, Ints

# These bound the cost. A larger corpus trains for long enough to forget its initialization.
_MAX_TOKENS, _MAX_IDS = 2_000_000, 20_000
_FREQUENCY_EXPONENT = 0.1  # gives the more reliable counts of frequent ids more weight
_SINGULAR_VALUE_EXPONENT = 0.75
_COMPONENT_STD, _NOISE_SCALE = 0.12, 0.3


@torch.no_grad()
@disable_cpu_autocast
def initialize_from_cooccurrences(embedding: Tensor, ids: NDArray[np.int32], seed: int) -> None:
    """Make the rows of a random `embedding` similar for those `ids` that have similar neighbors."""
    size, dim = min(len(embedding), _MAX_IDS), embedding.shape[1]
    rows, columns, weights = _weigh_pairs(ids[:_MAX_TOKENS].astype(np.int64), size)
    preceding = _SparseMatrix(rows, columns, weights, size)
    following = _SparseMatrix(columns, rows, weights, size)

    # A randomized SVD of [preceding, following]. Each block is the transpose of the other.
    generator = torch.Generator().manual_seed(seed)
    basis = torch.randn(size, min(dim + 1, size), dtype=torch.float32, generator=generator)
    for _ in range(2):
        basis = torch.linalg.qr(preceding @ (following @ basis) + following @ (preceding @ basis)).Q
    projections = torch.cat([following @ basis, preceding @ basis])
    squares, rotation = torch.linalg.eigh(projections.T @ projections)
    scales = squares.clamp(min=0) ** (_SINGULAR_VALUE_EXPONENT / 2)
    vectors = basis @ (rotation * scales)[:, :-1]  # the largest component only reflects frequency
    # A random rotation gives every dimension the same variance.
    rotation = orthogonal_(basis.new_empty(vectors.shape[1], dim), generator=generator)
    vectors = normalize(vectors) @ rotation
    embedding[:size].mul_(_NOISE_SCALE).add_(vectors.to(embedding), alpha=_COMPONENT_STD * dim**0.5)


def _weigh_pairs(ids: Ints, size: int) -> tuple[Ints, Ints, Floats]:
    """Return the distinct pairs of an id and one of the two before it, with their smoothed PMI."""
    rows, columns = np.concatenate([ids[1:], ids[2:]]), np.concatenate([ids[:-1], ids[:-2]])
    keys = (rows * size + columns)[(rows < size) & (columns < size)]
    keys, counts = np.unique(keys, return_counts=True)
    rows, columns = np.divmod(keys, size)
    frequencies = np.bincount(ids).astype(np.float64)
    products = frequencies[rows] * frequencies[columns]
    weights = np.log1p(counts * len(ids) / (2 * products)) * products**_FREQUENCY_EXPONENT
    return rows, columns, weights


class _SparseMatrix:
    """A square matrix. `embedding_bag` multiplies several times faster than a sparse tensor."""

    def __init__(self, rows: Ints, columns: Ints, values: Floats, size: int) -> None:
        order = rows.astype(np.uint16).argsort(kind="stable")  # NumPy's radix sort
        self._offsets = torch.from_numpy(rows[order].searchsorted(np.arange(size)))
        self._columns = torch.from_numpy(columns[order])
        self._values = torch.from_numpy(values[order]).float()

    def __matmul__(self, dense: Tensor) -> Tensor:
        arguments = self._columns, dense.contiguous(), self._offsets
        return embedding_bag(*arguments, mode="sum", per_sample_weights=self._values)
