"""The commands that need no model: `tokenize`, `stats` and `plugins`."""

import sys
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from newslm.cli.app import Json, Reading, Source, app, get_given_options
from newslm.cli.console import print_json
from newslm.utils.errors import NewslmError
from newslm.utils.files import check_output, has_content
from newslm.utils.logging import escape_controls


@app.command(name="tokenize", sort_key=5)
def tokenize_corpus(
    *source: Source,
    out: Annotated[Path | None, Parameter(help="Write to this .txt or .pickle file.")] = None,
    reading: Reading = None,
) -> None:
    """Print the tokenized sentences of a corpus, one per line, with spaces between morphemes."""
    from newslm.data import Corpus

    if out:
        check_output("out", out, *source)
        _check_replaceable(out, source)
    corpus = Corpus.read(source, **get_given_options(reading))
    if out:
        corpus.save(out)
    else:
        sys.stdout.writelines(f"{escape_controls(line)}\n" for line in corpus.iter_wakati_lines())


def _check_replaceable(out: Path, sources: Sequence[str]) -> None:
    """Overwrite only earlier output: a shell expands `--out *.txt` to `--out a.txt b.txt`."""
    if not has_content(out):
        return
    siblings = [
        source
        for source in map(Path, sources)
        if (source.parent, source.suffix) == (out.parent, out.suffix)
    ]
    if not _is_tokenized(out) or any(map(_is_tokenized, siblings[:10])):
        raise NewslmError(
            f"--out would overwrite {out}, which may be source text; delete it or change --out"
        )


def _is_tokenized(path: Path) -> bool:
    from newslm.data import read_records
    from newslm.plugins.wakati import looks_like_wakati

    try:
        texts = [record.text for record in islice(read_records(path), 100)]
    except NewslmError:
        return False
    lines = [text for text in texts if isinstance(text, str)]
    return not lines or looks_like_wakati("\n".join(lines))


@app.command(name="stats", sort_key=6)
def print_stats(*source: Source, json: Json = False, reading: Reading = None) -> None:
    """Count the sentences and morphemes of a corpus, and report whether its size is sufficient."""
    from newslm import data

    report = data.stats(data.Corpus.read(source, **get_given_options(reading)))
    print_json(report) if json else print(report)


@app.command(name="plugins", sort_key=7)
def list_plugins() -> None:
    """List the installed tokenizers and backends, with the package that provides each."""
    from newslm.plugins import list_plugins

    for entry in list_plugins().entries:  # discovery logs the plugins that fail to load
        print(f"{entry.kind:<11}{entry.name:<12} {entry.origin}")
