"""The rule for HTML fragments, such as a table cell or the description of a feed item.

A fragment can mix markup with prose such as `a<b and x>y`, which an HTML parser would read as a
tag. So each `<` that does not start markup is escaped before the fragment is parsed.
"""

import html
import re
from html.entities import html5
from html.parser import HTMLParser

from newslm.text.cleaning.rules import RemovalCounter

_BLOCK_ELEMENTS = frozenset(
    """address article aside blockquote body br caption center dd details dialog div dl dt fieldset
    figcaption figure footer form h1 h2 h3 h4 h5 h6 head header hgroup hr html legend li main menu
    nav ol option p pre section summary table tbody td tfoot th thead title tr ul""".split()  # noqa: SIM905
)
_READING_ELEMENTS = ("rt", "rp")
_HIDDEN_ELEMENTS = frozenset(
    ["iframe", "noscript", "script", "style", "svg", "template", *_READING_ELEMENTS]
)
_INLINE_ELEMENTS = frozenset(
    """a abbr area audio b bdi bdo big button canvas cite code col colgroup del dfn em embed font i
    img input ins kbd label link mark meta nobr object param picture q rb ruby s samp select small
    source span strike strong sub sup textarea time track tt u var video wbr""".split()  # noqa: SIM905
)
_ELEMENTS = _BLOCK_ELEMENTS | _HIDDEN_ELEMENTS | _INLINE_ELEMENTS

# A subset of HTML's tag syntax. The bounded repetition keeps the scan linear.
_MARKUP_CANDIDATE = re.compile(
    r"""
      (?P<declaration>
          <!--(?:[^<-]++|-(?!->)|<(?!!--))*+--> | <(?:!doctype|\?xml|!\[if|!\[endif)[^<>]*+> )
    | < (?P<slash>/)? (?P<name>(?!plaintext)[a-z][\w:-]*+) (?=[\s/>])
      (?P<attributes>
          (?: [\s/]*+ [!-.0-;?-~]++
              (?: \s*+=\s*+ (?:"[^"]*+"|'[^']*+'|[^\s<>"'=。][^\s<>。]*+|(?=>)) )?+
          ){0,64}+ )
      [\s/]*+ >
    """,
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
# Unlike the `and` of `a<b and x>y`, the first attribute of a tag has a value or a known name.
_FIRST_ATTRIBUTE = re.compile(
    r"""\s++ (?: (?:hidden|itemscope|download|\w++-[\w-]++) (?:\s++|\Z) )*+
    (?: \Z | (?P<name>[\w:@.-]++) \s*+=\s*+ (?P<quote>["'])? )""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_CDATA_SECTION = re.compile(r"<!\[CDATA\[((?:[^<\]]++|\](?!\]>)|<(?!!\[CDATA))*+)\]\]>")
_ENTITY = re.compile(r"&(?:amp;){0,3}(#[0-9]{1,7};|#[xX][0-9a-fA-F]{1,6};|[A-Za-z0-9]{2,32};)")


def strip_html(text: str, removed: RemovalCounter) -> str:
    """Remove tags, scripts and ruby readings, end a line at each block, and decode entities.

    Text that has markup only in entity-escaped form is parsed after decoding. Where real markup is
    present, escaped markup is the content of the page, and is kept.
    """
    if "<" in text:
        text = removed.replace_matches("HTML tags", _CDATA_SECTION, r"\1", text)
        if markup := _find_markup(text):
            return _decode_entities(_extract_text(text, markup, removed), removed)
    if "&" not in text:
        return text
    text = _decode_entities(text, removed)
    if "<" in text and _is_escaped_html(markup := _find_markup(text)):
        return _extract_text(text, markup, removed)
    return text


def _find_markup(text: str) -> list[re.Match[str]]:
    """Return the tags and declarations of `text`, or none unless at least one is unambiguous."""
    candidates = list(_MARKUP_CANDIDATE.finditer(text))
    if not any(map(_is_unambiguous, candidates)):
        return []
    closed_names = {match["name"].lower() for match in candidates if match["slash"]}
    return [match for match in candidates if _is_markup(match, closed_names)]


def _is_unambiguous(match: re.Match[str]) -> bool:
    """Return whether `match` cannot be a label such as `<A>`, a type argument or an inequality."""
    if match["declaration"]:
        return True
    name = match["name"].lower()
    if match["slash"]:
        return name != "s"  # </s> is also the end-of-sentence token
    if not match["attributes"]:
        return name in ("br", "hr", "p")
    attribute = _FIRST_ATTRIBUTE.match(match["attributes"])
    if not attribute or not attribute["name"]:
        return False
    is_long_element = name in _ELEMENTS and len(name) > 1
    return is_long_element or bool(attribute["quote"]) or attribute["name"] in ("href", "align")


def _is_markup(match: re.Match[str], closed_names: set[str]) -> bool:
    """Return whether `match` is markup, given that the text around it is HTML."""
    if match["slash"] or _is_unambiguous(match):
        return True
    name = match["name"].lower()
    if len(name) == 1 and match["attributes"] and not _FIRST_ATTRIBUTE.match(match["attributes"]):
        return False
    return name in _ELEMENTS or name in closed_names or match[0].endswith("/>")


def _is_escaped_html(markup: list[re.Match[str]]) -> bool:
    """Return whether decoded `markup` is more than a mention of a tag, as in `the <p> element`."""
    start_names = {match["name"] for match in markup if not match["slash"]}
    return any(
        match["name"] in start_names
        if match["slash"]
        else match["attributes"] or match["name"] in ("br", "BR")
        for match in markup
    )


def _extract_text(text: str, markup: list[re.Match[str]], removed: RemovalCounter) -> str:
    """Return `text` without `markup` and hidden elements. Entities are left encoded."""
    removed.add_count("HTML tags", len(markup))
    parts, end = [], 0
    for match in markup:
        parts.append(html.escape(text[end : match.start()], quote=False))
        if not match["declaration"]:
            parts.append(match[0])
        end = match.end()
    parser = _TextExtractor()
    parser.feed("".join([*parts, html.escape(text[end:], quote=False)]))
    parser.close()
    return "".join(parser.parts)


def _decode_entities(text: str, removed: RemovalCounter) -> str:
    """Decode entities that end in a semicolon. `html.unescape` would also change `?a=1&copy=2`."""

    def decode_entity(match: re.Match[str]) -> str:
        if match[1][0] != "#" and match[1] not in html5:
            return match[0]
        removed.add_count("HTML entities", 1)
        return html.unescape("&" + match[1])

    return _ENTITY.sub(decode_entity, text)


class _TextExtractor(HTMLParser):
    """Collects text in `parts`. A hidden element is discarded only once it is closed."""

    # In raw text mode, an unclosed <script> or <title> would consume the rest of the input.
    CDATA_CONTENT_ELEMENTS = RCDATA_CONTENT_ELEMENTS = ()  # type: ignore[misc]

    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._hidden_starts: dict[str, int] = {}  # index in `parts` of each open hidden element

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "rb" or tag in _READING_ELEMENTS:  # these imply the end tag of a reading
            self._discard_elements(*_READING_ELEMENTS)
        if tag in _HIDDEN_ELEMENTS:
            self._hidden_starts[tag] = len(self.parts)
        elif tag in _BLOCK_ELEMENTS or tag == "ruby":
            for name in _READING_ELEMENTS:  # the extent of an unclosed reading is unknown
                self._hidden_starts.pop(name, None)
        if tag in _BLOCK_ELEMENTS:
            self.parts.append("\n")

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in _BLOCK_ELEMENTS:
            self.parts.append("\n")

    def handle_endtag(self, tag: str) -> None:
        self._discard_elements(*_READING_ELEMENTS if tag == "ruby" else [tag])
        if tag in _BLOCK_ELEMENTS:
            self.parts.append("\n")

    def handle_data(self, data: str) -> None:
        self.parts.append(data)

    def _discard_elements(self, *tags: str) -> None:
        for tag in tags:
            del self.parts[self._hidden_starts.pop(tag, len(self.parts)) :]
