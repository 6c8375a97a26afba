"""The textbook recipe that docs/performance.md describes. It uses nothing from newslm."""

import math
import statistics
import time
from itertools import islice

import torch
from torch import nn
from torch.nn.functional import cross_entropy

TIMED_STEPS = 80


def read_split(directory):
    """Return the training and validation sentences as ids, and the vocabulary size."""
    ids = {"<pad>": 0, "<eos>": 1}

    def read_ids(name):
        lines = (directory / name).read_text(encoding="utf-8").splitlines()
        return [[ids.setdefault(w, len(ids)) for w in (*line.split(), "<eos>")] for line in lines]

    return read_ids("train.txt"), read_ids("valid.txt"), len(ids)


class TextbookLSTM(nn.Module):
    def __init__(self, vocab_size):
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, 200)
        self.lstm = nn.LSTM(200, 200, num_layers=2, dropout=0.2)
        self.dropout = nn.Dropout(0.2)
        self.output = nn.Linear(200, vocab_size)
        self.output.weight = self.embedding.weight
        nn.init.uniform_(self.embedding.weight, -0.1, 0.1)
        nn.init.zeros_(self.output.bias)

    def forward(self, inputs, state):
        x, state = self.lstm(self.dropout(self.embedding(inputs)), state)
        return self.output(self.dropout(x)), state


class TextbookRecipe:
    """The textbook recipe: one stream in batches of 20 by 35, and SGD with learning rate 20."""

    def __init__(self, directory, device="cpu"):
        train, valid, vocab_size = read_split(directory)
        self.train, self.valid = (
            _split_into_columns(train, 20).to(device),
            _split_into_columns(valid, 10).to(device),
        )
        torch.manual_seed(0)
        self.model = TextbookLSTM(vocab_size).to(device)
        self.learning_rate = 20.0

    def estimate_epoch_seconds(self):
        """Return the median step time multiplied by the number of steps in an epoch."""
        seconds = list(islice(self._iterate_step_seconds(), TIMED_STEPS))
        return statistics.median(seconds) * len(self.train) / 35

    def iterate_epochs(self, epochs):
        """Yield the seconds spent training and the validation perplexity, after each epoch."""
        best, seconds = math.inf, 0
        for _ in range(epochs):
            seconds += sum(self._iterate_step_seconds())
            self.model.eval()
            with torch.no_grad():
                total = sum(loss.item() * count for loss, count in self._iterate_losses(self.valid))
            perplexity = math.exp(total / self.valid[1:].numel())
            if perplexity >= best:
                self.learning_rate /= 4
            best = min(best, perplexity)
            yield seconds, perplexity

    def _iterate_step_seconds(self):
        self.model.train()
        start = time.perf_counter()
        for loss, _ in self._iterate_losses(self.train):
            self.model.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(self.model.parameters(), 0.25)
            with torch.no_grad():
                for parameter in self.model.parameters():
                    parameter.sub_(parameter.grad, alpha=self.learning_rate)
            loss.item()
            yield time.perf_counter() - start
            start = time.perf_counter()

    def _iterate_losses(self, columns):
        state = None
        for inputs, targets in zip(columns[:-1].split(35), columns[1:].split(35), strict=True):
            logits, state = self.model(inputs, state)
            state = tuple(part.detach() for part in state)
            yield cross_entropy(logits.flatten(0, 1), targets.flatten()), targets.numel()


def _split_into_columns(sentences, count):
    stream = torch.tensor([token for sentence in sentences for token in sentence])
    return stream[: len(stream) // count * count].view(count, -1).T.contiguous()
