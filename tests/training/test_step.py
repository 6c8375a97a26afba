"""The step implementations agree, and the static step meets the requirements of a CUDA graph."""

import math
from itertools import islice

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

from newslm import TrainConfig
from newslm.training import SOAP, TrainStep
from newslm.training.batching import Batcher
from newslm.training.static_step import StaticTrainStep
from newslm.training.threads import WorkerPool

ARCHITECTURES = [{"context": "sentence", "cutoffs": ()}, {"context": "document", "copy_window": 40}]
# These operators copy a value to the host, copy one from it, or have a data-dependent shape.
SYNCHRONIZING_OPERATORS = ("_local_scalar_dense", "is_nonzero", "aten.nonzero", "lift_fresh")
SYNCHRONIZING_OPERATORS += ("masked_select", "unique", "aten.equal")


class OperatorRecorder(TorchDispatchMode):
    """Records each operator with its arguments, and for a tensor only its shape and dtype."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        arguments = tree_map(describe_argument, (args, kwargs))
        self.calls.append((str(operator), arguments))
        return operator(*args, **kwargs or {})


def describe_argument(value):
    return (tuple(value.shape), value.dtype) if isinstance(value, torch.Tensor) else repr(value)


def create_step(model, step_class, loss_scale=1.0, **options):
    # Preconditioning amplifies rounding differences, which would need a looser tolerance.
    options = {"adam_params": model.parameters(), "eps": 1e-4} | options
    optimizer = SOAP(model.train().parameters(), 0.01, weight_decay=0.1, **options)
    scaler = torch.amp.GradScaler("cpu", loss_scale, enabled=loss_scale != 1)
    arguments = model, optimizer, scaler, TrainConfig(clip_norm=0.5), WorkerPool(enabled=False)
    return step_class(*arguments, **{"bptt_length": 32} if step_class is StaticTrainStep else {})


def run_steps(step, batches):
    losses, state = [], None
    for index, batch in enumerate(batches):
        state = state if batch.continues_previous else None
        loss, state = step(batch, state, 1 / (index + 1), (index + 1) / 20)
        losses.append(loss)
    return losses


def take_batches(dataset, model, count):
    label_ids = dataset.corpus.label_ids if model.labels else None
    batcher = Batcher(dataset, model.config.context, 448, 0, label_ids=label_ids)
    return list(islice(batcher.iterate_batches(), count))


@pytest.mark.parametrize("architecture", ARCHITECTURES, ids=str)
def test_the_static_step_matches_the_eager_step(toy_model, toy_data, architecture):
    results = []
    for step_class in TrainStep, StaticTrainStep:
        model = toy_model(**architecture, dropout=0)  # the two steps draw different masks
        batches = take_batches(toy_data[0], model, 8)
        results.append((run_steps(create_step(model, step_class), batches), model.state_dict()))
    assert len({batch.inputs.shape for batch in batches}) > 1  # includes an epoch's last batch
    torch.testing.assert_close(*results, atol=1e-4, rtol=0)


@pytest.mark.parametrize("architecture", [*ARCHITECTURES, "labels"], ids=str)
def test_the_static_step_repeats_its_operators_without_synchronizing(
    toy_model, toy_data, create_labeled_model, labeled_data, architecture
):
    if architecture == "labels":
        model, dataset = create_labeled_model(), labeled_data[0]
    else:
        model, dataset = toy_model(**architecture), toy_data[0]
    step = create_step(model, StaticTrainStep, adam_params=model.get_tables(), basis_interval=3)
    traces, addresses = {"run_backward": [], "run_update": []}, set()

    def record_operators(name):
        function = getattr(step, name)

        def call_function():
            with OperatorRecorder() as recorder:
                function()
            traces[name].append(recorder.calls)
            states = [
                tensor for state in step.optimizer.state.values() for tensor in state.values()
            ]
            addresses.add(tuple(tensor.data_ptr() for tensor in states + step.get_gradients()))

        setattr(step, name, call_function)

    for name in traces:
        record_operators(name)
    run_steps(step, take_batches(dataset, model, 13))
    assert len(addresses) == 1
    for first, *others in traces.values():
        assert first and all(calls == first for calls in others)
        assert not [name for name, _ in first if any(s in name for s in SYNCHRONIZING_OPERATORS)]


@pytest.mark.parametrize("step_class", [TrainStep, StaticTrainStep])
def test_loss_scaling_precedes_clipping_and_an_overflow_is_skipped(toy_model, toy_data, step_class):
    def train_weights(loss_scale, step_count, **options):
        model = toy_model()
        step = create_step(model, step_class, loss_scale, **options)
        run_steps(step, take_batches(toy_data[0], model, step_count))
        return model.state_dict()

    torch.testing.assert_close(train_weights(1024.0, 3), train_weights(1, 3))
    skipped = train_weights(math.inf, 1, adam_params=())
    torch.testing.assert_close(skipped, toy_model().state_dict(), atol=0, rtol=0)
