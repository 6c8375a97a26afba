"""Every character counts, and the state is carried only as far as `context` specifies."""

import math
import random

import pytest
import torch

import newslm
from newslm import Corpus, LanguageModel, ModelConfig, Vocabulary
from newslm.data import EOS
from newslm.inference import evaluate_corpus


@pytest.mark.parametrize("context", ["sentence", "document", "stream"])
def test_the_metrics_match_the_forward_pass(context):
    torch.manual_seed(0)
    known = Corpus.from_texts(["首相は大谷と会った。"] * 5 + ["翔平は来た。"])
    vocab = Vocabulary.build(known)
    model = LanguageModel(vocab, ModelConfig(context=context, hidden_dim=8)).eval()
    corpus = Corpus.from_texts(["翔平は来た。翔平と会った。", "猫は大谷と会った。"])
    a, b, c = ([*vocab.encode(sentence), EOS] for sentence in corpus)
    log_prob = 0
    for ids in {"sentence": [a, b, c], "document": [a + b, c], "stream": [a + b + c]}[context]:
        log_probs = model(torch.tensor([[model.start_id, *ids[:-1]]]))[0][0]
        log_prob += log_probs[range(len(ids)), ids].sum().item()
    tokens = len(corpus.codes) + 3
    assert tokens < len(a + b + c)
    assert vars(evaluate_corpus(model, corpus)) == pytest.approx(
        {
            "perplexity": math.exp(-log_prob / tokens),
            "bits_per_char": (math.log(0x110000) - log_prob) / math.log(2) / 22,
            "tokens": tokens,
            "unknown_rate": 1 / len(corpus.codes),
        },
        rel=1e-5,
    )


def test_random_characters_cost_at_least_their_entropy():
    rng, alphabet = random.Random(0), "アイウエオカキクケコサシスセソタ"

    def create_corpus(count):
        return Corpus.from_texts(
            "\n".join("".join(rng.choices(alphabet, k=30)) for _ in range(5)) for _ in range(count)
        )

    model = newslm.train(create_corpus(100), hidden_dim=24, epochs=4, progress=False)
    assert model.config.copy_window and model.vocab.spells
    assert 4 <= evaluate_corpus(model, create_corpus(40)).bits_per_char < 4.7


def test_a_repeated_name_has_lower_surprisal():
    rng = random.Random(0)

    def create_article():
        name = "".join(rng.choices("アイウエオカキクケコサシスセソタ", k=5))
        return f"{name}が来た。{name}が話した。"

    texts = [create_article() for _ in range(300)]
    model = newslm.train(Corpus.from_texts(texts), hidden_dim=24, epochs=4, progress=False)
    [score] = newslm.Scorer(model).score(["カタソオアが来た。カタソオアが話した。"])
    first, second = (sum(t.surprisal for t in score.tokens if a <= t.start < a + 5) for a in (0, 9))
    assert second < first / 3
