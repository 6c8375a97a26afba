import pytest
import torch

from newslm import Corpus, Vocabulary
from tests.generation.reference import build_random_model, build_trained_model
from tests.small_models import NEWS


@pytest.fixture(scope="session")
def news_corpus():
    return Corpus.from_texts(NEWS)


@pytest.fixture(scope="session")
def overfit_model(news_corpus):
    """A model that has memorized its twelve training sentences."""
    return build_trained_model(news_corpus, cutoffs=(12, 30))


@pytest.fixture(params=["sentence", "document"])
def untrained_model(request):
    """A model with random weights, whose words include brackets and terminators."""
    words = [*"「」()", ")。", *"『。!あいうえおかきくけこ", "あい", "いうえ"]
    return build_random_model(words, context=request.param, cutoffs=(9, 16))


@pytest.fixture
def fallback_model():
    """A model with random weights and character fallback for every longer word except あい."""
    vocab = Vocabulary.build([["あい", "あい", "いう", "え", "「", "」", "。"]], min_count=2)
    return build_random_model([], vocab=vocab, context="document")


@pytest.fixture
def set_thread_count():
    """`torch.set_num_threads`, undone after the test."""
    previous_count = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(previous_count)
