"""The network computed from its equations, one step at a time."""

import torch
from torch.nn.functional import layer_norm

from newslm.data import BOS, PAD, UNK
from newslm.model import grow


def sample_ids(model, *shape):
    """Random ids from every cluster of the toy model, with many repetitions."""
    return torch.tensor([UNK, 4, 5, 6, 12, 30, len(model.vocab) - 1])[torch.randint(7, shape)]


def compute_reference_log_probs(model, inputs, label_ids=None):
    def normalize_features(x, module):
        if not model.config.layer_norm:
            return x
        return layer_norm(x, x.shape[-1:], module.weight, module.bias)

    inputs = inputs.masked_fill(inputs == BOS, model.start_id)
    x = embeddings = model.embedding[inputs]
    if label_ids is not None:
        x = embeddings = x + model.label_embedding[label_ids]
    for depth, layer in enumerate(model.layers):
        lstm, outputs = layer.lstm, []
        h = c = x.new_zeros(len(x), lstm.hidden_size)
        for step, ids in zip(normalize_features(x, layer.norm).unbind(1), inputs.T, strict=True):
            gates = step @ lstm.weight_ih_l0.T + h @ lstm.weight_hh_l0.T
            i, f, g, o = (gates + lstm.bias_ih_l0 + lstm.bias_hh_l0).chunk(4, dim=1)
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            h = o.sigmoid() * c.tanh()
            h, c = h * (ids != PAD)[:, None], c * (ids != PAD)[:, None]
            outputs.append(h)
        x = torch.stack(outputs, 1) + (x if depth and model.config.residual else 0)
    x, output = normalize_features(x, model.norm), model.output
    if model.config.tie_weights:
        x = model.projection(x)
    if model.config.shortcut:
        x = x + model.shortcut(layer_norm(embeddings, embeddings.shape[-1:]))
    if label_ids is not None:
        x = x + model.label_features[label_ids]

    head, *tails = (x @ output.weight.T + output.bias).tensor_split(model.config.cutoffs, dim=-1)
    head_size = head.shape[-1]
    logits = torch.cat([head, x @ output.cluster_weight.T + output.cluster_bias, *tails], -1)
    if label_ids is not None:
        logits = logits + output.label_bias[label_ids]
    head, *tails = logits.tensor_split([c + len(tails) for c in model.config.cutoffs], dim=-1)
    head = head.softmax(-1)
    tails = [tail.softmax(-1) * head[..., head_size + n, None] for n, tail in enumerate(tails)]
    probs = torch.cat([head[..., :head_size], *tails], -1)
    if model.copy_head:
        rows = zip(x, inputs.tolist(), probs, strict=True)
        probs = torch.stack([mix_copy_probs(model.copy_head, *row) for row in rows])
    return probs.log()


def mix_copy_probs(head, features, ids, probs):
    """One row's pointer sentinel mixture."""
    keys, mixtures, start = head.key(features), [], 0
    for step, projected in enumerate(head.query(features)):
        query, (sentinel, distance_weight, bigram_weight, trigram_weight) = (
            projected[:31],
            projected[32:],
        )
        if PAD in ids[max(0, step - 1) : step + 1]:
            start = step
        positions = range(max(start, step - head.window) + 1, step + 1)
        bigrams = torch.tensor([ids[j - 1] == ids[step] for j in positions])
        trigrams = [j > 1 and ids[j - 2 : j] == ids[step - 1 : step + 1] for j in positions]
        distances = step - torch.tensor(positions, dtype=features.dtype)
        scores = keys[positions, :31] @ query / 32**0.5 + keys[positions, 31]
        scores = scores - distance_weight * distances.log1p()
        scores = scores + bigram_weight * bigrams + trigram_weight * torch.tensor(trigrams)
        attention = torch.cat([sentinel[None], scores]).softmax(0)
        copied_ids = torch.tensor([ids[j] for j in positions], dtype=torch.long)
        mixtures.append((attention[0] * probs[step]).index_add(0, copied_ids, attention[1:]))
    return torch.stack(mixtures)


def add_random_labels(model):
    """A copy of `model` with the labels a and b, whose weights are far from zero."""
    labeled = grow(model, model.vocab, labels=["a", "b"]).eval()
    for table in labeled.label_embedding, labeled.label_features, labeled.output.label_bias:
        table.data.normal_(std=0.4)
    return labeled
