import random

import pandas as pd
import pytest
import torch

import newslm
from newslm import Corpus, LanguageModel, ModelConfig, NewslmError, Scorer, Vocabulary
from newslm.inference import Predictor, evaluate_corpus
from newslm.model import grow
from tests.model.reference import add_random_labels, sample_ids

KEYWORDS = {"sports": ["試合", "選手", "監督", "優勝"], "tech": ["端末", "通信", "画面", "電池"]}


def create_frame(row_count, seed=0):
    """Three quarters of the documents are about sports."""
    rng, labels = random.Random(seed), (["sports"] * 3 + ["tech"]) * (row_count // 4)
    texts = ["{}の{}を見た。{}と{}だ。".format(*rng.choices(KEYWORDS[x], k=4)) for x in labels]
    return pd.DataFrame({"text": texts, "label": labels})


def read_frame(frame):
    return Corpus.read(frame, column="text", label_column="label")


def test_a_model_without_labels_has_no_label_parameters(toy_model):
    assert not [name for name, _ in toy_model().named_parameters() if "label" in name]


def test_an_unknown_label_raises_and_lists_the_known_ones(toy_model):
    model = add_random_labels(toy_model())
    assert [model.get_label_id(label) for label in (None, "a", "b")] == [0, 1, 2]
    with pytest.raises(NewslmError, match="label='c'; expected one of 'a', 'b'"):
        model.get_label_id("c")
    with pytest.raises(NewslmError, match="has no labels"):
        toy_model().get_label_id("c")


@pytest.mark.parametrize("labels", ["ab", ["a", "a"], [""], [1], None])
def test_invalid_labels_raise(toy_data, labels):
    with pytest.raises(NewslmError, match="invalid labels="):
        LanguageModel(toy_data[0].vocab, labels=labels)


def test_grow_keeps_old_labels_and_starts_new_ones_as_unlabeled(toy_model):
    def compute_log_probs(model, label):
        return model(inputs, label_ids=torch.tensor([[model.get_label_id(label)]]))[0]

    base = toy_model().eval()
    inputs, model = sample_ids(base, 2, 5), add_random_labels(base)
    first = grow(base, base.vocab, labels=["a"]).eval()
    torch.testing.assert_close(compute_log_probs(first, "a"), base(inputs)[0])
    grown = grow(model, model.vocab, labels=["b", "c"]).eval()
    assert grown.labels == ("a", "b", "c")
    for old, new in ("a", "a"), ("b", "b"), (None, None), (None, "c"):
        torch.testing.assert_close(compute_log_probs(grown, new), compute_log_probs(model, old))


@pytest.mark.parametrize("cutoffs", [(), (8, 12)])
def test_index_text_counts_documents_and_biases_only_new_labels(cutoffs):
    corpus = read_frame(create_frame(40))
    config = ModelConfig(hidden_dim=8, cutoffs=cutoffs)
    model = LanguageModel(Vocabulary.build(corpus), config, ["tech", "other", "sports"])
    model.index_text(corpus)
    assert model.label_counts == (10, 0, 30)
    assert model.map_label_ids(corpus)[:8].tolist() == [3] * 6 + [1] * 2
    tech, sports = Scorer(model).classify(["端末の通信を見た。", "試合の選手を見た。"])
    assert tech["tech"] > 0.8 and sports["sports"] > 0.8

    bias = model.output.label_bias.clone()
    model.index_text(read_frame(create_frame(8, seed=1)))
    assert torch.equal(model.output.label_bias, bias)


def test_an_approximate_predictor_favors_the_words_of_its_label():
    corpus = read_frame(create_frame(40))
    model = LanguageModel(Vocabulary.build(corpus), ModelConfig(hidden_dim=8), corpus.labels)
    model.index_text(corpus)
    exact, ids = Predictor(model, "tech"), model.vocab.encode(KEYWORDS["tech"])
    unlabeled, labeled, guided = (
        predictor.log_probs(predictor.start())[0, ids].exp().sum()
        for predictor in (Predictor(model).approximate(), exact, exact.approximate())
    )
    assert 2 * unlabeled < labeled < guided / 2


def test_the_true_label_lowers_bits_per_char():
    options = {"hidden_dim": 16, "epochs": 2, "progress": False}
    model = newslm.train(create_frame(200), column="text", label_column="label", **options)
    frame = create_frame(40, seed=1)
    corpus, unlabeled = read_frame(frame), Corpus.read(frame, column="text")
    assert (
        evaluate_corpus(model, corpus).bits_per_char
        < evaluate_corpus(model, unlabeled).bits_per_char
        < evaluate_corpus(model, corpus, "tech").bits_per_char
    )
