"""The plugin API: hook specifications, the tokenizer and backend protocols, and discovery."""

from newslm.plugins.hooks import Backend, Continuation, Document, Tokenizer, Wakati, hookimpl
from newslm.plugins.registry import Installed, PluginEntry, find_plugin, list_plugins, register

__all__ = [
    "Backend",
    "Continuation",
    "Document",
    "Installed",
    "PluginEntry",
    "Tokenizer",
    "Wakati",
    "find_plugin",
    "hookimpl",
    "list_plugins",
    "register",
]
