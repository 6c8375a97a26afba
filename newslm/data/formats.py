"""Select and instantiate the backend for each file."""

import json
import re
from contextlib import suppress

from newslm.backends import RecordBackend
from newslm.backends.archives import is_archive
from newslm.backends.chat import is_chat_log
from newslm.backends.streams import is_rereadable, open_bytes
from newslm.config.reading import SourceConfig
from newslm.data.paths import get_extension
from newslm.plugins import Backend, PluginEntry, find_plugin, list_plugins
from newslm.utils.errors import NewslmError

_UNSUPPORTED_EXTENSIONS = {".xls", ".ods", ".doc", ".docx", ".rtf", ".pdf", ".xml", ".arrow"}
_UNSUPPORTED_EXTENSIONS |= {".7z", ".rar", ".mhtml", ".mht", ".ass", ".npy", ".safetensors"}
_SHARED_OPTIONS = ("column", "label_column", "encoding", "header", "quoting")
_SAMPLE_BYTES = 8192
_PICKLE_START = re.compile(rb"\x80[\x02-\x05]")
_FEED_ROOT = re.compile(r"<(?:rss|feed|rdf:RDF)[\s>]")
_HTML_START = re.compile(r"\s*(?:<\?xml[^>]*>\s*)?<(?:!doctype html|html)", re.IGNORECASE)


class BackendSelector:
    """Selects a backend by `config.backend`, extension or content, and creates each one once."""

    def __init__(self, config: SourceConfig) -> None:
        self._config = config
        self._forced = find_plugin("backend", config.backend) if config.backend else None
        entries = [entry for entry in list_plugins().entries if entry.kind == "backend"]
        entries.sort(key=lambda entry: entry.priority)
        self._entries_by_extension = {
            suffix.lower(): entry
            for entry in entries
            for suffix in getattr(entry.factory, "suffixes", ())
        }
        self._backends: dict[PluginEntry, Backend] = {}

    def is_supported(self, path: str) -> bool:
        """Return whether a file that was found in a directory should be read."""
        if self._forced or self._find_entry(path) or is_archive(path):
            return True
        return get_extension(path) == ".xml" and _infer_backend(path) == "feed"

    def should_expand(self, path: str) -> bool:
        """Return whether `path` is an archive that no plugin reads as a single file."""
        entry = self._find_entry(path)
        return is_archive(path) and (entry is None or entry.is_builtin)

    def should_load_member(self, path: str) -> bool:
        """Return whether a built-in backend may read an archive member. Plugins require a path."""
        entry = self._find_entry(path)
        return entry.is_builtin if entry else is_archive(path) or get_extension(path) == ".xml"

    def select_entry(self, path: str) -> PluginEntry:
        """Return the plugin entry of the backend for `path`."""
        entry = self._find_entry(path)
        if entry and (self._forced or entry.name != "text"):
            return entry
        name = _infer_backend(path)
        if entry is None and name != "feed" and get_extension(path) in _UNSUPPORTED_EXTENSIONS:
            raise NewslmError(
                f"no backend reads the format of {path}; save it as text, CSV or JSON"
            )
        return find_plugin("backend", name)

    def get_backend(self, entry: PluginEntry) -> Backend:
        """Return the shared backend for `entry`, creating it on first use."""
        if entry not in self._backends:
            values = {name: getattr(self._config, name) for name in _SHARED_OPTIONS}
            options = {k: v for k, v in values.items() if v is not None and entry.accepts_option(k)}
            self._backends[entry] = entry.create(options | self._config.backend_options)
        return self._backends[entry]

    def _find_entry(self, path: str) -> PluginEntry | None:
        entries = self._entries_by_extension
        outer_extension = "." + path.rpartition(".")[2].lower()  # a plugin may claim `.zst`
        return self._forced or entries.get(outer_extension) or entries.get(get_extension(path))


def has_columns(backend: Backend, entry: PluginEntry | None) -> bool:
    """Return whether a backend uses the `column` option."""
    return isinstance(backend, RecordBackend) or bool(entry and entry.accepts_option("column"))


def _infer_backend(path: str) -> str:
    """Return a backend name by content, for files such as wikiextractor's `wiki_00`."""
    if not is_rereadable(path):
        return "text"
    with open_bytes(path) as file:
        start = file.peek()[:_SAMPLE_BYTES]
        if _PICKLE_START.match(start):
            return "pickle"
        # The markers are ASCII, so only UTF-16 must be decoded correctly.
        encoding = "utf-16" if start[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
        sample = start.decode(encoding, "replace")
        if sample.startswith("{"):
            with suppress(ValueError, RecursionError):
                json.loads(file.readline(2**24).decode(encoding, "replace"))
                return "json"
    if sample.lstrip().startswith("<") and get_extension(path) not in (".txt", ".text"):
        if _HTML_START.match(sample):
            return "html"
        if _FEED_ROOT.search(sample):
            return "feed"
    return "chat" if is_chat_log(sample) else "text"
