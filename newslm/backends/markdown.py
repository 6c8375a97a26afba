"""The backend for Markdown."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from newslm.backends.decoding import read_text
from newslm.backends.lines import join_wrapped_lines
from newslm.plugins import hookimpl

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

_TOML_FRONT_MATTER = re.compile(r"\A\+\+\+\n.*?\n\+\+\+\n", re.DOTALL)
# Container fences (Zenn, Qiita), template tags (Hugo, Jekyll), embeds and GitHub alert markers.
_DIRECTIVE_LINE = re.compile(r"^(?::::|\{\{[<%]|\{%|\[![A-Z]+\]$).*\n?", re.MULTILINE)
# CommonMark does not parse emphasis between Japanese letters and brackets, as in は**「速報」**と.
_UNPARSED_EMPHASIS = re.compile(r"\*\*([^*\s][^*\n]*)\*\*")
_EMBED = re.compile(r"^@\[\w+\]\(.*\)$", re.MULTILINE)


@dataclass
class MarkdownBackend:
    """Reads the prose of a file as one document, without front matter, code, tables or images."""

    suffixes = (".md", ".markdown")

    encoding: str | None = None

    def read(self, source: str) -> Iterator[str]:
        text = _TOML_FRONT_MATTER.sub("", read_text(source, self.encoding))
        blocks, is_in_table = [], False
        for token in _create_parser().parse(_EMBED.sub("", text)):
            if token.type in ("table_open", "table_close"):
                is_in_table = token.type == "table_open"
            elif token.type == "html_block":  # left to the cleaner, like HTML in a cell
                blocks.append(token.content)
            elif token.type == "inline" and not is_in_table:
                blocks.append(_extract_text(token.children or ()))
        yield "\n\n".join(filter(None, blocks))


@cache
def _create_parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt
    from mdit_py_plugins import dollarmath, footnote, front_matter, tasklists

    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    parser.use(front_matter.front_matter_plugin).use(footnote.footnote_plugin)
    parser.use(tasklists.tasklists_plugin).use(dollarmath.dollarmath_plugin)
    return parser.disable("math_inline")  # `$` in prose is usually a currency sign


def _extract_text(tokens: Sequence["Token"]) -> str:
    parts = []
    for token in tokens:
        if token.type in ("softbreak", "hardbreak"):
            parts.append("\n")
        elif token.type in ("text", "code_inline", "html_inline"):
            parts.append(token.content)
    text = _UNPARSED_EMPHASIS.sub(r"\1", _DIRECTIVE_LINE.sub("", "".join(parts)))
    return join_wrapped_lines(text.strip())


@hookimpl
def newslm_backends() -> dict[str, type[MarkdownBackend]]:
    return {"markdown": MarkdownBackend}
