"""Discover installed plugins, isolating the failure of each from the others."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from types import ModuleType
from typing import Any, Literal, get_args

import pluggy

from newslm.plugins.hooks import Hooks
from newslm.utils.errors import NewslmError
from newslm.utils.logging import get_logger

logger = get_logger(__name__)

Kind = Literal["tokenizer", "backend"]

_BUILTIN_PREFIX = "newslm "
# A plugin may take over the name or the extensions of these built-in backends.
_REPLACEABLE_BACKENDS = frozenset({"chat", "feed", "html", "markdown", "subtitles"})


@dataclass(frozen=True)
class PluginEntry:
    """One tokenizer or backend factory, and the distribution that provides it."""

    kind: Kind
    name: str
    origin: str
    factory: Callable[..., Any] = field(repr=False)

    @property
    def is_builtin(self) -> bool:
        """Whether newslm itself provides this entry."""
        return self.origin.startswith(_BUILTIN_PREFIX)

    @property
    def priority(self) -> int:
        """The rank of this entry in a conflict over a name or an extension. The highest wins."""
        is_replaceable = self.kind == "backend" and self.name in _REPLACEABLE_BACKENDS
        return 0 if not self.is_builtin else -1 if is_replaceable else 1

    def accepts_option(self, option: str) -> bool:
        """Return whether the factory accepts the keyword argument `option`."""
        parameters = inspect.signature(self.factory).parameters
        return option in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())

    def create(self, options: Mapping[str, Any]) -> Any:
        """Call the factory with the user's options."""
        for option in options:
            if not self.accepts_option(option):
                known = ", ".join(inspect.signature(self.factory).parameters) or "none"
                raise NewslmError(
                    f"the {self.kind} {self.name!r} has no option {option!r}; "
                    f"its options are: {known}"
                )
        with self.wrap_errors("to start"):
            return self.factory(**options)

    @contextmanager
    def wrap_errors(self, action: str) -> Iterator[None]:
        """Convert any exception from the plugin to a NewslmError that names the plugin."""
        try:
            yield
        except NewslmError:
            raise
        except Exception as error:
            raise self.create_error(action, error) from error

    def create_error(self, action: str, error: Exception) -> NewslmError:
        """Return a NewslmError that describes `error` and names the plugin."""
        cause = f"{type(error).__name__}: {error}"
        if isinstance(error, ModuleNotFoundError):
            cause += "; install the package that provides it"
        return NewslmError(
            f"the {self.kind} {self.name!r} ({self.origin}) failed {action}: {cause}"
        )


@dataclass(frozen=True)
class Installed:
    """The usable entries, and a message for each load failure or name conflict."""

    entries: tuple[PluginEntry, ...]
    problems: tuple[str, ...]


_registered: dict[tuple[Kind, str], PluginEntry] = {}


def list_plugins() -> Installed:
    """Return every tokenizer and backend, from entry points and from `register`."""
    entries, problems = _discover_plugins()
    ordered = sorted((entries | _registered).values(), key=lambda entry: (entry.kind, entry.name))
    return Installed(tuple(ordered), tuple(problems))


def register(plugin: object) -> None:
    """Add a plugin without packaging it: one `@hookimpl` function, or an object that has some.

    Registering a name again replaces it, so a notebook cell can be run twice.
    """
    if inspect.isfunction(plugin):
        hook, plugin = plugin, ModuleType(plugin.__name__)
        setattr(plugin, hook.__name__, hook)
    try:
        entries = _collect_entries(plugin, "registered in this process")
    except Exception as error:
        raise NewslmError(f"cannot register the plugin: {error}") from error
    for key, entry in entries.items():
        if (existing := _discover_plugins()[0].get(key)) and existing.priority >= entry.priority:
            raise NewslmError(
                f"{existing.origin} already has a {entry.kind} {entry.name!r}; rename it"
            )
    _registered.update(entries)


def find_plugin(kind: Kind, name: str) -> PluginEntry:
    """Return the entry for the tokenizer or backend called `name`."""
    entries, problems = _discover_plugins()
    if entry := _registered.get((kind, name)) or entries.get((kind, name)):
        return entry
    names = ", ".join(entry.name for entry in list_plugins().entries if entry.kind == kind)
    raise NewslmError(
        f"there is no {kind} {name!r}; install the plugin that provides it (by convention "
        f"newslm-{name}), register it, or choose from {names}" + "".join(f"; {p}" for p in problems)
    )


@cache
def _discover_plugins() -> tuple[dict[tuple[Kind, str], PluginEntry], list[str]]:
    from importlib.metadata import entry_points  # slow to import, and plugins import this module

    found: dict[tuple[Kind, str], PluginEntry] = {}
    problems = []
    points = [
        (f"{point.dist.name} {point.dist.version}" if point.dist else point.value, point)
        for point in entry_points(group="newslm")
    ]
    # Built-in plugins load first, so that another package cannot override "mecab".
    for origin, point in sorted(points, key=lambda p: (not p[0].startswith(_BUILTIN_PREFIX), p[0])):
        try:
            entries = _collect_entries(point.load(), origin)
        except (Exception, SystemExit) as error:
            cause = f"{type(error).__name__}: {error}"
            problems.append(f"the plugin {point.name!r} ({origin}) failed to load: {cause}")
            continue
        for key, entry in entries.items():
            if (first := found.get(key)) is None or first.priority < entry.priority:
                found[key] = entry
            else:
                problems.append(
                    f"{first.origin} and {origin} both have a {entry.kind} {entry.name!r}; "
                    "the first is used, so rename or uninstall one"
                )
    for problem in problems:
        logger.warning("%s", problem)
    return found, problems


def _collect_entries(plugin: object, origin: str) -> dict[tuple[Kind, str], PluginEntry]:
    # A separate manager per plugin attributes each error to one plugin.
    manager = pluggy.PluginManager("newslm")
    manager.add_hookspecs(Hooks)
    manager.register(plugin, name=getattr(plugin, "__name__", type(plugin).__name__))
    for hook in manager.get_hookcallers(plugin) or []:
        if not hook.has_spec():
            raise ValueError(
                f"there is no hook {hook.name!r}; call it newslm_tokenizers or newslm_backends"
            )
    entries: dict[tuple[Kind, str], PluginEntry] = {}
    for kind in get_args(Kind):
        for factories in getattr(manager.hook, f"newslm_{kind}s")():
            if not isinstance(factories, Mapping) or not all(
                isinstance(name, str) and callable(factory) for name, factory in factories.items()
            ):
                raise TypeError(f"newslm_{kind}s must return a dict of names and classes")
            entries |= {(kind, n): PluginEntry(kind, n, origin, f) for n, f in factories.items()}
    if not entries:
        raise ValueError(
            "it provides no tokenizer or backend; mark its hooks with @newslm.hookimpl"
        )
    return entries
