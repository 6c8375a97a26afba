"""Small models, and slow reference implementations of generation's fast paths."""

import math
from collections import Counter

import numpy as np
import torch

from newslm import Corpus, Vocabulary
from newslm.data import EOS, UNK
from tests import small_models

UNCONSTRAINED = {
    "candidates": 1,
    "temperature": 1.0,
    "min_length": 0,
    "balance_brackets": False,
    "stop_at_period": False,
    "novel": False,
    "complete_word": False,
}


def build_random_model(words, seed=0, vocab=None, **config):
    vocab = vocab or Vocabulary.build([list(words)], min_count=1)
    return small_models.create_random_model(vocab, seed, **{"cutoffs": ()} | config)


def build_trained_model(corpus, steps=120, min_count=1, **config):
    corpus = Corpus.of(corpus)
    vocab = Vocabulary.build(corpus, min_count=min_count)
    model = small_models.train_small_model(vocab, corpus, steps, **config)
    model.index_text(corpus)
    return model


@torch.no_grad()
def build_unigram_model(probabilities):
    """Return a model that predicts the same probability for each word in every context."""
    model = build_random_model([word for word in probabilities if word != "</s>"], copy_window=0)
    model.output.weight.zero_()
    probs = torch.tensor([probabilities.get(word, 1e-9) for word in model.vocab.words])
    model.output.bias.copy_(probs.log())
    return model


@torch.no_grad()
def compute_all_log_probs(model, ids):
    """Return the distribution before each of `ids` and after the last, from one forward pass."""
    return model(torch.tensor([[model.start_id, *ids]]))[0][0].double().numpy()


def compute_sample_log_prob(model, sample):
    """Return the log-probability of a one-sentence sample's canonical token ids."""
    ids = [*model.vocab.encode(sample.tokens), EOS]
    log_probs = compute_all_log_probs(model, ids)[range(len(ids)), ids]
    return log_probs.sum() + sum(map(model.vocab.compute_unknown_log_prob, sample.tokens))


def compute_next_distribution(
    model, morphemes, temperature=1.0, top_k=None, top_p=1.0, min_p=0.0, penalty=1.0, banned=()
):
    """Return the expected distribution of the next token, by sorting the whole vocabulary."""
    ids = model.vocab.encode(morphemes)
    log_probs = compute_all_log_probs(model, ids)[-1]
    log_probs[list(set(ids))] *= penalty
    log_probs[[*range(EOS), UNK, *model.vocab.encode(banned)]] = -math.inf
    weights = np.exp((log_probs - log_probs.max()) / temperature)
    weights /= weights.sum()
    order = np.argsort(-weights)
    ranked = weights[order]
    dropped = (ranked.cumsum() - ranked > top_p) | (ranked < min_p * ranked[0])
    dropped[top_k or len(dropped) :] = True
    weights[order[dropped]] = 0
    return weights / weights.sum()


def assert_frequencies(outcomes, expected):
    """Assert that no outcome is impossible, and that the frequencies pass a chi-squared test."""
    seen, total = Counter(outcomes), len(outcomes)
    assert not [outcome for outcome in seen if not expected.get(outcome)]
    common = {outcome: p * total for outcome, p in expected.items() if p * total >= 5}
    cells = [(seen[outcome], count) for outcome, count in common.items()]
    cells.append((total - sum(count for count, _ in cells), total - sum(common.values())))
    chi_squared = sum((count - mean) ** 2 / max(mean, 1) for count, mean in cells)
    assert chi_squared < len(cells) + 5 * math.sqrt(2 * len(cells))
