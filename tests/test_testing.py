import pickle
from itertools import count

import pytest

from newslm import hookimpl
from newslm.plugins import register, registry
from newslm.testing import check_backend, check_tokenizer

SAMPLES = {
    "text": "首相は会見した。".encode(),
    "table": "id,本文\n1,首相は会見した。\n".encode(),
    "json": '[{"本文": "首相は会見した。"}]'.encode(),
    "html": "<html><body><p>首相は会見した。</p></body></html>".encode(),
    "feed": "<rss><channel><item><description>首相</description></item></channel></rss>".encode(),
    "markdown": "首相は**会見**した。".encode(),
    "subtitles": "1\n00:00:01,000 --> 00:00:02,000\n首相は会見した。".encode(),
    "chat": "09:01\t甲田\t首相は会見した。".encode(),
    "pickle": pickle.dumps([["首相", "は", "会見", "し", "た", "。"]]),
}


@pytest.fixture
def register_faulty_plugin(monkeypatch):
    """Return a function that registers, as both a tokenizer and a backend, a class of `methods`."""
    monkeypatch.setattr(registry, "_registered", {})

    def register_faulty_plugin(**methods):
        factory = type("Faulty", (), {name: staticmethod(m) for name, m in methods.items()})

        class Plugin:
            newslm_tokenizers = hookimpl(lambda self: {"faulty": factory})
            newslm_backends = hookimpl(lambda self: {"faulty": factory})

        register(Plugin())
        return "faulty"

    return register_faulty_plugin


@pytest.mark.parametrize(
    ("name", "options"),
    [("mecab", {}), ("mecab", {"dictionary": "ipadic"}), ("char", {}), ("whitespace", {})],
)
def test_builtin_tokenizers_satisfy_the_contract(name, options):
    check_tokenizer(name, **options)


@pytest.mark.parametrize("name", SAMPLES)
def test_builtin_backends_satisfy_the_contract(tmp_path, name):
    (tmp_path / "sample").write_bytes(SAMPLES[name])
    assert len(check_backend(name, tmp_path / "sample")) == 1


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"tokenize": lambda text: text.split(" ")}, "none empty"),
        ({"tokenize": lambda text: list(text[:100])}, "keep every character"),
        ({"tokenize": list, "join": "/".join}, "join must undo"),
    ],
)
def test_a_faulty_tokenizer_fails_the_check(register_faulty_plugin, methods, message):
    with pytest.raises(AssertionError, match=message):
        check_tokenizer(register_faulty_plugin(**methods))


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (lambda source: "text", "not return one string"),
        (lambda source: [["首相", "は"]], "list of morpheme lists"),
        (lambda source: [], "no text"),
        (lambda source, calls=count(): [str(next(calls))], "same documents"),  # noqa: B008
        (lambda source: ["text"], "does not exist"),
    ],
)
def test_a_faulty_backend_fails_the_check(register_faulty_plugin, read, message):
    with pytest.raises(AssertionError, match=message):
        check_backend(register_faulty_plugin(read=read), "sample")
