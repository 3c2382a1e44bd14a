"""The kinds of argument that public functions take, how they are checked, and their help."""

import inspect
import os
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from numbers import Real
from typing import Any, Literal, Protocol, TypeVar, cast, get_args, get_origin, runtime_checkable

from locusfit.errors import InputError

Function = TypeVar("Function", bound=Callable[..., Any])


@runtime_checkable
class Frame(Protocol):
    """A pandas or polars frame. Naming it by what it has keeps pandas optional."""

    @property
    def columns(self) -> Any: ...


@runtime_checkable
class SupportsArray(Protocol):
    """A NumPy array, or a pandas or polars series."""

    def __array__(self) -> Any: ...


@runtime_checkable
class AnnotatedData(Protocol):
    """An AnnData object."""

    @property
    def obs_names(self) -> Any: ...


FilePath = str | os.PathLike[str]
Values = Iterable[Any] | SupportsArray  # a list, array, series or frame
TableSource = FilePath | Frame | Mapping[Any, Any] | SupportsArray | AnnotatedData

_HEADING = "Parameters\n----------"
_ENTRY = re.compile(r"^(\w+(?:, \w+)*)((?:\n    .+)+)", re.MULTILINE)
_WORDS: dict[Any, str] = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "True or False",
    os.PathLike: "a path",
    Frame: "a pandas or polars frame",
    Mapping: "a dict",
    Iterable: "a list or array",
    SupportsArray: "an array or series",
    AnnotatedData: "AnnData",
}


def documented(*shared: Mapping[str, str] | type, **own: str) -> Callable[[Function], Function]:
    """Add to the docstring's Parameters section, so that shared options are described once.

    Each of `shared` maps names to their meanings, or is a class of options that has such a section.
    """
    meanings = {name: text for part in (*shared, own) for name, text in _meanings(part).items()}

    def document(function: Function) -> Function:
        text = inspect.getdoc(function) or ""
        lines = [text if _HEADING in text else f"{text}\n\n{_HEADING}"]
        for name in filter(meanings.__contains__, inspect.signature(function).parameters):
            lines += [name, textwrap.indent(textwrap.fill(meanings[name], 88), "    ")]
        function.__doc__ = "\n".join(lines)
        return function

    return document


def _meanings(source: Mapping[str, str] | type) -> Mapping[str, str]:
    if not isinstance(source, type):
        return source
    entries = _ENTRY.findall("\n".join(inspect.getdoc(kind) or "" for kind in source.mro()[::-1]))
    return {name: " ".join(text.split()) for names, text in entries for name in names.split(", ")}


def checked(function: Function) -> Function:
    """Refuse an argument that is not of its annotated kind, with a message saying what to pass."""
    parameters = inspect.signature(function).parameters
    kinds = {name: _kinds(parameter.annotation) for name, parameter in parameters.items()}

    @wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        first = [_accepted(*pair, kinds[pair[0]]) for pair in zip(kinds, args, strict=False)]
        named = {name: _accepted(name, value, kinds.get(name)) for name, value in options.items()}
        return function(*first, *args[len(first) :], **named)

    return cast(Function, call)


def check_argument(name: str, value: Any, annotation: Any) -> None:
    """Refuse one argument, as `checked` would."""
    _accepted(name, value, _kinds(annotation))


def _kinds(annotation: Any) -> list[Any] | None:
    """The classes or literal values that are allowed, or None for anything."""
    if annotation in (Any, inspect.Parameter.empty):
        return None
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return list(parts)
    if origin in (get_origin(int | str), get_origin(Literal[0] | None)):
        return [kind for part in parts for kind in _kinds(part) or [object]]
    return [origin or annotation]


def _accepted(name: str, value: Any, kinds: list[Any] | None) -> Any:
    if kinds is None:
        return value
    plain = value.item() if getattr(value, "shape", None) == () else value  # NumPy's scalars
    if value is None and kinds == [bool]:
        return False
    for kind in kinds:
        if kind in (int, bool) and isinstance(plain, Real) and float(plain).is_integer():
            return kind(plain)
        if isinstance(kind, str):
            if isinstance(value, str) and value == kind:
                return value
        elif kind is Frame and hasattr(type(plain), "columns"):
            return value  # asking a lazy frame itself for its columns would warn
        elif isinstance(plain, Real if kind is float else kind):
            return value
    if os.PathLike in kinds:
        kinds = [kind for kind in kinds if kind is not str]  # text is one way to give a path
    words = [
        repr(kind) if isinstance(kind, str) else _WORDS.get(kind) or _named(kind)
        for kind in kinds
        if kind is not type(None)
    ]
    given = repr(plain) if isinstance(plain, str | Real | None) else _named(type(value))
    raise InputError(f"{name} must be {' or '.join(words)}, not {given}.")


def _named(kind: type) -> str:
    """A class in words: its name, or for a protocol what its docstring says."""
    if Protocol in kind.__bases__ and (text := kind.__doc__):
        return text[0].lower() + text[1:].rstrip(".")
    article = "an" if kind.__name__[0] in "AEIOUaeiou" else "a"
    return f"{article} {kind.__name__}"
