"""HTML that colors a scored text by surprisal."""

from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from newslm.scoring.scores import Score, TokenScore

_MAX_SURPRISAL = 15.0  # nats at full opacity; a fixed scale makes different texts comparable
_MAX_OPACITY = 0.8  # keeps the text legible on light and dark backgrounds
_TEXT_STYLE = "white-space:pre-wrap;overflow-wrap:anywhere;line-height:2;font-size:1.15em"
_CAPTION_STYLE = "font-size:0.85em;opacity:0.8"


def render_score(score: "Score") -> str:
    """Return the escaped text with each morpheme colored, followed by the metrics and a legend."""
    parts, offset = [], 0
    for token in score.tokens:
        parts.append(escape(score.text[offset : token.start]))
        parts.append(_render_token(token, score.text[token.start : token.end]))
        offset = token.end
    parts.append(escape(score.text[offset:]))

    metrics = [f"log-probability {score.log_prob:.1f}", f"perplexity {score.perplexity:.1f}"]
    if score.bits_per_char is not None:
        metrics.append(f"{score.bits_per_char:.2f} bits per character")
    gradient = f"linear-gradient(to right,{_get_color(0)},{_get_color(_MAX_SURPRISAL)})"
    legend = (
        f'<span style="white-space:nowrap">surprisal 0 <span style="display:inline-block;'
        f'width:5em;height:0.8em;background:{gradient}"></span> {_MAX_SURPRISAL:.0f} nats</span>'
    )
    # The classes stop Jupyter's MathJax from typesetting text between two dollar signs.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore">'
        f'<div lang="ja" style="{_TEXT_STYLE}">{"".join(parts)}</div>'
        f'<div style="{_CAPTION_STYLE}">{" · ".join([*metrics, legend])}</div></div>'
    )


def _render_token(token: "TokenScore", text: str) -> str:
    title = f"{token.surprisal:.1f} nats" + (", unknown" if token.unknown else "")
    style = f"background:{_get_color(token.surprisal)};border-radius:3px;margin-right:1px"
    return f'<span title="{title}" style="{style}">{escape(text)}</span>'


def _get_color(surprisal: float) -> str:
    opacity = _MAX_OPACITY * min(max(surprisal / _MAX_SURPRISAL, 0), 1)
    return f"rgba(249,115,22,{opacity:.2f})"
