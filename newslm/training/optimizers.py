"""Creating a run's optimizer, and converting its state to and from checkpoint values."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from newslm.config import TrainConfig
from newslm.model import LanguageModel
from newslm.model.hyperparameters import Hyperparameters, uses_bfloat16
from newslm.serialization.model_file import StateDict
from newslm.training.soap import SOAP
from newslm.training.threads import WorkerPool
from newslm.utils.errors import NewslmError

OptimizerFactory = Callable[[list[nn.Parameter]], Optimizer]


def get_trainable_parameters(model: nn.Module) -> list[nn.Parameter]:
    return [param for param in model.parameters() if param.requires_grad and param.numel()]


def create_builtin_optimizer(
    model: LanguageModel, config: TrainConfig, hyperparameters: Hyperparameters, pool: WorkerPool
) -> SOAP:
    """Create the optimizer that `hyperparameters.optimizer` names."""
    parameters = get_trainable_parameters(model)
    options: dict[str, Any]
    if hyperparameters.optimizer == "soap":
        bfloat16 = uses_bfloat16(model.config, config, model.device.type)
        options = {
            "adam_params": model.get_tables(),
            "adam_lr_scale": hyperparameters.adam_lr_scale,
            "basis_interval": hyperparameters.basis_interval,
            "matmul_dtype": torch.bfloat16 if bfloat16 else None,
        }
    else:  # without preconditioning, SOAP is AdamW
        amsgrad = hyperparameters.optimizer == "amsgrad"
        options = {"adam_params": parameters, "betas": (0.9, 0.999), "eps": 1e-8}
        options["amsgrad"] = amsgrad
    return SOAP(
        parameters,
        hyperparameters.learning_rate,
        weight_decay=hyperparameters.weight_decay,
        map_function=pool.map,
        **options,
    )


def create_custom_optimizer(model: nn.Module, factory: OptimizerFactory) -> Optimizer:
    """Call the user's `factory`, and check that the Trainer can use its result."""
    example = "lambda parameters: torch.optim.AdamW(parameters, lr=0.003)"
    try:
        optimizer = factory(get_trainable_parameters(model))
    except (TypeError, ValueError) as error:
        raise NewslmError(
            f"cannot create the optimizer ({error}); pass a function such as `{example}`"
        ) from error
    if not isinstance(optimizer, Optimizer):
        raise NewslmError(
            f"optimizer returned {optimizer!r:.40}; it must return a torch.optim.Optimizer, "
            f"as `{example}` does"
        )
    if isinstance(optimizer, torch.optim.LBFGS | torch.optim.SparseAdam):
        raise NewslmError(
            f"{type(optimizer).__name__} does not support one dense gradient per step; "
            "choose another optimizer"
        )
    parameters = {param for group in optimizer.param_groups for param in group["params"]}
    if not parameters <= set(model.parameters()):
        raise NewslmError(
            "the optimizer has another model's parameters; use the function's argument"
        )
    return optimizer


def describe_optimizer(optimizer: Optimizer) -> str:
    return f"{type(optimizer).__name__}{_get_numeric_options(optimizer)}"


def serialize_optimizer(optimizer: Optimizer) -> StateDict:
    """Return `optimizer.state_dict()` as JSON values and tensors."""
    state = {str(index): value for index, value in optimizer.state_dict()["state"].items()}
    return {"state": state, "groups": _get_numeric_options(optimizer)}


def restore_optimizer(optimizer: Optimizer, stored: StateDict) -> None:
    """Load the result of `serialize_optimizer`."""
    groups = zip(optimizer.state_dict()["param_groups"], stored["groups"], strict=True)
    optimizer.load_state_dict(
        {
            "state": {int(index): state for index, state in stored["state"].items()},
            "param_groups": [group | options for group, options in groups],
        }
    )


def _get_numeric_options(optimizer: Optimizer) -> list[dict[str, Any]]:
    """Return the numbers in each parameter group, where some optimizers also keep state."""
    return [
        {name: value for name, value in group.items() if isinstance(value, int | float | tuple)}
        for group in optimizer.param_groups
    ]
