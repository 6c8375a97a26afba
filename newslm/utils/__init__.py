"""Errors, logging, progress bars, atomic writes and array types."""
