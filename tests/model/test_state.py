import torch

from newslm.model import ModelState
from tests.model.reference import sample_ids


def get_signature(state):
    return [(tensor.shape, tensor.dtype) for tensor in state.tensors()]


def test_every_returned_state_has_the_shapes_of_create_state(model):
    expected, state = get_signature(model.create_state(2)), None
    for step_count in 1, 3, 400:
        ids = sample_ids(model, 2, step_count)
        assert get_signature(model.loss(ids, ids, state)[1]) == expected
        _, state = model(ids, state)
        assert get_signature(state) == expected


def test_create_state_is_equivalent_to_none_and_is_not_mutated(model):
    inputs, state = sample_ids(model, 2, 9), model.create_state(2)
    torch.testing.assert_close(model(inputs, state)[0], model(inputs)[0], atol=1e-5, rtol=1e-5)
    assert not any(tensor.any() for tensor in state.tensors())


def test_rows_can_be_selected_concatenated_and_copied(model):
    inputs = sample_ids(model, 3, 9)
    _, state = model(inputs[:, :6])
    parts = [state.select(torch.tensor([2, 2])), state.select(slice(0, 1))]
    combined = model.create_state(3).copy_(ModelState.concatenate(parts).detach())
    assert not any(tensor.requires_grad for tensor in combined.tensors())
    actual, _ = model(inputs[[2, 2, 0], 6:], combined)
    torch.testing.assert_close(actual, model(inputs)[0][[2, 2, 0], 6:], atol=1e-4, rtol=1e-4)


def test_the_cache_overwrites_its_oldest_slot(toy_model):
    cache = toy_model(copy_window=1).create_state(1).cache
    for token_id in 4, 5, 6, 7:
        keys = torch.full_like(cache.keys[:, :1], token_id)
        cache = cache.write_slot(keys, torch.tensor([[token_id]]))
    assert cache.ids.tolist() == [[7, 5, 6]]
    unrolled = cache.unroll_slots()
    assert unrolled.ids.tolist() == unrolled.keys[..., 0].tolist() == [[5, 6, 7]]
