"""Optional dependencies."""

import os
import sys
import warnings
from importlib import import_module
from importlib.metadata import requires
from importlib.util import find_spec
from types import ModuleType

from newslm.utils.errors import NewslmError


def format_python_command(arguments: str) -> str:
    """Return the shell command that runs this interpreter with `arguments`."""
    return f"{_quote_path(sys.executable)} {arguments}"


def format_install_command(*requirements: str) -> str:
    """Return the shell command that installs `requirements` for this interpreter.

    A bare `pip` may belong to another environment, and one that uv created has no pip.
    """
    arguments = " ".join(f'"{requirement}"' for requirement in requirements)
    if find_spec("pip"):
        return format_python_command(f"-m pip install {arguments}")
    uv = _quote_path(os.environ.get("UV", "uv"))  # `uv run` sets UV to its own path
    return f"{uv} pip install {arguments} --python {_quote_path(sys.executable)}"


def _quote_path(path: str) -> str:
    return f'"{path}"' if " " in path else path  # cmd.exe accepts only double quotes


def require_extra(extra: str, action: str, *module_names: str) -> None:
    """Raise an error with the command that installs `extra`, if one of the modules is missing."""
    if all(map(find_spec, module_names)):
        return
    # newslm is not on PyPI, so `pip install newslm[extra]` could install someone else's package.
    requirements = (line.partition(";") for line in requires("newslm") or ())
    packages = [name for name, _, marker in requirements if marker[:-1].endswith(extra)]
    raise NewslmError(
        f"{action} requires newslm's {extra} extra; run: {format_install_command(*packages)}"
    )


def import_extra(module_name: str, extra: str, source: str) -> ModuleType:
    """Import the module with which a backend reads `source`."""
    require_extra(extra, f"reading {source}", module_name.partition(".")[0])
    with warnings.catch_warnings(action="ignore"):  # urllib3 warns about optional SOCKS support
        return import_module(module_name)
