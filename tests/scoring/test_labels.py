"""Every method of `Scorer` conditions on a label, and `classify` applies Bayes' rule."""

import math

import pytest
import torch

from newslm import NewslmError, Scorer
from newslm.data import EOS
from tests.scoring.labeled_model import LABEL_COUNTS, create_labeled_model, read_labeled_corpus

LABELS = [None, *LABEL_COUNTS]
TEXT = "政府はマスクを配った。"


@pytest.fixture(scope="module")
def scorer():
    return Scorer(create_labeled_model())


def compute_reference_log_prob(model, text, label):
    ids = [*model.vocab.encode(model.vocab.tokenize(text)), EOS]
    inputs = torch.tensor([[model.start_id, *ids[:-1]]])
    log_probs, _ = model(inputs, label_ids=torch.full_like(inputs, model.get_label_id(label)))
    return log_probs[0, range(len(ids)), ids].sum().item()


def test_each_label_gives_a_different_score(scorer):
    assert len({round(scorer.score(TEXT, label=label)[0].log_prob, 2) for label in LABELS}) == 3


@pytest.mark.parametrize("label", LABELS)
def test_every_method_matches_a_forward_pass_with_the_label(scorer, label):
    expected = pytest.approx(compute_reference_log_prob(scorer.model, TEXT, label), abs=1e-3)
    assert scorer.score(TEXT, label=label)[0].log_prob == expected
    assert scorer.rank([TEXT], label=label)[0].log_prob == expected
    assert next(scorer.stream(TEXT, label=label)).log_prob == expected

    (context,) = scorer.score(TEXT[:3], end=False, label=label)
    assert scorer.score(TEXT[3:], context=TEXT[:3], label=label)[0].log_prob + context.log_prob == (
        expected
    )
    evaluation = scorer.evaluate([scorer.model.vocab.tokenize(TEXT)], label=label)
    assert -math.log(evaluation.perplexity) * evaluation.tokens == expected
    for filled in scorer.fill("政府は＿を配った。", k=2, label=label):
        rescored = scorer.score(filled.text, label=label)[0]
        assert filled.log_prob == pytest.approx(rescored.log_prob, abs=1e-3)


def test_states_with_different_labels_advance_in_one_call(scorer):
    labels = [*LABELS, *reversed(LABELS)]
    states = [scorer.start(label=label) for label in labels]
    for piece in TEXT[:4], TEXT[4:]:
        states = scorer.advance(states, [piece] * len(states))
    expected = [scorer.score(TEXT, label=label)[0].log_prob for label in labels]
    assert [state.label for state in states] == labels
    assert scorer.finish(states) == pytest.approx(expected, abs=1e-3)


def test_evaluate_defaults_to_the_labels_of_the_corpus(scorer):
    corpus = read_labeled_corpus()
    results = [scorer.evaluate(corpus, label=label).perplexity for label in LABELS]
    assert len({*results, scorer.evaluate(list(corpus)).perplexity}) == 4


def test_classify_returns_the_posterior_with_document_count_priors(scorer):
    texts = [TEXT, "", ["知事", "は"]]
    for text, posterior in zip(texts, scorer.classify(iter(texts)), strict=True):
        joint = {
            label: count * math.exp(scorer.score([text], label=label)[0].log_prob)
            for label, count in LABEL_COUNTS.items()
        }
        expected = {label: value / sum(joint.values()) for label, value in joint.items()}
        assert posterior == pytest.approx(expected, abs=1e-4)
    assert scorer.classify([]) == []


def test_classify_does_not_underflow_on_a_long_text(scorer):
    (posterior,) = scorer.classify(TEXT * 100)
    assert sum(posterior.values()) == pytest.approx(1)


def test_classify_rejects_a_model_without_labels(overfit_model):
    with pytest.raises(NewslmError, match="label_column"):
        Scorer(overfit_model).classify([TEXT])


@pytest.mark.parametrize("method", ["score", "rank", "stream", "start", "fill"])
def test_an_unknown_label_raises_an_error_that_lists_the_labels(scorer, method):
    with pytest.raises(NewslmError, match=r"health.*politics"):
        getattr(scorer, method)("政府は＿。", label="sports")
