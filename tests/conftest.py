import random
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import newslm
from newslm import Corpus, LanguageModel, ModelConfig, SequenceDataset, Vocabulary

SAMPLE = Path(__file__).parents[1] / "examples" / "corona-news"

# Tiny models gain nothing from threads, and tests run processes side by side.
torch.set_num_threads(1)


@pytest.fixture(scope="session", autouse=True)
def one_thread_in_child_processes():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "1")
        yield


@pytest.fixture(autouse=True)
def no_notebook_kernel(monkeypatch):
    """The notebook test imports ipykernel, by which progress bars detect a notebook."""
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)


@pytest.fixture(scope="session")
def toy_sentences():
    """Sentences of 1 to 12 words in which each word hints at the next."""
    rng = random.Random(0)

    def sentence():
        numbers = [rng.randrange(40)]
        while len(numbers) < 12 and rng.random() < 0.85:
            numbers.append((numbers[-1] + rng.choice([1, 1, 2, 7])) % 40)
        return [f"語{number}" for number in numbers]

    return [sentence() for _ in range(360)]


@pytest.fixture(scope="session")
def toy_data(toy_sentences):
    """Training and validation datasets of the toy sentences."""
    vocab = Vocabulary.build(toy_sentences[:300], min_count=1)
    return SequenceDataset(toy_sentences[:300], vocab), SequenceDataset(toy_sentences[300:], vocab)


@pytest.fixture(scope="session")
def toy_model(toy_data):
    """Makes a small untrained model for the toy data, the same each time."""

    def make(**options):
        torch.manual_seed(0)
        small = {"hidden_dim": 16, "num_layers": 2, "cutoffs": (10, 25)}
        small |= {"dropout": 0.1}
        return LanguageModel(toy_data[0].vocab, ModelConfig(**small | options))

    return make


@pytest.fixture(scope="session")
def news_file(tmp_path_factory):
    """Sixty articles of the sample, as one text file."""
    lines = [line for path in sorted(SAMPLE.iterdir()) for line in path.read_text("utf-8").split()]
    path = tmp_path_factory.mktemp("news") / "news.txt"
    path.write_text("\n".join(lines[:: len(lines) // 60]) + "\n", "utf-8")
    return path


@pytest.fixture(scope="session")
def news_model(news_file):
    """The file of a model trained briefly on `news_file`."""
    path = news_file.with_name("model.safetensors")
    newslm.train(news_file, epochs=4, hidden_dim=32, progress=False, device="cpu").save(path)
    return path


@pytest.fixture(scope="session")
def news_pickle(news_file):
    path = news_file.with_name("corona_wakati.pickle")
    Corpus.read(news_file).save(path)
    return path


@pytest.fixture(scope="session")
def python():
    """Runs a new Python process, which must succeed, and returns what it printed."""

    def run(*arguments, **options):
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(
            command, capture_output=True, encoding="utf-8", timeout=150, **options
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


PLAIN = {"tie_weights": False, "cutoffs": (), "layer_norm": False, "residual": False}
SHAPES = [
    {},
    {"context": "stream", "copy_window": 0},
    {"context": "document"},
    {"context": "document", "copy_window": 5, "embedding_dim": 8},
    {"num_layers": 1, "copy_window": 1},
    PLAIN | {"context": "stream", "copy_window": 70},
]


@pytest.fixture(params=SHAPES, ids=str)
def model(request, toy_model):
    """A small model of each kind, far from the start, where every word is about as likely."""
    model = toy_model(**request.param).eval()
    for parameter in model.parameters():
        parameter.data.normal_(std=0.4)
    return model
