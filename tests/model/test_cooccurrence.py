import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from newslm import LanguageModel, ModelConfig, SequenceDataset, TrainConfig, Trainer, Vocabulary
from newslm.model.cooccurrence import initialize_from_cooccurrences

SENTENCES = [[subject, "が", verb] for subject in "犬猫鳥" for verb in ("走る", "寝る")] * 9


def test_ids_with_the_same_neighbors_get_similar_rows():
    # The ids cycle through four classes of ten.
    ids = np.arange(8000) % 4 * 10 + np.random.default_rng(0).integers(10, size=8000)
    embedding = torch.zeros(40, 16)
    initialize_from_cooccurrences(embedding, ids.astype(np.int32), seed=0)
    cosines = normalize(embedding) @ normalize(embedding).T
    classes = torch.arange(40) // 10
    is_same_class = classes[:, None] == classes
    assert cosines[is_same_class].min() > 0.7 > cosines[~is_same_class].max()


@pytest.mark.parametrize("shape", [(5, 1), (5, 64), (30_000, 4)])
@pytest.mark.parametrize("ids", [[2], [2, 2, 2], [4, 2, 4, 3, 2]])
def test_any_size_gives_finite_values(shape, ids):
    embedding = torch.randn(shape, dtype=torch.float64)
    initialize_from_cooccurrences(embedding, np.array(ids, np.int32), seed=0)
    assert embedding.isfinite().all()


@pytest.mark.parametrize(
    ("init", "modify", "is_replaced"),
    [
        ("unigram", lambda model: None, True),
        ("xavier", lambda model: None, False),
        ("unigram", lambda model: model.embedding.data[-1, 0].fill_(1), False),
        ("unigram", lambda model: model.embedding.requires_grad_(False), False),
        ("unigram", lambda model: setattr(model, "trained", True), False),
    ],
)
def test_the_trainer_replaces_only_a_random_embedding(init, modify, is_replaced):
    vocab = Vocabulary.build(SENTENCES)
    model = LanguageModel(vocab, ModelConfig(hidden_dim=8, init=init))
    modify(model)
    before = model.embedding.detach().clone()
    config = TrainConfig(epochs=1, learning_rate=1e-9, progress=False)
    Trainer(model, config).fit(SequenceDataset(SENTENCES, vocab))
    assert torch.allclose(model.embedding, before, atol=1e-5) != is_replaced
