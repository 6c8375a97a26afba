"""The training step for a multicore CPU."""

from itertools import pairwise

import torch
from torch import Tensor

from newslm.model import ModelState
from newslm.training.batching import Batch
from newslm.training.step import TrainStep


class ThreadedTrainStep(TrainStep):
    """Splits the rows of a batch among the workers of the pool.

    Gradients are summed in a fixed order, so a seed still determines the result.
    """

    def compute_gradients(
        self, batch: Batch, model_state: ModelState | None, dropout_scale: float
    ) -> tuple[Tensor, ModelState, Tensor]:
        row_count = len(batch.inputs)
        shard_count = min(self.pool.worker_count, row_count)
        if shard_count == 1:
            return super().compute_gradients(batch, model_state, dropout_scale)
        bounds = [-(-index * row_count // shard_count) for index in range(shard_count + 1)]
        shard_rows = [slice(*ends) for ends in pairwise(bounds)]
        seeds = torch.randint(2**62, (shard_count,)).tolist()

        def compute_shard_gradients(index: int) -> tuple[Tensor, ModelState, tuple[Tensor, ...]]:
            shard = batch.select(shard_rows[index])
            state = None if model_state is None else model_state.select(shard_rows[index])
            generator = torch.Generator().manual_seed(seeds[index])
            with self.autocast():
                loss, state = self.compute_loss(shard, state, dropout_scale, generator)
            loss = loss * shard.token_fraction
            grads = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
            return loss, state.detach(), grads

        def accumulate_gradient(index: int) -> Tensor:
            """Set `grad` of one parameter, and return its squared norm."""
            parameter, grad = self.parameters[index], shard_grads[0][index]
            # Autograd can return one tensor for both LSTM biases; do not add to it twice.
            parameter.grad = grad = grad if parameter.ndim == 2 else grad.clone()
            for grads in shard_grads[1:]:
                grad += grads[index]
            return torch.dot(grad.flatten(), grad.flatten())

        results = self.pool.map(compute_shard_gradients, range(shard_count))
        losses, states, shard_grads = zip(*results, strict=True)
        squared_norms = self.pool.map(accumulate_gradient, range(len(self.parameters)))
        norm = torch.stack(squared_norms).sum().sqrt()
        return torch.stack(losses).sum(), ModelState.concatenate(states), norm
