import pytest
import torch

from newslm import LanguageModel, ModelConfig, NewslmError, Vocabulary
from newslm.inference import Evaluator, evaluate_corpus
from newslm.model import grow
from newslm.serialization.model_file import write_model_file
from tests.model.reference import sample_ids


def test_calling_a_model_changes_nothing_in_it(toy_model):
    model = toy_model(context="document")
    inputs = sample_ids(model, 2, 5)
    attributes, version = dict(vars(model)), model.weights_version
    model.loss(inputs, inputs, model(inputs)[1], dropout_scale=0.5)
    assert vars(model) == attributes and model.weights_version == version
    assert model.context == "document"


def test_a_format_2_model_that_saw_only_single_sentences_is_evaluated_by_sentence(
    toy_model, toy_data, tmp_path, monkeypatch
):
    model, corpus = toy_model(context="document"), toy_data[1].corpus
    stored = model.to_dict() | {"saw_neighbours": False, "fingerprints": torch.zeros(0).long()}
    del stored["context"]
    stored["vocabulary"]["grammar"] = None
    with monkeypatch.context() as patch:
        patch.setattr("newslm.serialization.model_file.FORMAT_VERSION", 2)
        write_model_file(tmp_path / "old", {"model": stored})
    LanguageModel.load(tmp_path / "old").save(tmp_path / "new")
    by_sentence = Evaluator(corpus, model.vocab, "sentence")(model).perplexity
    assert evaluate_corpus(model, corpus).perplexity != pytest.approx(by_sentence)
    for name in "old", "new":
        evaluation = evaluate_corpus(LanguageModel.load(tmp_path / name), corpus)
        assert evaluation.perplexity == pytest.approx(by_sentence)


@pytest.mark.parametrize("trained_name", ["embedding", "layers.1.lstm.weight_hh_l0", "output.bias"])
@pytest.mark.parametrize("fused", [False, True])
def test_weights_version_changes_with_an_optimizer_step(toy_model, trained_name, fused):
    model = toy_model()
    inputs, version = sample_ids(model, 2, 5), model.weights_version
    model.loss(inputs, inputs)[0].backward()
    assert model.weights_version == version
    torch.optim.Adam([model.get_parameter(trained_name)], 1e-5, fused=fused).step()
    assert model.weights_version != version


def test_weights_version_changes_with_an_edit_of_one_weight(toy_model):
    model = toy_model()
    version = model.weights_version
    with torch.no_grad():
        model.embedding[30, 3] = 1
    assert model.weights_version != version
    with torch.inference_mode():
        assert toy_model().weights_version == toy_model().weights_version


def test_similar_returns_the_nearest_other_words(toy_model):
    model = toy_model()
    a, b, c = model.vocab.encode(["語1", "語2", "語3"])
    model.embedding.data[[b, c]] = torch.stack([3 * model.embedding[a], -model.embedding[a]]).data
    nearest = model.similar("語1", k=100)
    assert (nearest[0], nearest[-1]) == (("語2", pytest.approx(1)), ("語3", pytest.approx(-1)))
    assert len(nearest) == 39
    for arguments in ("猫",), ("",), (None,), ("語1", 0):
        with pytest.raises(NewslmError):
            model.similar(*arguments)


def test_similar_excludes_the_characters_of_a_rare_word():
    vocab = Vocabulary.build([["大", "谷", "投手", "が"]] * 5 + [["大谷"]], min_count=2)
    assert len(vocab.spell("大谷")) == 2
    model = LanguageModel(vocab, ModelConfig(hidden_dim=8))
    assert {word for word, _ in model.similar("大谷", k=100)} == {"投手", "が"}


def test_grow_initializes_a_new_word_from_its_characters():
    model = LanguageModel(Vocabulary.build([["大谷", "が", "翔平"]]), ModelConfig(hidden_dim=8))
    vocab = model.vocab.extended([["大平"] * 5])
    [new_id], character_ids = vocab.spell("大平"), model.vocab.encode(["大平"])
    assert len(character_ids) == 2
    assert torch.equal(grow(model, vocab).embedding[new_id], model.embedding[character_ids].mean(0))


@pytest.mark.parametrize("tied", [True, False])
def test_grow_preserves_the_odds_between_old_words(toy_model, tied):
    model = toy_model(tie_weights=tied).eval()
    vocab = model.vocab.extended([["新", "語1", "新"]], min_count=2)
    grown, inputs = grow(model, vocab).eval(), sample_ids(model, 2, 5)
    assert list(vocab.words) == [*model.vocab.words, "新"]
    assert grown.config == model.config
    before, after = model(inputs)[0], grown(inputs)[0]
    assert after.isfinite().all()
    for old_ids in slice(0, 10), slice(25, len(model.vocab)):
        torch.testing.assert_close(
            after[..., old_ids].softmax(-1), before[..., old_ids].softmax(-1)
        )
    with pytest.raises(NewslmError, match="must keep the ids"):
        grow(grown, model.vocab)


def test_the_html_table_has_the_size_and_escaped_labels(toy_model):
    model = toy_model()
    html = grow(model, model.vocab, labels=["<b>IT"])._repr_html_()
    assert "2 x 16" in html and "&lt;b&gt;IT" in html and "<b>" not in html
