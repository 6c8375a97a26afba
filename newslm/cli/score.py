"""The `score` and `evaluate` commands."""

import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from newslm.cli.app import (
    Device,
    Json,
    Label,
    Model,
    Source,
    app,
    create_flag_group,
    get_given_options,
    load_model,
)
from newslm.cli.console import print_json
from newslm.cli.pipes import batch_records, can_block
from newslm.config import SourceConfig
from newslm.utils.errors import NewslmError
from newslm.utils.logging import escape_controls, get_logger

if TYPE_CHECKING:
    from newslm.data import TextRecord
    from newslm.data.inputs import Text
    from newslm.scoring import Score, Scorer

logger = get_logger(__name__)

_METRICS = "log_prob", "perplexity", "bits_per_char"
_JSON_FIELDS = "text", *_METRICS, "tokens", "end_surprisal", "slor"


@dataclass(frozen=True, kw_only=True)
class _ScoreSourceConfig(SourceConfig):
    """Omits `--clean`, because each text is scored unmodified."""

    clean: Annotated[bool | None, Parameter(parse=False)] = None


@app.command(name="score", sort_key=3)
def score_records(
    model: Model,
    /,
    *source: Annotated[
        str, Parameter(help="Files, directories or glob patterns. By default, standard input.")
    ],
    label: Label = None,
    json: Annotated[
        bool, Parameter(negative=(), help="Print each record as JSON, with its score added.")
    ] = False,
    tokens: Annotated[bool, Parameter(help="Include each morpheme's score in the JSON.")] = True,
    device: Device = "cpu",
    reading: Annotated[_ScoreSourceConfig | None, create_flag_group("Reading")] = None,
) -> None:
    """Print the log-probability, perplexity, bits per character and text of each line or record."""
    from newslm.data import read_records
    from newslm.scoring import Scorer

    scorer = Scorer(load_model(model, device))
    scorer.model.get_label_id(label)  # rejects an unknown label before reading any input
    names = [name for name in _JSON_FIELDS if tokens or name != "tokens"]
    records = read_records(None if source in ((), ("-",)) else source, **get_given_options(reading))
    for batch in batch_records(records, blocking=can_block(source)):
        for record, score in zip(batch, _score_batch(scorer, batch, label), strict=True):
            if json:
                print_json(_merge_fields(record.fields, score, names))
            else:
                metrics = [_format_metric(getattr(score, name, None)) for name in _METRICS]
                print(*metrics, escape_controls(score.text if score else ""), sep="\t")
        sys.stdout.flush()


@app.command(name="evaluate", sort_key=4)
def evaluate_model(
    model: Model,
    /,
    *source: Source,
    label: Label = None,
    json: Json = False,
    device: Device = "cpu",
    reading: Annotated[SourceConfig | None, create_flag_group("Reading")] = None,
) -> None:
    """Print a model's perplexity and bits per character on a corpus."""
    from newslm import workflows

    loaded = load_model(model, device)
    result = workflows.evaluate(loaded, source, label=label, **get_given_options(reading))
    if json:
        print_json(result)
    else:
        for name, value in asdict(result).items():
            print(f"{name:<14}{_format_metric(value)}")


def _format_metric(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}" if isinstance(value, float) else str(value)


def _score_batch(
    scorer: "Scorer", batch: list["TextRecord"], label: str | None
) -> Iterator["Score | None"]:
    """Yield each record's score under `label` or its own label, or None if it has no text."""
    rows = [(_get_text(record), label or record.label) for record in batch]
    texts_by_label: dict[str | None, list[Text]] = {}
    for text, row_label in rows:
        if text is not None:
            texts_by_label.setdefault(row_label, []).append(text)
    streams = {name: scorer.stream(texts, label=name) for name, texts in texts_by_label.items()}
    return (None if text is None else next(streams[row_label]) for text, row_label in rows)


def _get_text(record: "TextRecord") -> "Text | None":
    """Return the text to score. A list holds one sentence's morphemes, or several sentences."""
    from newslm.backends.nested import convert_list
    from newslm.text.normalization import check_unicode
    from newslm.text.spaces import join_morphemes

    text = record.text
    if isinstance(text, list) and record.fields:  # without fields, it is a tokenized sentence
        document = convert_list(text)
        if isinstance(document, str):
            text = document
        elif len(document) == 1:
            text = list(document[0])
        else:
            text = "\n".join(map(join_morphemes, document))
    joined = "".join(text or "")
    try:  # crawled text has lone surrogates, which must not abort the command
        check_unicode(joined)
    except NewslmError as error:
        logger.warning("a record was not scored: %s", error)
        return None
    return None if record.fields and not joined.strip() else text


def _merge_fields(
    fields: dict[str, Any], score: "Score | None", names: list[str]
) -> dict[str, Any]:
    """Return the record's `fields` unchanged, followed by the score's attributes in `names`."""
    merged = dict(fields)
    for name in names:
        if score is None and name == "text" and name in merged:
            continue
        key, value = name, getattr(score, name, None)
        while merged.setdefault(key, value) is not value and merged[key] != value:
            key = f"score_{key}"
        if key != name:
            _warn_about_collision(name, key)
    return merged


@cache  # logs each collision once
def _warn_about_collision(name: str, key: str) -> None:
    logger.warning("a record already has the field %r, so the score's field is named %r", name, key)
