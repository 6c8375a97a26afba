"""The base class of configs, which validates each field against its annotation with pydantic."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from difflib import get_close_matches
from functools import cache
from numbers import Integral
from pathlib import Path
from types import UnionType
from typing import TYPE_CHECKING, Annotated, Any, Self, Union, get_args, get_origin, get_type_hints

from annotated_types import Ge, Gt, Le, Lt

from newslm.utils.errors import NewslmError

if TYPE_CHECKING:
    from pydantic import TypeAdapter, ValidationError

Count = Annotated[int, Ge(1)]
Natural = Annotated[int, Ge(0)]
Seed = Annotated[int, Ge(0), Lt(2**63)]
Positive = Annotated[float, Gt(0)]
NonNegative = Annotated[float, Ge(0)]
Fraction = Annotated[float, Ge(0), Lt(1)]
PositiveFraction = Annotated[float, Gt(0), Le(1)]


@dataclass(frozen=True, kw_only=True)
class Config:
    """Base class of the frozen dataclasses that hold options."""

    def __new__(cls, /, **options: Any) -> Self:
        check_names(options, cls.get_option_names())
        config = super().__new__(cls)
        vars(config)["_given"] = tuple(options)
        return config

    def __post_init__(self) -> None:
        from pydantic import ValidationError

        for name, hint, validator in self._get_validators():
            value = _coerce_value(getattr(self, name), hint)
            try:
                object.__setattr__(self, name, validator.validate_python(value))
            except ValidationError as error:
                raise NewslmError(explain_invalid(name, error)) from None

    def get_explicit_options(self) -> dict[str, Any]:
        """Return the options that were passed to the constructor, even with default values."""
        return {name: getattr(self, name) for name in vars(self)["_given"]}

    @classmethod
    def get_option_names(cls) -> list[str]:
        """Return the names of this config's options."""
        return [field.name for field in fields(cls)]

    @classmethod
    def select_options(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return the items of `options` that are fields of this config."""
        return {name: options[name] for name in cls.get_option_names() if name in options}

    @classmethod
    @cache
    def _get_validators(cls) -> list[tuple[str, Any, "TypeAdapter[Any]"]]:
        from pydantic import TypeAdapter  # imported lazily to keep `--help` fast

        return [
            (name, hint, TypeAdapter(hint, config={"strict": True, "allow_inf_nan": False}))
            for name, hint in get_type_hints(cls, include_extras=True).items()
        ]


def check_names(names: Iterable[str], known: Sequence[str]) -> None:
    """Raise NewslmError for a name that is not in `known`, and suggest the closest match."""
    for name in names:
        if name not in known:
            [closest] = get_close_matches(name, known, n=1, cutoff=0)
            raise NewslmError(f"there is no option {name!r}; did you mean {closest!r}?")


def check_count(name: str, value: int, minimum: int = 1) -> None:
    """Raise NewslmError unless the argument `name` is an integer of at least `least`."""
    if not isinstance(value, Integral) or isinstance(value, bool) or value < minimum:
        raise NewslmError(f"{name} must be a whole number of {minimum} or more, not {value!r:.40}")


def explain_invalid(option: str, error: "ValidationError") -> str:
    """Return an error message such as "dropout must be less than 1, not 2"."""
    detail = error.errors()[0]
    subject = f"each item of {option}" if detail["loc"] else option
    requirement = detail["msg"].replace("Input should", "must")
    return f"{subject} {requirement}, not {detail['input']!r:.60}"


def _coerce_value(value: Any, hint: Any) -> Any:
    """Convert lists and single items to tuples, strings to paths, and NumPy integers to int."""
    while get_origin(hint) in (Annotated, Union, UnionType):
        hint = get_args(hint)[0]
    if get_origin(hint) is tuple and value is not None:
        items = value if isinstance(value, list | tuple | set | frozenset) else [value]
        return tuple(_coerce_value(item, get_args(hint)[0]) for item in items)
    if hint is Path and isinstance(value, str | os.PathLike):
        return Path(value)
    if isinstance(value, Integral) and not isinstance(value, bool):
        return int(value)
    return value
