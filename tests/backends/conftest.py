import pytest

from newslm import Corpus


@pytest.fixture
def read_sentences(tmp_path):
    """Return a function that writes `content` to a file, and reads it as joined sentences."""

    def read_sentences(name, content, **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return ["".join(sentence) for sentence in Corpus.read(tmp_path / name, **options)]

    return read_sentences
