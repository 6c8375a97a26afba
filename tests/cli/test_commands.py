import errno
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import newslm
from newslm import Corpus, LanguageModel, Scorer
from newslm.cli.app import app
from newslm.cli.console import is_closed_pipe

FAST_TRAINING_FLAGS = "--epochs", 1, "--hidden-dim", 16, "--device", "cpu"


@pytest.mark.parametrize("source", ["news_file", "news_pickle"])
def test_train_then_generate(run_command, request, source, tmp_path):
    flags = "--out", "m", "--plot", "p.png", "--watch", "東京", "--cutoffs", 50, "--cutoffs", 90
    status, out, err = run_command(
        "train", request.getfixturevalue(source), *flags, *FAST_TRAINING_FLAGS
    )
    assert status == 0 and out.startswith("m: validation perplexity")
    assert "bits per character" in out and "bits per character" in err
    assert "epoch 1.0: 東京" in err and (tmp_path / "p.png").exists()
    assert LanguageModel.load("m").config.cutoffs == (50, 90)
    lines = run_command("generate", "m", "新型コロナウイルス", "緊急事態", "-n", 2)[1].splitlines()
    assert [line[:4] for line in lines] == ["新型コロ"] * 2 + ["緊急事態"] * 2


def test_generate_prints_json_and_applies_its_flags(run_command, news_model, news_file):
    flags = "--json", "--seed", 3, "--include", "東京", "--top-k", 20, "--avoid", news_file
    _, out, _ = run_command("generate", news_model, *flags)
    assert "東京" in json.loads(out)["text"]
    assert run_command("generate", news_model, *flags)[1] == out


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_score_prints_one_result_per_line_from_a_file_or_a_pipe(
    run_command, news_model, tmp_path, end
):
    lines = ["感染者が増えた。", "", "首相は\u3000述べた。"]
    expected = [s.log_prob for s in Scorer(LanguageModel.load(news_model)).score(lines)]
    (tmp_path / "in.txt").write_bytes((end.join(lines) + end).encode("cp932"))
    piped = run_command("score", news_model, "--json", stdin=end.join(lines).encode("utf-8-sig"))
    for _, out, _ in piped, run_command("score", news_model, "in.txt", "--json"):
        scores = list(map(json.loads, out.splitlines()))
        assert [score["text"] for score in scores] == lines
        assert [score["log_prob"] for score in scores] == pytest.approx(expected)
    assert run_command("score", news_model, "in.txt")[1].splitlines()[0].endswith(f"\t{lines[0]}")
    assert "--encoding" in run_command("score", news_model, stdin=lines[0].encode("cp932"))[0]


def test_evaluate_prints_what_the_function_returns(run_command, news_model, news_file):
    printed = json.loads(run_command("evaluate", news_model, news_file, "--json")[1])
    assert list(printed) == ["perplexity", "bits_per_char", "tokens", "unknown_rate"]
    assert printed["perplexity"] == newslm.evaluate(news_model, news_file).perplexity
    assert run_command("evaluate", news_model, news_file)[1].startswith("perplexity")


def test_tokenize_stats_and_plugins(run_command, tmp_path):
    (tmp_path / "a.csv").write_text("id,本文\n1,首相は述べた。東京だ。\n", "utf-8")
    assert run_command("tokenize", "a.csv")[1] == "首相 は 述べ た 。\n東京 だ 。\n"
    ipadic = "--tokenizer-options.dictionary", "ipadic"
    assert run_command("tokenize", "a.csv", "--out", "a.pickle", *ipadic)[0] == 0
    assert Corpus.read("a.pickle")[1] == ["東京", "だ", "。"]
    assert json.loads(run_command("stats", "a.csv", "--json")[1])["sentences"] == 2
    assert ["tokenizer", "mecab", "newslm"] in [
        row.split()[:3] for row in run_command("plugins")[1].splitlines()
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train absent.txt --out m", "no file or directory absent.txt"),
        ("train empty.txt --out m", "no text in empty.txt"),
        ("train short.txt --out m", "too small"),
        ("train NEWS --out m --dropout 2", "dropout must be"),
        ("train NEWS --out m --cutoffs 99999", "cutoffs"),
        ("train NEWS --out m --hidden-dim 1000000", "too large"),
        ("train NEWS --out m --device tpu", "is not available"),
        ("train NEWS --out no/m", "no directory"),
        ("train NEWS --out m --plot no/p.png", "no directory"),
        ("train NEWS --out m --plot p.doc", "expected one of .png"),
        ("train NEWS --out m --log-file no/log", "no directory"),
        ("train NEWS --out m --checkpoint-dir short.txt", "cannot write"),
        ("train short.txt --out short.txt", "would overwrite"),
        ("train *.txt --out short.txt", "would overwrite"),
        ("train NEWS --out short.txt", "not a model"),
        ("train short.txt --out m --log-file short.txt", "would overwrite"),
        ("tokenize short.txt --out ./short.txt", "would overwrite"),
        ("train NEWS --out m --epoch 3", "Did you mean --epochs?"),
        ("train NEWS --out m --column a --cutoffs 0", "each item of cutoffs must be"),
        ("train NEWS --out m --log-file m", "out would overwrite log_file"),
        ("train NEWS --out m --log-file short.txt", "not a log"),
        ("generate short.txt", "corrupt or not a newslm file"),
        ("evaluate absent NEWS", "no model file"),
    ],
)
def test_an_invalid_argument_exits_with_one_line_before_training(
    run_command, news_file, tmp_path, arguments, message
):
    (tmp_path / "empty.txt").touch()
    (tmp_path / "short.txt").write_text("首相は述べた。", "utf-8")
    status, out, err = run_command(*(news_file if w == "NEWS" else w for w in arguments.split()))
    assert message in status and "\n" not in status
    assert not out and "epoch" not in err
    assert sorted(os.listdir()) == ["empty.txt", "short.txt"]  # noqa: PTH208
    assert (tmp_path / "short.txt").read_text("utf-8") == "首相は述べた。"


@pytest.mark.parametrize("flag", ["--context=sentence", "--tokenizer mecab", "--no-fold-digits"])
def test_a_flag_at_its_default_still_conflicts_with_init_from(run_command, news_file, flag):
    other = {"context": "stream", "tokenizer": "char", "fold_digits": True}
    newslm.train(news_file, out="base", epochs=1, hidden_dim=8, progress=False, **other)
    status, *_ = run_command("train", news_file, "--out", "m", "--init-from", "base", *flag.split())
    assert "can't change" in status


def test_a_plot_without_its_extra_is_rejected(run_command, news_file, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "plot extra" in run_command("train", news_file, "--out", "m", "--plot", "p.png")[0]


@pytest.mark.parametrize(
    "arguments", ["--help", "train --help", "plugins", "tokenize {}", "stats {}"]
)
def test_commands_without_a_model_do_not_import_torch(python, news_file, arguments):
    code = "import sys, newslm.cli; newslm.cli.main(); assert 'torch' not in sys.modules"
    assert python("-c", code, *(word.format(news_file) for word in arguments.split()))


def test_japanese_is_preserved_under_an_ascii_locale(python, tmp_path):
    (tmp_path / "記事.csv").write_text("見出し,本文\n速報です。,東京だ。\n", "utf-8")
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    arguments = "tokenize", tmp_path / "記事.csv", "--column", "本文"
    assert python("-m", "newslm", *arguments, env=ascii_only) == "東京 だ 。\n"


def test_a_closed_pipe_exits_without_a_message(news_file):
    command = [sys.executable, "-m", "newslm", "tokenize", news_file]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize("platform", ["win32", "linux"])
def test_on_windows_a_closed_pipe_raises_einval(monkeypatch, platform):
    monkeypatch.setattr("sys.platform", platform)
    assert is_closed_pipe(OSError(errno.EINVAL, "Invalid argument")) == (platform == "win32")
    assert not is_closed_pipe(OSError(errno.EINVAL, "Invalid argument", "a?.txt"))


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("arguments", ["tokenize {}", "plugins"])
def test_output_to_a_full_disk_prints_one_error_line(news_file, arguments):
    command = [sys.executable, "-m", "newslm", *(w.format(news_file) for w in arguments.split())]
    with Path("/dev/full").open("wb") as full:
        process = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, encoding="utf-8")
    message = "newslm: cannot write the output: No space left on device\n"
    assert (process.returncode, process.stderr) == (1, message)


@pytest.mark.parametrize("is_tokenized", [False, True])
def test_tokenize_out_with_a_glob_does_not_overwrite_the_first_source(
    run_command, tmp_path, is_tokenized
):
    text = (
        "首相 は 述べ た 。\n東京 で 増え た 。\n"
        if is_tokenized
        else "首相は述べた。\n東京で増えた。\n"
    )
    for name in "a.txt", "b.txt":
        (tmp_path / name).write_text(text, "utf-8")
    options = ["--tokenizer", "whitespace"] if is_tokenized else []
    assert "would overwrite" in run_command("tokenize", *options, "--out", "a.txt", "b.txt")[0]
    assert (tmp_path / "a.txt").read_text("utf-8") == text


def test_tokenize_replaces_its_own_earlier_output(run_command, news_file, tmp_path):
    (tmp_path / "news.txt").write_bytes(news_file.read_bytes())
    assert [run_command("tokenize", "news.txt", "--out", "tokenized.txt")[0] for _ in range(2)] == [
        0,
        0,
    ]


def test_control_characters_are_escaped_in_all_output(run_command, news_model, news_file, tmp_path):
    text = "東京\x1b[2J\x9b\u202e"
    (tmp_path / "a.csv").write_text(f"{text},見出し\n{text}だ。,{text}だ。\n", "utf-8")
    for arguments in [
        ("stats", text),
        ("stats", "a.csv", "--column", "本文"),
        ("stats", "a.csv", f"--{text}"),
        ("generate", news_model, text),
        ("generate", news_model, text, "--json"),
        ("train", news_file, "--out", "m", "--watch", text, *FAST_TRAINING_FLAGS),
    ]:
        printed = "".join(map(str, run_command(*arguments)))
        assert "東京" in printed and not set(printed) & set("\x1b\x9b\u202e"), arguments


@pytest.mark.parametrize("arguments", ["train a --out m", "generate m", "demo m"])
def test_every_integer_flag_rejects_a_fraction(run_command, arguments):
    parameters = app[arguments.split()[0]].assemble_argument_collection()
    flags = [each.name for each in parameters if re.search(r"\bint\b", str(each.hint))]
    assert {"--epochs", "-n", "--port"} & {*flags}
    for flag in flags:
        status, *_ = run_command(*arguments.split(), flag, "1.5")
        assert status == f"newslm: {flag} must be an integer, not 1.5"


def test_an_integer_flag_accepts_exponent_notation():
    _, bound, *_ = app.parse_args(["train", "a", "--out", "m", "--max-size", "2.5e4"])
    assert bound.arguments["job"].max_size == 25_000
