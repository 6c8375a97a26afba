"""The properties that a CUDA graph needs: the same operators every time, and no host access."""

import pytest
import torch

from newslm.data import EOS, PAD
from newslm.inference import Predictor
from tests.model.reference import add_random_labels, sample_ids
from tests.training.test_step import SYNCHRONIZING_OPERATORS, OperatorRecorder


def assert_capturable(recordings):
    assert recordings[0] and all(calls == recordings[0] for calls in recordings)
    operators = " ".join(name for name, _ in recordings[0])
    assert not [name for name in SYNCHRONIZING_OPERATORS if name in operators]


@pytest.mark.parametrize("context", ["sentence", "document"])
def test_the_decoding_step_is_capturable(toy_model, context):
    model = add_random_labels(toy_model(context=context, copy_window=3))
    predictor, recordings = Predictor(model, "a", static_shapes=True), []
    state = predictor.start(2)
    for ids in torch.tensor([[5, 30], [EOS, 12], [4, EOS]] * 3):  # the ring buffer wraps around
        with OperatorRecorder() as recorder:
            state = predictor.decode_step(state, ids)
            predictor.log_probs(state)
        recordings.append(recorder.calls)
    assert_capturable(recordings)


def test_the_loss_and_its_backward_pass_are_capturable(toy_model):
    model = add_random_labels(toy_model(context="document", copy_window=3)).train()
    state, recordings = model.create_state(2), []
    for step in range(3):
        inputs, targets = sample_ids(model, 2, 2, 5)
        inputs[0, :step] = targets[0, :step] = PAD
        options = {"label_ids": torch.randint(3, (2, 5)), "dropout_scale": torch.tensor(step / 2)}
        model.zero_grad()
        with OperatorRecorder() as recorder:
            loss, state = model.loss(inputs, targets, state.detach(), static_shapes=True, **options)
            loss.backward()
        recordings.append(recorder.calls)
    assert_capturable(recordings)


@pytest.mark.parametrize("batch_device", ["cpu", "meta"])
def test_no_value_is_read_from_another_device_by_default(toy_model, batch_device):
    model = add_random_labels(toy_model(copy_window=3)).to("meta")  # reading a meta tensor raises
    ids = sample_ids(model, 2, 5).to(batch_device)
    model.loss(ids, ids)[0].backward()
    assert model.embedding.grad.is_meta
    predictor = Predictor(model, "a")
    assert predictor.log_probs(predictor.decode_step(predictor.start(2), ids[:, 0])).is_meta
