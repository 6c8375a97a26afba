"""A small model with labels, for the scoring, command-line and demo tests."""

import pandas as pd
import torch

from newslm import Corpus, LanguageModel, ModelConfig, Vocabulary
from tests.small_models import NEWS

LABEL_COUNTS = {"health": 3, "politics": 9}


def read_labeled_corpus():
    labels = [label for label, count in LABEL_COUNTS.items() for _ in range(count)]
    frame = pd.DataFrame({"text": NEWS, "section": labels})
    return Corpus.read(frame, column="text", label_column="section")


def create_labeled_model():
    """Return a model with random weights, so that the label changes every probability."""
    corpus = read_labeled_corpus()
    torch.manual_seed(0)
    config = ModelConfig(hidden_dim=8, embedding_dim=8, num_layers=1, context="document")
    model = LanguageModel(Vocabulary.build(corpus), config, labels=corpus.labels)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.normal_(std=0.3)
    model.index_text(corpus)
    return model.eval()
