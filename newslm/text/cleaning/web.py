"""The rules for wikiextractor's output, URLs and mentions.

Each rule first tests for a substring, which is much faster than its patterns on plain prose.
"""

import re

from newslm.text.cleaning.rules import DOCUMENT_BREAK, RemovalCounter

_DOC_TAG = re.compile(r'<doc id="[^\n<]*+(?:\n|\Z)|^</doc>$', re.MULTILINE)
# wikiextractor escapes the tags that it does not support, and leaves some links and switches.
_WIKI_MARKUP = re.compile(
    r"&lt;/?(?:ref|references|templatestyles|nowiki|onlyinclude|includeonly|noinclude"
    r"|section(?= begin| end)|poem|mapframe|maplink)\b(?:[^&\n]|&quot;){0,200}+&gt;"
    r"|\[\[(?:Category|カテゴリ|File|ファイル|画像):[^\[\]\n]*+\]\]"
    r"|__(?:(?:NO|FORCE)?TOC|(?:NO)?INDEX|NOEDITSECTION|NOGALLERY|DISAMBIG|HIDDENCAT)__"
)
_ESCAPED_WIKI_TAG = re.compile(r"&lt;/?(?:br|ins) ?/?&gt;")

_URL_CHARACTER = r"[\w\-./?%&=#~+:;@!$*,|]"
_URL = (
    r"(?:h?ttps?://|ftp://|www\.(?<![\w.]www\.)(?=[\w-]++\.[a-z])|pic\.twitter\.com/)"
    rf"(?:{_URL_CHARACTER}|\({_URL_CHARACTER}++\))*(?<![.,;:!?])…?"
)
_BRACKETED_URL = re.compile(rf"[(（<＜\[]{_URL}[)）>＞\]]", re.ASCII)
_BARE_URL = re.compile(_URL, re.ASCII)

_USERNAME = r"(?=[0-9]{0,14}[A-Za-z_])\w{1,30}+(?![.@-]\w)"
_PARTICLE = r"[ 　]?(?:[はがをのにでともやへ]|から|より)(?![ぁ-ん])"
_MENTION = re.compile(
    rf"""
      \b[RQ]T[ ]?[@＠]\w{{1,30}}+[:：]?
    | (?<![^\s　]) \.? [@＠] {_USERNAME} [:：]? (?![^\s　]) (?!{_PARTICLE})   # a separate word
    | (?<![\w@.]) [@＠] {_USERNAME} (?=さん)
    | (?<![\w@.「『]) [@＠] (?=[A-Za-z0-9]{{0,30}}_) {_USERNAME} (?!{_PARTICLE})
    """,
    re.VERBOSE | re.ASCII,
)


def strip_wikiextractor(text: str, removed: RemovalCounter) -> str:
    """Replace the `<doc>` tags around each article by a document break, and remove wiki markup."""
    if "<doc " in text or "</doc>" in text:
        text = removed.replace_matches("<doc> lines", _DOC_TAG, f"\n{DOCUMENT_BREAK}\n", text)
        text = removed.replace_matches("wiki markup", _ESCAPED_WIKI_TAG, "", text)
    if "&lt;" in text or "[[" in text or "__" in text:
        text = removed.replace_matches("wiki markup", _WIKI_MARKUP, "", text)
    return text


def strip_urls(text: str, removed: RemovalCounter) -> str:
    """Remove URLs, including brackets that contain only a URL."""
    if "://" in text or "www." in text or "pic.twitter" in text:
        text = removed.replace_matches("URLs", _BRACKETED_URL, "", text)
        text = removed.replace_matches("URLs", _BARE_URL, "", text)
    return text


def strip_mentions(text: str, removed: RemovalCounter) -> str:
    """Remove `@name` and `RT @name:`, except in email addresses and as part of a phrase."""
    if "@" in text or "＠" in text:
        text = removed.replace_matches("mentions", _MENTION, "", text)
    return text
