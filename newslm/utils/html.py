"""HTML for `_repr_html_` methods."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape

_CELL_STYLE = "text-align:left;white-space:pre-wrap;overflow-wrap:anywhere"


def render_table(
    rows: Iterable[Sequence[object]] | Mapping[str, object], columns: Sequence[str] = ()
) -> str:
    """Return `rows` as an HTML table, with every cell converted by `str` and escaped.

    With `columns`, those form a header row. Without them, the first cell of each row is
    its header, so `rows` may be (name, value) pairs or a mapping.
    """
    rows = rows.items() if isinstance(rows, Mapping) else rows
    head = f"<thead>{_render_row(columns, len(columns))}</thead>" if columns else ""
    body = "".join(_render_row(row, header_count=0 if columns else 1) for row in rows)
    # Jupyter's MathJax would typeset text between two dollar signs without these classes.
    return f'<table class="tex2jax_ignore mathjax_ignore">{head}<tbody>{body}</tbody></table>'


def _render_row(cells: Sequence[object], header_count: int) -> str:
    tags = ["th" if index < header_count else "td" for index in range(len(cells))]
    rendered = (
        f'<{tag} style="{_CELL_STYLE}">{escape(str(cell))}</{tag}>'
        for tag, cell in zip(tags, cells, strict=True)
    )
    return f"<tr>{''.join(rendered)}</tr>"
