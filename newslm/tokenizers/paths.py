"""Dictionary paths in tokenizer options, which a model file stores without their directories."""

import os
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

SEARCH_PATH_VARIABLE = "NEWSLM_DICTIONARIES"

# Paths by their last component, so that a process can load the model that it has just saved.
_registered_paths: defaultdict[str, set[str]] = defaultdict(set)


def find_path(name: str) -> Path | None:
    """Return the absolute path of an existing dictionary, or None.

    If `name` does not exist, its last component is searched in $NEWSLM_DICTIONARIES and then, for
    a redacted name, among the registered paths.
    """
    base_name = _get_base_name(name)
    directories = filter(None, os.environ.get(SEARCH_PATH_VARIABLE, "").split(os.pathsep))
    candidates = [name, *(f"{directory}/{base_name}" for directory in directories)]
    registered = list(filter(os.path.exists, _registered_paths.get(base_name, ())))
    if name == f"./{base_name}" and len(registered) == 1:  # several would be ambiguous
        candidates += registered
    existing = filter(os.path.exists, map(os.path.expanduser, candidates))
    return next((Path(path).absolute() for path in existing), None)


def register_paths(options: Mapping[str, Any]) -> None:
    """Make each existing absolute path in `options` findable by its redacted name."""

    def register_path(name: str) -> str:
        if _is_absolute(name) and os.path.exists(name):  # noqa: PTH110 (never raises)
            _registered_paths[_get_base_name(name)].add(str(Path(name)))
        return name

    _map_strings(register_path, options)


def redact_paths(options: Mapping[str, Any]) -> dict[str, Any]:
    """Replace each absolute dictionary path in `options` by `./NAME`."""

    def redact_path(name: str) -> str:
        # An option that names no file, such as the regular expression /a|b/, is not a path.
        return f"./{_get_base_name(name)}" if _is_absolute(name) and find_path(name) else name

    return dict(_map_strings(redact_path, options))


def resolve_paths(options: Mapping[str, Any]) -> dict[str, Any]:
    """Replace each absolute or redacted path in `options` by the result of `find_path`, if any."""

    def resolve_path(name: str) -> str:
        is_path = _is_absolute(name) or name == f"./{_get_base_name(name)}" != "./"
        return str(find_path(name) or name) if is_path else name

    return dict(_map_strings(resolve_path, options))


def _get_base_name(name: str) -> str:
    return PureWindowsPath(name).name  # accepts the separators of every platform


def _is_absolute(name: str) -> bool:
    return bool(PureWindowsPath(name).root and _get_base_name(name))


def _map_strings(function: Callable[[str], str], value: Any) -> Any:
    """Apply `function` to each string in a JSON value."""
    if isinstance(value, Mapping):
        return {key: _map_strings(function, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_map_strings(function, item) for item in value]
    return function(value) if isinstance(value, str) else value
