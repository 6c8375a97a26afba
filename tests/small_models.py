"""Small models, and reference implementations that use only the model's forward pass."""

import torch

from newslm import LanguageModel, ModelConfig
from newslm.data import EOS

CONTEXTS = ["sentence", "document", "stream"]
NEWS = [
    "首相は緊急事態を宣言した。",
    "首相は「外出を控えてほしい。協力を求める。」と述べた。",
    "知事は「マスクを着けてほしい」と述べた。",
    "知事は会見で休業を求めた。",
    "東京で新型コロナウイルスの感染者が増えた。",
    "大阪で新型コロナウイルスの感染者が減った。",
    "政府は緊急事態を解除した。",
    "政府はマスクを配った。",
    "病院(東京)で感染者が増えた。",
    "New Yorkで感染者が増えた。",
    "この事は会見で発表しました。",
    "新しい対策を発表しました。",
]


def create_random_model(vocab, seed=0, labels=(), **config):
    """An untrained model with weights large enough to make every word depend on its context."""
    torch.manual_seed(seed)
    shape = {"hidden_dim": 8, "embedding_dim": 8, "num_layers": 2, "dropout": 0.3}
    model = LanguageModel(vocab, ModelConfig(**shape | config), labels)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.normal_(std=0.55)
    return model.eval()


def train_small_model(vocab, sentences, steps=120, **config):
    """A model that is overfit to a few sentences."""
    torch.manual_seed(0)
    shape = {"hidden_dim": 32, "embedding_dim": 32, "num_layers": 1, "dropout": 0.0}
    model = LanguageModel(vocab, ModelConfig(**shape | config))
    rows = [torch.tensor([model.start_id, *vocab.encode(words), EOS]) for words in sentences]
    batch = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(steps):
        optimizer.zero_grad()
        model.loss(batch[:, :-1], batch[:, 1:])[0].backward()
        optimizer.step()
    return model.eval()


@torch.no_grad()
def compute_token_log_probs(model, ids):
    """The log-probability of each of `ids`, from one forward pass."""
    log_probs, _ = model(torch.tensor([[model.start_id, *ids]]))
    return log_probs[0, torch.arange(len(ids)), ids].double().numpy()


def compute_sentence_log_prob(model, morphemes):
    return compute_token_log_probs(model, [*model.vocab.encode(morphemes), EOS]).sum()


def compile_with_counter(model):
    """Return a `torch.compile` wrapper, and a list that grows whenever compiled code runs."""
    calls = []

    def compile_graph(graph, example_inputs):
        def run_graph(*inputs):
            calls.append(graph)
            return graph(*inputs)

        return run_graph

    torch.compiler.reset()  # earlier tests may have reached the recompilation limit
    return torch.compile(model, backend=compile_graph), calls
