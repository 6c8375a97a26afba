"""One-sided SOAP (Vyas et al. 2024): AdamW in the eigenbasis of each matrix's gradient covariance.

A layer's inputs are strongly correlated. The rotation gives each decorrelated direction its own
step size, at the cost of two small matrix products per step.
"""

from collections.abc import Callable, Iterable
from inspect import unwrap
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.adam import adam
from torch.optim.optimizer import ParamsT

from newslm.model.kernels.linear import linear

# The preconditioner is updated on each of the first steps, and at intervals afterward.
INITIAL_STEPS = 10
COVARIANCE_INTERVAL = 2
COVARIANCE_EMA_WEIGHT = 0.05

ParamGroup = dict[str, Any]


class SOAP(Optimizer):
    """SOAP for matrices, and AdamW for vectors and for the matrices in `adam_params`.

    Args:
        lr: A number, or a 0-d tensor on the parameters' device.
        weight_decay: Decoupled weight decay. It applies to matrices only.
        adam_params: Matrices to exclude from preconditioning, such as embeddings.
        adam_lr_scale: Multiplies `lr` for the parameters without preconditioning.
        basis_interval: The number of steps between updates of the eigenbases.
        matmul_dtype: The dtype of the rotations. By default, that of the gradients.
        map_function: A replacement for `map` that updates CPU parameters in parallel.
    """

    # PyTorch's decorator on these methods imports torch._dynamo, which takes about a second.
    zero_grad = unwrap(Optimizer.zero_grad)
    state_dict = unwrap(Optimizer.state_dict)
    load_state_dict = unwrap(Optimizer.load_state_dict)

    found_inf: Tensor | None = None
    """As for PyTorch's fused optimizers: a 0-d float tensor that is 1 to skip the update."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 0.003,
        betas: tuple[float, float] = (0.7, 0.997),
        eps: float = 1e-6,
        weight_decay: float = 0.0,
        *,
        amsgrad: bool = False,
        adam_params: Iterable[Tensor] = (),
        adam_lr_scale: float = 1.0,
        basis_interval: int = 20,
        matmul_dtype: torch.dtype | None = None,
        map_function: Callable[..., Iterable[None]] = map,
    ) -> None:
        self._adam_params = set(adam_params)
        self._matmul_dtype, self._map = matmul_dtype, map_function
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "adam_lr_scale": adam_lr_scale,
            "basis_interval": basis_interval,
            "step_count": 0,
            "fused": True,
        }
        super().__init__(params, defaults)

    def add_param_group(self, param_group: ParamGroup) -> None:
        """Add a group and allocate its state, so that no later step allocates any."""
        unwrap(Optimizer.add_param_group)(self, param_group)
        moments = ["exp_avg", "exp_avg_sq"] + ["max_exp_avg_sq"] * param_group["amsgrad"]
        for param in param_group["params"]:
            state = self.state[param]
            state["step"] = torch.zeros((), dtype=torch.float32, device=param.device)
            state |= {name: torch.zeros_like(param) for name in moments}
            if param.ndim == 2 and param not in self._adam_params:
                basis = torch.eye(param.shape[1], dtype=param.dtype, device=param.device)
                state |= {"basis": basis, "covariance": torch.zeros_like(basis)}

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the preconditioners and then the parameters. Return the result of `closure`."""
        with torch.enable_grad():
            loss = closure() if closure else None
        self.update_preconditioners()
        self.update_parameters()
        return loss

    def update_preconditioners(self) -> None:
        """The part of `step` that branches on the step count."""
        for group in self.param_groups:
            self._map_shards(self._update_shard_preconditioners, group)
            group["step_count"] += 1

    def update_parameters(self) -> None:
        """The part of `step` that always runs the same kernels, and so suits a CUDA graph."""
        for group in self.param_groups:
            self._map_shards(self._update_shard_parameters, group)

    def _map_shards(
        self, update: Callable[[ParamGroup, list[Tensor]], None], group: ParamGroup
    ) -> None:
        params = [param for param in group["params"] if param.grad is not None]
        shards = [params]  # on a GPU, one launch of each fused kernel
        if params and params[0].is_cpu:
            shards = [[param] for param in params if param.ndim == 2]
            shards.append([param for param in params if param.ndim != 2])
        list(self._map(lambda shard: update(group, shard), shards))

    @torch.no_grad()
    def _update_shard_preconditioners(self, group: ParamGroup, params: list[Tensor]) -> None:
        step = group["step_count"]
        for param in params:
            if "basis" not in (state := self.state[param]):
                continue
            if step < INITIAL_STEPS or step % COVARIANCE_INTERVAL == 0:
                grad = self._cast_gradient(param)
                covariance = linear(grad.T, grad.T).to(param.dtype).nan_to_num_(0.0, 0.0, 0.0)
                state["covariance"].lerp_(covariance, COVARIANCE_EMA_WEIGHT)
            if step < INITIAL_STEPS or step % group["basis_interval"] == 0:
                _update_basis(state)

    @torch.no_grad()
    def _update_shard_parameters(self, group: ParamGroup, params: list[Tensor]) -> None:
        if matrices := [param for param in params if "basis" in self.state[param]]:
            self._update_preconditioned_matrices(group, matrices)
        for is_matrix, weight_decay in (True, group["weight_decay"]), (False, 0.0):
            subset = [
                p for p in params if (p.ndim == 2) == is_matrix and "basis" not in self.state[p]
            ]
            if subset:
                grads = [param.grad.contiguous() for param in subset if param.grad is not None]
                lr = group["lr"] * group["adam_lr_scale"]
                self._apply_adam(group, subset, subset, grads, lr, weight_decay)

    def _update_preconditioned_matrices(self, group: ParamGroup, matrices: list[Tensor]) -> None:
        grads = [self._cast_gradient(matrix) for matrix in matrices]
        bases = [self.state[matrix]["basis"].to(grads[0].dtype) for matrix in matrices]
        rotated_grads = [
            linear(grad, basis.T).to(matrix.dtype)
            for matrix, grad, basis in zip(matrices, grads, bases, strict=True)
        ]
        updates = [torch.empty_like(matrix) for matrix in matrices]
        torch._foreach_zero_(updates)
        self._apply_adam(group, matrices, updates, rotated_grads, group["lr"], 0.0)
        decay = group["lr"] * group["weight_decay"]
        if self.found_inf is not None:
            decay = decay * (1 - self.found_inf)
        torch._foreach_mul_(matrices, 1 - decay)
        updates = [linear(update, basis) for update, basis in zip(updates, bases, strict=True)]
        torch._foreach_add_(matrices, updates)

    def _apply_adam(
        self,
        group: ParamGroup,
        params: list[Tensor],
        destinations: list[Tensor],
        grads: list[Tensor],
        lr: float | Tensor,
        weight_decay: float,
    ) -> None:
        """Add Adam's update to `destinations`, using the moment estimates of `params`."""
        states = [self.state[param] for param in params]
        adam(
            destinations,
            grads,
            [state["exp_avg"] for state in states],
            [state["exp_avg_sq"] for state in states],
            [state["max_exp_avg_sq"] for state in states if group["amsgrad"]],
            [state["step"] for state in states],
            fused=True,
            found_inf=self.found_inf,
            decoupled_weight_decay=True,
            amsgrad=group["amsgrad"],
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            lr=lr,
            weight_decay=weight_decay,
            eps=group["eps"],
            maximize=False,
        )

    def _cast_gradient(self, param: Tensor) -> Tensor:
        assert param.grad is not None
        return param.grad.to(self._matmul_dtype or param.dtype)


def _update_basis(state: dict[str, Tensor]) -> None:
    """Run one power iteration, and rotate `exp_avg` into the new basis."""
    basis = state["basis"]
    product = state["covariance"] @ basis
    # Unlike `eigh`, QR does not synchronize with a CUDA device. torch 2.11 has neither for MPS.
    new_basis = torch.linalg.qr(product.cpu() if product.is_mps else product).Q.to(basis.device)
    state["exp_avg"].copy_(linear(state["exp_avg"], new_basis.T @ basis))
    basis.copy_(new_basis)
