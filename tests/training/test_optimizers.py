from functools import partial

import pytest
import torch
from torch import optim

import newslm
from newslm import NewslmError, TrainConfig
from newslm.training import SOAP


def create_two_group_optimizer(parameters):
    groups = [{"params": parameters[:1], "lr": 0.02}, {"params": parameters[1:]}]
    return optim.AdamW(groups, lr=0.005)


FACTORIES = {
    "AdamW": create_two_group_optimizer,
    "SGD": partial(optim.SGD, lr=1.0, momentum=0.9),
    "NAdam": optim.NAdam,
    "Adagrad": optim.Adagrad,
    "Adafactor": optim.Adafactor,
    "SOAP": SOAP,
}


@pytest.mark.parametrize("name", FACTORIES)
def test_an_optimizer_learns_and_resumes_bit_for_bit(
    fit_model, interrupt_fit, assert_same_run, tmp_path, name
):
    options = {"factory": FACTORIES[name], "epochs": 2}
    uninterrupted = fit_model(**options)
    first, last = uninterrupted[1].records
    assert last.valid_loss < first.valid_loss
    interrupt_fit(7, checkpoint_dir=tmp_path, **options)
    assert_same_run(fit_model(checkpoint_dir=tmp_path, resume=True, **options), uninterrupted)


def test_the_schedule_scales_the_learning_rate_of_each_group(fit_model):
    optimizers, rates = [], []

    def create_optimizer(parameters):
        optimizers.append(create_two_group_optimizer(parameters))
        optimizers[0].register_step_pre_hook(
            lambda optimizer, *_: rates.append([group["lr"] for group in optimizer.param_groups])
        )
        return optimizers[0]

    fit_model(factory=create_optimizer, epochs=6)
    assert max(rates) == pytest.approx([0.02, 0.005])
    assert rates[0][0] < 0.002 and rates[-1][0] < 0.004
    assert all(first == pytest.approx(4 * second) for first, second in rates)


def test_train_accepts_an_optimizer_factory(toy_data):
    options = {"epochs": 1, "hidden_dim": 8, "progress": False, "device": "cpu"}
    slow, fast = (
        newslm.train(toy_data[0].corpus, optimizer=partial(optim.Adam, lr=rate), **options)
        for rate in (1e-9, 1e-2)
    )
    assert not torch.allclose(slow.embedding, fast.embedding, atol=1e-3)


def test_another_optimizer_cannot_resume_the_run(fit_model, interrupt_fit, tmp_path):
    interrupt_fit(2, factory=optim.Adam, checkpoint_dir=tmp_path)
    for factory in None, optim.SGD, partial(optim.Adam, lr=0.5):
        with pytest.raises(NewslmError, match="custom_optimizer was Adam"):
            fit_model(factory=factory, checkpoint_dir=tmp_path, resume=True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"factory": "adam"}, "pass a function"),
        ({"factory": lambda parameters: None}, "must return a torch.optim"),
        ({"factory": optim.LBFGS}, "choose another"),
        ({"factory": lambda _: optim.SGD([torch.zeros(1)])}, "another model's parameters"),
        ({"factory": optim.Adam, "learning_rate": 0.1}, "in the function that creates it"),
    ],
)
def test_an_invalid_factory_is_rejected(fit_model, options, cause):
    with pytest.raises(NewslmError, match=cause):
        fit_model(**options)


def test_train_config_rejects_a_factory_and_names_the_alternative():
    with pytest.raises(NewslmError, match=r"Trainer\(model, config, optimizer="):
        TrainConfig(optimizer=optim.Adam)
