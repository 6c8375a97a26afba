"""Train a language model on coronavirus news, then generate sentences.

    python examples/corona.py [SOURCE]

SOURCE is any corpus that newslm reads, a wakati pickle included. Without one, this uses the
model-written, fictional articles beside it.
"""

import argparse
import sys
from pathlib import Path

import torch

from newslm import (
    Corpus,
    LanguageModel,
    NewslmError,
    Sampler,
    SequenceDataset,
    Trainer,
    Vocabulary,
)
from newslm.training import check_plottable

SAMPLE = Path(__file__).parent / "corona-news"
PROMPTS = [
    "首相",
    "都知事",
    "コロナ",
    "新型コロナウイルス",
    "新型",
    "日本",
    "東京",
    "感染者",
    "緊急事態",
]


def main(source: Path) -> None:
    check_plottable("curves.png")  # fail before training if matplotlib is missing
    torch.manual_seed(0)

    # Tokenize the text into sentences of morphemes, and hold out articles for validation.
    corpus = Corpus.read(source)
    train, valid = (corpus if corpus.ready else corpus.deduplicated()).split(0.05)

    # 1. A Vocabulary gives ids to the frequent words, and encodes the others as characters.
    vocab = Vocabulary.build(train)
    print(f"{len(train):,} training sentences, {len(vocab):,} ids")

    # 2. A SequenceDataset pairs each sentence (inputs) with itself shifted by one id (targets).
    dataset = SequenceDataset(train, vocab)
    inputs, targets = dataset[0]
    print("inputs: ", *(vocab.words[id_] for id_ in inputs[:8]))
    print("targets:", *(vocab.words[id_] for id_ in targets[:8]))

    # 3. The LanguageModel sizes itself for the corpus, unless it is given a ModelConfig.
    model = LanguageModel(vocab)

    # 4. The Trainer selects the device and the number of epochs, and keeps the best weights.
    history = Trainer(model).fit(dataset, SequenceDataset(valid, vocab))
    print(f"held-out perplexity: {history.best_perplexity:.2f}")
    model.save("corona.safetensors")
    history.plot("curves.png")

    # 5. The file holds the vocabulary and the tokenizer's settings, so a Sampler needs no more.
    sampler = Sampler(LanguageModel.load("corona.safetensors"))
    for prompt in PROMPTS:
        print(f"\n{prompt}")
        for sample in sampler.generate(prompt, n=3, seed=0):
            print(f"  {sample.text}")


if __name__ == "__main__":
    sys.stdout.reconfigure(encoding="utf-8")  # a pipe on Windows may have no Japanese otherwise
    parser = argparse.ArgumentParser(description="Train on coronavirus news, then generate.")
    parser.add_argument("source", nargs="?", type=Path, default=SAMPLE, help="a corpus of your own")
    try:
        main(parser.parse_args().source)
    except NewslmError as error:
        sys.exit(str(error))
