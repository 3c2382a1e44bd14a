"""Notices an input that changes while it is in use, so that no result mixes two versions."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from inspect import signature
from pathlib import Path
from typing import Any, cast

from locusfit.errors import InputError
from locusfit.parameters import Function

Stamp = str | None
Stamps = Mapping[Path, Stamp]
_OUTPUTS = ("out", "scratch")


def stamp(file: Path | int) -> Stamp:
    """Text that any write to a file or descriptor changes, or None if the file is gone."""
    try:
        status = os.stat(file)
    except FileNotFoundError:
        return None
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def stamps_of(paths: Iterable[Path]) -> dict[Path, Stamp]:
    return {path.resolve(): stamp(path) for path in paths}


def changed_error(path: Path) -> InputError:
    return InputError(
        f"{path} changed while it was in use, so the result could have mixed two versions. Start "
        "again once nothing is writing to it."
    )


@contextmanager
def unchanged(paths: Iterable[Path]) -> Iterator[None]:
    """Raise if a file changes during the block, also in place of an error that this caused."""
    before = {path: stamp(path) for path in paths}

    def check() -> None:
        for path, earlier in before.items():
            if stamp(path) != earlier:
                raise changed_error(path)

    try:
        yield
    except Exception:
        check()
        raise
    check()


def steady_inputs(function: Function) -> Function:
    """Hold each file that an argument names to `unchanged` for the length of the call."""
    names = list(signature(function).parameters)

    @wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        given = dict(zip(names, args, strict=False)) | options
        paths = [
            os.path.expanduser(value)
            for name, value in given.items()
            if isinstance(value, str | os.PathLike) and name not in _OUTPUTS
        ]
        with unchanged(map(Path, filter(os.path.isfile, paths))):
            return function(*args, **options)

    return cast(Function, call)
