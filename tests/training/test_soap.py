import copy

import pytest
import torch

from newslm import TrainConfig
from newslm.model.hyperparameters import HyperparameterRules
from newslm.training import SOAP
from newslm.training.optimizers import create_builtin_optimizer
from newslm.training.threads import WorkerPool

LEARNING_RATE = 0.01


def create_optimizer(model, **options):
    config = TrainConfig(learning_rate=LEARNING_RATE, **options)
    rules = HyperparameterRules(model.vocab, 1000, "cpu", config)
    hyperparameters = rules.resolve_hyperparameters(model.config)
    return create_builtin_optimizer(model, config, hyperparameters, WorkerPool(enabled=False))


def assign_random_gradients(*models):
    for parameters in zip(*(model.parameters() for model in models), strict=True):
        shape = parameters[0].shape
        grad = torch.randn(shape) * torch.linspace(0.1, 2, shape[-1])
        for parameter in parameters:
            parameter.grad = grad.to(parameter.dtype, copy=True)


@pytest.mark.parametrize("name", ["adam", "amsgrad"])
def test_the_adam_options_match_torch(toy_model, name):
    model = toy_model()
    reference = copy.deepcopy(model).double()
    optimizer = create_optimizer(model, optimizer=name)
    adam = torch.optim.Adam(reference.parameters(), LEARNING_RATE, amsgrad=name == "amsgrad")
    for _ in range(30):
        assign_random_gradients(model, reference)
        optimizer.step()
        adam.step()
    expected = reference.state_dict()
    torch.testing.assert_close(model.double().state_dict(), expected, atol=1e-5, rtol=0)


def test_soap_is_adamw_in_an_orthonormal_basis(toy_model):
    model = toy_model()
    optimizer = create_optimizer(model, weight_decay=0.3)
    matrix = model.layers[1].lstm.weight_hh_l0
    (beta1, beta2), expected = optimizer.defaults["betas"], matrix.detach().double()
    exp_avg = exp_avg_sq = 0
    for step in range(1, 46):
        assign_random_gradients(model)
        optimizer.step()
        grad, basis = matrix.grad.double(), optimizer.state[matrix]["basis"].double()
        exp_avg = beta1 * exp_avg + (1 - beta1) * grad
        exp_avg_sq = beta2 * exp_avg_sq + (1 - beta2) * (grad @ basis) ** 2
        denominator = (exp_avg_sq / (1 - beta2**step)).sqrt() + optimizer.defaults["eps"]
        direction = (exp_avg @ basis / (1 - beta1**step) / denominator) @ basis.T
        expected = expected * (1 - LEARNING_RATE * 0.3) - LEARNING_RATE * direction
    torch.testing.assert_close(matrix.detach().double(), expected, atol=1e-5, rtol=0)
    torch.testing.assert_close(basis.T @ basis, torch.eye(16).double(), atol=1e-5, rtol=0)


def test_the_basis_converges_to_the_principal_gradient_direction():
    torch.manual_seed(0)
    direction, matrix = torch.randn(8), torch.zeros(32, 8)
    optimizer = SOAP([matrix])
    for _ in range(10):
        matrix.grad = torch.randn(32, 1) * direction + 0.1 * torch.randn(32, 8)
        optimizer.step()
    assert abs(optimizer.state[matrix]["basis"][:, 0] @ direction) > 0.99 * direction.norm()


def test_soap_supports_closures_and_torch_schedulers():
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(4, 2), torch.randn(32, 4)
    optimizer = SOAP(layer.parameters(), lr=0.05)
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, total_iters=100)

    def compute_loss():
        optimizer.zero_grad()
        loss = (layer(inputs) - inputs[:, :2]).square().mean()
        loss.backward()
        return loss

    for _ in range(100):
        loss = optimizer.step(compute_loss)
        scheduler.step()
    assert loss < 1e-4


def test_training_with_soap_does_not_import_dynamo(python, news_pickle, tmp_path):
    code = (
        "import sys, newslm; "
        "newslm.train(sys.argv[1], epochs=1, hidden_dim=8, device='cpu', checkpoint_dir='run'); "
        "print('torch._dynamo' in sys.modules)"
    )
    assert python("-c", code, news_pickle, cwd=tmp_path).strip() == "False"
