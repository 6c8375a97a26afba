"""Every method of `Predictor` agrees with one forward pass of the model."""

import copy
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from newslm import NewslmError
from newslm.data import EOS
from newslm.inference import Predictor, Sequences
from tests.model.reference import add_random_labels
from tests.small_models import compile_with_counter


def create_texts(*lengths):
    rng = random.Random(0)
    return [rng.choices([EOS, 4, 5, 6, 12, 30, 40], k=length) for length in lengths]


@torch.no_grad()
def compute_distributions(model, ids, label_id=0):
    """The distribution before each of `ids`, and after the last."""
    if model.context == "sentence" and EOS in ids:
        end = ids.index(EOS) + 1
        parts = ids[: end - 1], ids[end:]
        return torch.cat([compute_distributions(model, part, label_id) for part in parts])
    return model(torch.tensor([[model.start_id, *ids]]), label_ids=torch.tensor([[label_id]]))[0][0]


def compute_log_probs(model, ids, label_id=0):
    return compute_distributions(model, ids, label_id)[range(len(ids)), ids].tolist()


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=2e-4, rtol=1e-4)


@pytest.fixture(params=["padded", "small padded batches", "ragged", "small ragged batches"])
def select_scoring_path(request, monkeypatch):
    limits = {"inference.batch_scoring.MIN_RAGGED_TOKENS": 1 if "ragged" in request.param else 1e9}
    if "small" in request.param:
        limits |= {
            "inference.batch_scoring.PADDED_BATCH_TOKENS": 7,
            "inference.batch_scoring.MAX_RAGGED_ELEMENTS": 16 * 90,
            "inference.ragged_lstm.SEGMENT_LENGTHS": (8, 12),
            "inference.ragged_lstm.CHECKPOINT_INTERVAL": 4,
            "inference.ragged_lstm._MAX_ROWS": 3,
            "inference.ragged_pointer._MAX_ATTENTION_SCORES": 500,
        }
    for name, value in limits.items():
        monkeypatch.setattr(f"newslm.{name}", value)
    torch.set_num_threads(2 if request.param == "small ragged batches" else 1)
    yield
    torch.set_num_threads(1)


@pytest.mark.parametrize(("max_tokens", "static_shapes"), [(25, False), (4096, False), (25, True)])
def test_prefill_takes_rows_of_different_lengths(model, max_tokens, static_shapes, monkeypatch):
    monkeypatch.setattr("newslm.inference.predictor._MAX_PREFILL_TOKENS", max_tokens)
    predictor = Predictor(model, static_shapes=static_shapes)
    first, second = create_texts(9, 0, 150, 1, 9), create_texts(2, 5, 0, 1, 3)
    log_probs, state = predictor.prefill(predictor.start(5), first)
    expected = [sum(compute_log_probs(model, ids)) for ids in first]
    assert log_probs == pytest.approx(expected, abs=2e-4)
    _, state = predictor.prefill(state, second)
    expected = [compute_distributions(model, a + b)[-1] for a, b in zip(first, second, strict=True)]
    assert_close(predictor.log_probs(state), torch.stack(expected))


@pytest.mark.parametrize("static_shapes", [False, True])
def test_decode_step_equals_the_whole_text(model, static_shapes):
    predictor, [ids] = Predictor(model, static_shapes=static_shapes), create_texts(90)
    states, expected = [predictor.start()], compute_distributions(model, ids)
    for token_id in ids:
        states.append(predictor.decode_step(states[-1], np.array([token_id])))
    assert_close(predictor.log_probs(predictor.concatenate_states(states)), expected)
    assert_close(predictor.log_probs(predictor.reorder_state(states[7], [0, 0]))[1], expected[7])
    # By step 80, the smaller ring buffers have wrapped around.
    assert_close(predictor.log_probs(predictor.prefill(states[80], [ids[80:]])[1])[0], expected[-1])
    log_probs = predictor.score(Sequences.from_lists([ids[80:]]), states[80])
    assert log_probs == pytest.approx(compute_log_probs(model, ids)[80:], abs=2e-4)


def test_decode_step_in_place_reuses_the_cache(toy_model):
    model, [ids] = toy_model(context="document", copy_window=5).eval(), create_texts(20)
    predictor = Predictor(model, static_shapes=True)
    state = predictor.reorder_state(predictor.start(), [0])
    keys = state.model_state.cache.keys
    for token_id in ids:
        state = predictor.decode_step(state, torch.tensor([token_id]), in_place=True)
    assert state.model_state.cache.keys is keys
    assert_close(predictor.log_probs(state)[0], compute_distributions(model, ids)[-1])


@pytest.mark.usefixtures("select_scoring_path")
@pytest.mark.parametrize("context", [None, [], [4, 5, 30] * 30], ids=["none", "empty", "long"])
def test_score_equals_the_forward_pass(model, context):
    predictor, texts = Predictor(model), create_texts(3, 0, 200, 1, 20, 0)
    state = None if context is None else predictor.prefill(predictor.start(), [context])[1]
    prefix = context or []
    expected = [p for ids in texts for p in compute_log_probs(model, prefix + ids)[len(prefix) :]]
    assert predictor.score(Sequences.from_lists(texts), state) == pytest.approx(expected, abs=2e-4)
    assert not len(predictor.score(Sequences.from_lists([[]]), state))


@pytest.mark.usefixtures("select_scoring_path")
def test_score_takes_a_label_for_each_target(model):
    model, texts = add_random_labels(model), create_texts(30, 9, 5)
    expected = [p for label, ids in enumerate(texts) for p in compute_log_probs(model, ids, label)]
    label_ids = np.repeat([0, 1, 2], [30, 9, 5])
    actual = Predictor(model).score(Sequences.from_lists(texts), label_ids=label_ids)
    assert actual == pytest.approx(expected, abs=2e-4)


def test_the_label_conditions_every_method(model):
    model, [ids] = add_random_labels(model), create_texts(12)
    predictor, expected = Predictor(model, "b"), compute_log_probs(model, ids, 2)
    assert predictor.score(Sequences.from_lists([ids])) == pytest.approx(expected, abs=2e-4)
    [total], state = predictor.prefill(predictor.start(), [ids[:-1]])
    assert total == pytest.approx(sum(expected[:-1]), abs=2e-4)
    state = predictor.decode_step(state, torch.tensor(ids[-1:]))
    for each in predictor, predictor.prepack():
        assert_close(each.log_probs(state)[0], compute_distributions(model, ids, 2)[-1])


@pytest.mark.parametrize(
    ("temperature", "count"), [(0.1, 1), (0.7, 1), (0.7, 8), (1.0, 1), (1.0, 8), (2.0, 8)]
)
def test_sample_tokens_draws_from_the_tempered_distribution(model, temperature, count):
    predictor, draw_count = Predictor(model), 4000
    _, state = predictor.prefill(predictor.start(2), [[30, 12, 4, 30, 12, 40, 30], [5]])
    log_probs, rows = predictor.log_probs(state), np.arange(2 * draw_count // count) % 2
    ids, sampled_log_probs = predictor.sample_tokens(
        predictor.reorder_state(state, rows), np.random.default_rng(0), temperature, count
    )
    ids, rows = ids.ravel(), rows.repeat(count)
    assert sampled_log_probs.ravel() == pytest.approx(log_probs.numpy()[rows, ids], abs=2e-4)
    for row, probs in enumerate((log_probs / temperature).softmax(1).numpy()):
        counts, expected = np.bincount(ids[rows == row], minlength=len(probs)), draw_count * probs
        # Within 4.5 standard deviations, for each id and for each partition.
        for starts in range(len(probs)), [0, *model.config.cutoffs]:
            errors = np.add.reduceat(counts - expected, starts)
            assert (abs(errors) < 4.5 * np.add.reduceat(expected, starts) ** 0.5 + 2).all()


def test_a_state_does_not_grow_with_a_long_document(toy_model):
    predictor = Predictor(toy_model(context="document", copy_window=20))
    states = [predictor.prefill(predictor.start(), create_texts(n))[1] for n in (50, 3000)]
    assert len({sum(t.numel() for t in state.model_state.tensors()) for state in states}) == 1


@pytest.mark.parametrize("has_bfloat16", [False, True])
def test_an_approximate_predictor_copies_only_the_exact_predictors_tokens(
    toy_model, has_bfloat16, monkeypatch
):
    monkeypatch.setattr("newslm.inference.predictor.has_native_bfloat16", lambda: has_bfloat16)
    exact = Predictor(toy_model(context="document"))
    approximate, ids = exact.approximate(), [40, 41, 42] * 4 + [40]

    def compute_probs(predictor, state):
        for token_id in ids:
            state = predictor.decode_step(state, torch.tensor([token_id]))
        return approximate.log_probs(state)[0].exp()

    assert compute_probs(exact, exact.start())[41] > 0.2
    assert compute_probs(approximate, exact.start())[41] < 0.06
    assert compute_probs(approximate, exact.prefill(exact.start(), [[4]])[1])[41] < 0.06
    assert compute_probs(exact, exact.start()).sum() == pytest.approx(1, abs=1e-3)


def test_threads_share_a_predictor_without_dropout_in_training_mode(model):
    def compute_scores(predictor):
        [ids] = create_texts(20)
        return predictor.score(Sequences.from_lists([ids])).tolist(), predictor.prefill(
            predictor.start(), [ids]
        )[0]

    expected = compute_scores(Predictor(model))
    with ThreadPoolExecutor(3) as executor:
        assert list(executor.map(compute_scores, [Predictor(model.train())] * 3)) == [expected] * 3
    assert all(module.training for module in model.modules())


def test_a_bfloat16_model_gives_float32_scores(model):
    sequences, half = Sequences.from_lists(create_texts(20)), copy.deepcopy(model).bfloat16()
    expected = Predictor(copy.deepcopy(half).float()).score(sequences)
    assert Predictor(half).score(sequences) == pytest.approx(expected, abs=1e-5)
    assert half.embedding.dtype == torch.bfloat16


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_compiled_model_runs_compiled_code(toy_model, dtype, monkeypatch):
    monkeypatch.setattr("newslm.inference.batch_scoring.MIN_RAGGED_TOKENS", 1)
    model, [ids] = toy_model(context="document", num_layers=1).to(dtype), create_texts(20)
    compiled, calls = compile_with_counter(model)
    for compute in (
        lambda predictor: predictor.score(Sequences.from_lists([ids])),
        lambda predictor: predictor.prefill(predictor.start(), [ids])[0],
        lambda p: p.log_probs(p.decode_step(p.start(), torch.tensor([5]))).numpy(),
    ):
        calls.clear()
        assert compute(Predictor(compiled)) == pytest.approx(compute(Predictor(model)), abs=1e-4)
        assert calls


def compute_all_results(model):
    predictor, texts = Predictor(model), create_texts(*[110] * 10)
    totals, state = predictor.prefill(predictor.start(10), texts)
    state = predictor.decode_step(state, np.full(10, 5))
    _, sampled_log_probs = predictor.sample_tokens(state, np.random.default_rng(0))
    scores = predictor.score(Sequences.from_lists(texts))
    return totals, predictor.prepack().log_probs(state), sampled_log_probs, scores


def test_the_callers_autocast_is_ignored(toy_model):
    model = toy_model(context="document")
    expected = compute_all_results(model)
    with torch.autocast("cpu", torch.bfloat16):
        actual = compute_all_results(model)
    assert_close(actual, expected)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
def test_the_onednn_kernels_match_the_default_ones(toy_model, monkeypatch):
    model, results = toy_model(context="document"), []
    monkeypatch.setattr("newslm.model.kernels.linear._MIN_ONEDNN_MULTIPLICATIONS", 0)
    for min_weights in 0, float("inf"):
        monkeypatch.setattr("newslm.model.kernels.linear._MIN_ONEDNN_WEIGHTS", min_weights)
        results.append(compute_all_results(model))
    assert_close(*results)


def test_an_argument_that_is_not_a_model_raises():
    with pytest.raises(NewslmError, match=r"LanguageModel\.load"):
        Predictor("model.safetensors")
