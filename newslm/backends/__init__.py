"""The built-in backends. Each is a plugin, discovered through its entry point."""

from newslm.backends.records import RecordBackend

__all__ = ["RecordBackend"]
