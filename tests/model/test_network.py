import pytest
import torch

from newslm import LanguageModel, ModelConfig, NewslmError, collate
from newslm.data import BOS, EOS, PAD, UNK
from newslm.model import compute_loss
from newslm.model.kernels.lstm import LstmWeights, run_lstm_sequence
from newslm.model.kernels.table_lstm import run_table_lstm
from newslm.model.state import LayerState
from tests.conftest import PLAIN
from tests.model.reference import add_random_labels, compute_reference_log_probs, sample_ids
from tests.small_models import compile_with_counter


def test_no_output_depends_on_a_later_token(model):
    inputs = sample_ids(model, 3, 9)
    changed = torch.cat([inputs[:, :5], sample_ids(model, 3, 4)], dim=1)
    before, after = model(inputs)[0], model(changed)[0]
    assert torch.equal(before[:, :5], after[:, :5])
    assert not torch.allclose(before[:, 5:], after[:, 5:])


@pytest.mark.parametrize("grad_enabled", [True, False])
def test_chunks_with_a_carried_state_equal_the_whole_sequence(model, grad_enabled):
    inputs, state, chunks = sample_ids(model, 3, 19), None, []
    for chunk in inputs.split([1, 1, 9, 1, 7], dim=1):
        with torch.set_grad_enabled(grad_enabled):
            log_probs, state = model(chunk, state)
        chunks.append(log_probs)
    torch.testing.assert_close(torch.cat(chunks, dim=1), model(inputs)[0], atol=1e-4, rtol=1e-4)


def test_probabilities_sum_to_one(model):
    log_probs, _ = model(sample_ids(model, 3, 9))
    assert log_probs.shape == (3, 9, len(model.vocab))
    torch.testing.assert_close(log_probs.exp().sum(-1), torch.ones(3, 9))


@pytest.mark.parametrize(("step_count", "has_labels"), [(1, False), (9, True), (100, False)])
def test_loss_and_gradients_match_a_float64_reference(model, step_count, has_labels, monkeypatch):
    monkeypatch.setattr(
        "newslm.model.kernels.cross_entropy._MAX_CPU_LOGITS", 1
    )  # forces several chunks
    model = add_random_labels(model) if has_labels else model
    label_ids = torch.randint(3, (3, step_count)) if has_labels else None
    inputs, targets = sample_ids(model, 3, step_count), sample_ids(model, 3, step_count)
    inputs[1, 4:5] = targets[1, 4:5] = inputs[2, 7:] = targets[2, 7:] = PAD

    def compute_mean_nll(log_probs):
        return -log_probs.gather(2, targets[..., None])[targets != PAD].mean()

    def compute_results():
        log_probs, _ = model(inputs, label_ids=label_ids)
        losses = [
            model.loss(inputs, targets, label_ids=label_ids, static_shapes=static_shapes)[0]
            for static_shapes in (False, True)
        ]
        return log_probs, [compute_mean_nll(log_probs), *losses]

    def compute_grads(loss):
        return torch.autograd.grad(
            3 * loss, [p for p in model.parameters() if p.requires_grad], materialize_grads=True
        )

    log_probs, losses = compute_results()
    all_grads = [compute_grads(loss) for loss in losses]
    with torch.no_grad():
        no_grad_log_probs, no_grad_losses = compute_results()

    expected = compute_reference_log_probs(model.double(), inputs, label_ids)
    for actual in log_probs, no_grad_log_probs:
        torch.testing.assert_close(actual.double(), expected, atol=1e-4, rtol=1e-4)
    expected_loss = compute_mean_nll(expected)
    for loss in losses + no_grad_losses:
        assert loss.item() == pytest.approx(expected_loss.item(), rel=1e-5)
    expected_grads = compute_grads(expected_loss)
    for grads in all_grads:
        torch.testing.assert_close(grads, expected_grads, atol=1e-4, rtol=1e-3, check_dtype=False)


def test_padding_resets_the_state_between_two_documents(model):
    first, other, second = sample_ids(model, 3, 2, 12)
    padding = torch.full((2, 1), PAD)
    outputs = [model(torch.cat([ids, padding, second], 1))[0][:, 13:] for ids in (first, other)]
    assert torch.equal(*outputs)
    torch.testing.assert_close(outputs[0], model(second)[0], atol=1e-4, rtol=1e-4)


def test_a_recent_token_is_more_likely_only_with_a_copy_head(toy_model):
    def compute_gain(**config):
        log_probs, _ = toy_model(**config).eval()(torch.tensor([[BOS, 40, 41, 5, 40]]))
        return log_probs[0, 4, 41] - log_probs[0, 1, 41]

    assert compute_gain(context="document") > 1
    assert abs(compute_gain(context="document", copy_window=0)) < 1


@pytest.mark.parametrize(("scale", "rate"), [(1.0, 0.4), (torch.tensor(0.5), 0.2), (0.0, 0.0)])
def test_dropout_shares_one_mask_over_time_and_preserves_the_mean(toy_model, scale, rate):
    model, normalized = toy_model(dropout=0.4, tie_weights=False, shortcut=False), []
    model.norm.register_forward_hook(lambda _, __, out: normalized.append(out.transpose(0, 1)))
    features, _ = model(sample_ids(model, 600, 5), dropout_scale=scale, return_features=True)
    masks = features / normalized[0]
    torch.testing.assert_close(masks, masks[:, :1].expand_as(masks))
    assert (masks == 0).float().mean() == pytest.approx(rate, abs=0.02)
    assert masks.mean().item() == pytest.approx(1, abs=0.03)


def test_dropout_applies_by_default_only_in_training_mode(toy_model):
    model = toy_model(dropout=0.4)
    inputs = sample_ids(model, 3, 5)
    for training in True, False:
        model.train(training)
        assert torch.equal(model(inputs)[0], model(inputs)[0]) != training
        assert torch.equal(model.loss(inputs, inputs)[0], model.loss(inputs, inputs)[0]) != training


@pytest.mark.parametrize("static_shapes", [False, True])
def test_a_batch_of_padding_has_no_loss_and_no_gradient(toy_model, static_shapes):
    model, padding = toy_model(), torch.full((2, 3), PAD)
    loss, _ = model.loss(padding, padding, static_shapes=static_shapes)
    loss.backward()
    assert loss == 0
    assert not any(parameter.grad.any() for parameter in model.parameters())


@pytest.mark.parametrize("static_shapes", [False, True])
def test_the_loss_supports_autocast(toy_model, toy_data, static_shapes):
    model = add_random_labels(toy_model(context="document"))
    batch = collate([toy_data[0][i] for i in range(20)])
    [expected] = torch.autograd.grad(model.loss(*batch)[0], model.embedding)
    # oneDNN's LSTM supports bfloat16 only on some CPUs.
    with torch.autocast("cpu", torch.bfloat16), torch.backends.mkldnn.flags(False, allow_tf32=None):
        loss, state = model.loss(*batch, static_shapes=static_shapes)
    [grad] = torch.autograd.grad(loss, model.embedding)
    assert {tensor.dtype for tensor in (loss, *state.tensors())} == {torch.float32, torch.int64}
    torch.testing.assert_close(grad, expected, atol=2e-3, rtol=0.05)


def test_compute_loss_runs_compiled_code(toy_model, toy_data):
    model = toy_model(context="document", num_layers=1).eval()
    batch = collate([toy_data[0][i] for i in range(5)])
    compiled, calls = compile_with_counter(model)
    actual, expected = (
        torch.autograd.grad(compute_loss(module, *batch)[0], list(model.parameters()))
        for module in (compiled, model)
    )
    assert calls
    torch.testing.assert_close(actual, expected)


def test_a_stream_starts_from_the_sentence_end(toy_model):
    model = toy_model(context="stream").eval()
    assert torch.equal(model(torch.tensor([[BOS, 5]]))[0], model(torch.tensor([[EOS, 5]]))[0])


def test_the_initial_output_is_the_smoothed_unigram_distribution(toy_model):
    model = toy_model()
    log_probs, counts = model.output(torch.zeros(16)), model.vocab.counts
    assert counts[UNK] == 0 and log_probs.isfinite().all()
    assert log_probs.exp().tolist() == pytest.approx(counts / counts.sum(), abs=1e-3)


def test_the_config_can_express_a_plain_stacked_lstm(toy_data):
    size = {"embedding_dim": 256, "hidden_dim": 256, "num_layers": 3, "dropout": 0.5}
    model = LanguageModel(toy_data[0].vocab, ModelConfig(**size, **PLAIN, init="xavier"))
    vocab_size, lstm = len(model.vocab), torch.nn.LSTM(256, 256, 3)
    expected = 2 * 256 * vocab_size + vocab_size + sum(p.numel() for p in lstm.parameters())
    assert sum(p.numel() for p in model.parameters()) == expected
    recurrent = model.layers[2].lstm.weight_hh_l0
    torch.testing.assert_close(recurrent.T @ recurrent, torch.eye(256), atol=1e-4, rtol=0)


def test_invalid_arguments_of_a_custom_loop_raise_clear_errors(toy_model, toy_data):
    with pytest.raises(NewslmError, match="expected a Vocabulary"):
        LanguageModel(ModelConfig())
    with pytest.raises(NewslmError, match="collate"):
        toy_model().loss(*toy_data[0][0])
    with pytest.raises(NewslmError, match=r"label_ids has shape \(2,\)"):
        add_random_labels(toy_model())(torch.full((2, 2), 5), label_ids=torch.tensor([1, 2]))


@pytest.mark.parametrize("has_reset", [False, True])
def test_the_table_lstm_has_the_gradients_of_the_fused_lstm(has_reset):
    torch.manual_seed(0)
    weights = LstmWeights(*torch.nn.LSTM(3, 5).double().parameters())
    inputs, hidden, cell = (
        torch.randn(shape, dtype=torch.float64, requires_grad=True)
        for shape in [(4, 3), (2, 5), (2, 5)]
    )
    state, codes = LayerState(hidden, cell), torch.randint(4, (7, 2))
    resets = (torch.arange(4) == codes[3, 0]) & has_reset
    results = []
    for outputs, final in (
        run_table_lstm(inputs, codes, state, weights, resets),
        run_lstm_sequence(inputs[codes], state, weights, resets[codes]),
    ):
        loss = outputs.cos().sum() + final.hidden.sum() + final.cell.square().sum()
        results.append((outputs, torch.autograd.grad(loss, [inputs, *state, *weights])))
    torch.testing.assert_close(*results)
