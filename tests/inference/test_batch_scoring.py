import random

import torch

from newslm.inference import Predictor, Sequences


def test_small_calls_share_few_lstm_shapes(toy_model, monkeypatch):
    """oneDNN caches a kernel for each shape, which would make a long stream grow."""
    shapes, run_lstm = set(), torch.lstm

    def record_shape(inputs, *arguments):
        shapes.add(inputs.shape)
        return run_lstm(inputs, *arguments)

    monkeypatch.setattr("torch.lstm", record_shape)
    predictor = Predictor(toy_model(context="document", num_layers=1))
    for length in range(8, 130):
        predictor.score(Sequences.from_lists([[5] * length]))
    assert 0 < len(shapes) <= 17

    shapes.clear()
    lengths = random.Random(0).choices(range(1, 80), k=100)
    predictor.score(Sequences.from_lists([[5] * length for length in lengths]))
    assert not shapes
