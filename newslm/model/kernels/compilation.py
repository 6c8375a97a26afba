"""Keeping functions out of the graphs of `torch.compile`."""

from collections.abc import Callable
from typing import cast

import torch


def exclude_from_graph[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Return `function`, to be run eagerly even inside a compiled model.

    As a decorator, `torch.compiler.disable` would import the compiler, which takes a second.
    """
    if torch.compiler.is_dynamo_compiling() and not torch.compiler.is_exporting():
        return cast(Callable[P, R], torch.compiler.disable(function))  # type: ignore[no-untyped-call]
    return function
