import pytest

from newslm import Corpus, Vocabulary
from newslm.inference import Predictor
from tests import small_models
from tests.small_models import CONTEXTS, create_random_model, train_small_model

# These tests require a number, and a space that `vocab.join` does not restore.
NEWS = [
    text.replace("病院(東京)で感染者が", "病院(東京)で感染者が3人").replace("York", "York ")
    for text in small_models.NEWS
]


@pytest.fixture(scope="session")
def news():
    return NEWS


@pytest.fixture(scope="session")
def overfit_model():
    """A model that is overfit to `NEWS` and has no character fallback."""
    corpus = Corpus.from_texts(NEWS)
    return train_small_model(Vocabulary.build(corpus, min_count=1), corpus)


@pytest.fixture(scope="session", params=CONTEXTS)
def fallback_model(request):
    """An untrained MeCab model that uses character fallback for all but the most frequent words."""
    vocab = Vocabulary.build(Corpus.from_texts(NEWS), min_count=3)
    assert vocab.spells
    return create_random_model(vocab, context=request.param)


@pytest.fixture(params=CONTEXTS)
def pretokenized_model(request):
    """An untrained model of pre-tokenized text that includes brackets and terminators."""
    words = [*"「」()『。!あいうえおかきくけこ", ")。", "あい", "いうえ"]
    vocab = Vocabulary.build([words], min_count=1)
    return create_random_model(vocab, context=request.param, cutoffs=(9, 16))


@pytest.fixture
def scored_id_counts(monkeypatch):
    """A list that receives the number of ids of each `Predictor.prefill` or `score` call."""
    counts, prefill, score = [], Predictor.prefill, Predictor.score

    def record_prefill(self, state, ids):
        counts.append(sum(map(len, ids)))
        return prefill(self, state, ids)

    def record_score(self, sequences, state=None):
        counts.append(len(sequences.targets))
        return score(self, sequences, state)

    monkeypatch.setattr(Predictor, "prefill", record_prefill)
    monkeypatch.setattr(Predictor, "score", record_score)
    return counts
