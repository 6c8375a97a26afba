"""Progress bars."""

import sys
from typing import Any, NoReturn

from tqdm import tqdm


def create_progress_bar(**options: Any) -> "tqdm[NoReturn]":
    """Return a progress bar that is enabled only in a terminal or a notebook."""
    # The text bar is used in notebooks too, because `tqdm.auto` warns without ipywidgets.
    is_interactive = (sys.stderr is not None and sys.stderr.isatty()) or "ipykernel" in sys.modules
    return tqdm(disable=not is_interactive, **options)
