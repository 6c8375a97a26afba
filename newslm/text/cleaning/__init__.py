"""The cleaning stage: rules that remove markup from raw text and preserve prose."""

from newslm.text.cleaning.cleaner import Cleaner

__all__ = ["Cleaner"]
