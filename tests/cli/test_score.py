"""`newslm score` prints a result for every record of any source, and does not wait for EOF."""

import json
import logging
import os
import signal
import subprocess
import sys
from functools import partial
from itertools import count
from types import SimpleNamespace

import pytest

from newslm import LanguageModel, NewslmError, Scorer
from newslm.cli.app import app
from newslm.cli.pipes import batch_records, can_block
from newslm.data import TextRecord
from tests.scoring.labeled_model import create_labeled_model


@pytest.fixture
def score_file(news_model, tmp_path, capsys):
    """A function that writes a file, runs `newslm score` on it and returns the output lines."""

    def run_score(name, content, *flags):
        (tmp_path / name).write_text(content, "utf-8")
        sys.stdout.reconfigure(errors="backslashreplace")  # as the command does
        app(["score", str(news_model), str(tmp_path / name), *flags])
        return capsys.readouterr().out.splitlines()

    return run_score


def format_json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def test_each_record_keeps_its_fields_and_its_position(score_file, news_model):
    records = [
        {"id": 1, "body": "感染者が増えた。\n首相は述べた。", "tags": ["a", {"b": 1.5}]},
        {"id": 2},
        {"id": 3, "body": "東京"},
    ]
    printed = list(
        map(
            json.loads,
            score_file("a.jsonl", format_json_lines(records), "--column", "body", "--json"),
        )
    )
    assert all(row.items() >= record.items() for row, record in zip(printed, records, strict=True))
    first, last = Scorer(LanguageModel.load(news_model)).score([records[0]["body"], "東京"])
    assert [row["log_prob"] for row in printed] == pytest.approx(
        [first.log_prob, None, last.log_prob]
    )
    assert printed[2]["tokens"][0]["text"] == "東京"


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (["首相", "は", "述べ", "た"], "首相は述べた"),
        (["首相は述べた。", "感染者が増えた。"], "首相は述べた。\n感染者が増えた。"),
        ([["首相", "は"], ["東京", "で"]], "首相は\n東京で"),
    ],
)
def test_a_field_may_hold_morphemes_or_paragraphs(score_file, value, text):
    line, _ = score_file(
        "a.jsonl", format_json_lines([{"t": value}] * 2), "--column", "t", "--json"
    )
    assert json.loads(line)["text"] == text


def test_a_lone_surrogate_leaves_only_its_own_record_unscored(score_file):
    rows = map(
        json.loads,
        score_file("a.jsonl", format_json_lines([{"t": "あ\ud83d"}, {"t": "あ"}]), "--json"),
    )
    assert [(row["t"], row["log_prob"] is None) for row in rows] == [
        ("あ\ud83d", True),
        ("あ", False),
    ]


def test_a_field_with_the_name_of_a_metric_is_not_overwritten(score_file, caplog):
    record = {"text": "東京", "perplexity": 7}
    with caplog.at_level(logging.WARNING):
        (line,) = score_file("a.jsonl", format_json_lines([record]), "--json", "--no-tokens")
    row = json.loads(line)
    assert row["perplexity"] == 7 != row["score_perplexity"]
    assert not {"score_text", "tokens"} & row.keys()
    assert "score_perplexity" in caplog.text


def test_a_tab_or_an_escape_character_is_escaped(score_file):
    (line,) = score_file("a.csv", 'id,本文\n1,"東京\t\x1b[2J大阪\n京都"\n', "--column", "本文")
    assert line.split("\t")[3:] == [r"東京\t\x1b[2J大阪\n京都"]


@pytest.mark.parametrize("blocking", [False, True])
def test_infinite_input_is_batched_with_bounded_buffering(blocking):
    numbers = count()
    batches = batch_records((TextRecord({"n": n}, "あ" * 1000) for n in numbers), blocking=blocking)
    sizes = [len(next(batches)) for _ in range(20)]
    assert 10 < max(sizes) <= 100
    assert next(numbers) < sum(sizes) + 100


@pytest.mark.parametrize("blocking", [False, True])
def test_the_records_before_a_corrupt_one_are_yielded(blocking):
    def generate_records():
        yield TextRecord({}, "あ")
        raise NewslmError("corrupt")

    batches = batch_records(generate_records(), blocking=blocking)
    assert next(batches) == [TextRecord({}, "あ")]
    with pytest.raises(NewslmError, match="corrupt"):
        list(batches)


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_a_pipe_is_scored_before_eof_and_sigint_exits(news_model):
    command = [sys.executable, "-m", "newslm", "score", news_model, "--column", "t", "--json"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    # A background job inherits an ignored SIGINT from its shell.
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, encoding="utf-8", preexec_fn=restore_sigint, **pipes) as process:
        for text in "東京", "大阪":
            print(json.dumps({"t": text}), file=process.stdin, flush=True)
            assert json.loads(process.stdout.readline())["text"] == text
        process.send_signal(signal.SIGINT)
        assert (process.wait(30), process.stderr.read()) == (130, "")


def test_a_pipe_is_detected_even_if_it_reports_that_it_is_seekable(monkeypatch, news_file):
    read_end, write_end = os.pipe()
    with os.fdopen(read_end) as pipe, os.fdopen(write_end, "w"), news_file.open("rb") as file:
        for stream in pipe, file:  # on Windows, `seekable()` is true for both
            stdin = SimpleNamespace(fileno=stream.fileno, seekable=lambda: True, isatty=bool)
            monkeypatch.setattr("sys.stdin", stdin)
            assert can_block([]) == can_block(["-"]) == (stream is pipe)


def test_every_csv_row_is_printed_unchanged_and_an_empty_cell_has_no_score(score_file):
    rows = [
        [" 1 ", " 東京だ。 ", "x "],
        ["", "", ""],
        ["-", "-", "-"],
        ["4", "", "y"],
        ["5", " ", ""],
    ]
    header = ["id", "text", "note"]
    content = "".join(",".join(row) + "\n" for row in [header, *rows])
    printed = list(map(json.loads, score_file("a.csv", content, "--column", "text", "--json")))
    assert [[record[name] for name in header] for record in printed] == rows
    assert [printed[index]["log_prob"] for index in (1, 3, 4)] == [None] * 3
    assert printed[0]["log_prob"] < 0 and isinstance(printed[0]["slor"], float)


def test_a_record_with_two_matches_keeps_its_fields_for_each(score_file):
    record = {"id": 7, "items": [{"body": "東京だ。"}, {"body": "大阪だ。"}]}
    lines = score_file("a.jsonl", format_json_lines([record] * 2), "--column", "body", "--json")
    printed = list(map(json.loads, lines))
    assert [row["text"] for row in printed] == ["東京だ。", "大阪だ。"] * 2
    assert all(row.items() >= record.items() for row in printed)


def test_score_and_evaluate_take_a_label_or_a_label_column(run_command, tmp_path):
    model, text, labels = (
        create_labeled_model(),
        "政府はマスクを配った。",
        ["health", "", "politics"],
    )
    model.save(tmp_path / "model")
    records = [{"body": text, "section": label} for label in labels]
    (tmp_path / "a.jsonl").write_text(format_json_lines(records))
    scores = [Scorer(model).score(text, label=label or None)[0] for label in labels]

    def run_json_command(name, *flags):
        _, out, _ = run_command(name, "model", "a.jsonl", "--column", "body", "--json", *flags)
        return [json.loads(line)["bits_per_char"] for line in out.splitlines()]

    bits = [score.bits_per_char for score in scores]
    for flags, expected in [
        (["--label", "health"], [bits[0]] * 3),
        (["--label-column", "section"], bits),
    ]:
        assert run_json_command("score", *flags) == pytest.approx(expected, rel=1e-4)
        assert run_json_command("evaluate", *flags) == pytest.approx([sum(expected) / 3], rel=1e-4)
    for name in "score", "evaluate":
        assert "politics" in run_command(name, "model", "a.jsonl", "--label", "sports")[0]
