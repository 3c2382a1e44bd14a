"""Compiled kernels on disk, safe for many jobs at once. No fault of the cache stops a run.

Numba's own cache numbers a function's signatures in a shared index, so two jobs can give one
number to different code. It also trusts damaged files, raises on a full disk, and does not notice
a change in a kernel that is called from another file. Here an entry is one file, named by all that
its code depends on, that starts with its own checksum.
"""

import hashlib
import itertools
import pickle
import re
import secrets
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.bytecode import FunctionIdentity
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.misc.appdirs import AppDirs

_CHECKSUM_BYTES = 32

# Symbols are told apart by a counter. If every process starts it at 1, entries that different jobs
# compiled can give one name to different code.
FunctionIdentity._unique_ids = itertools.count(secrets.randbits(48))


class KernelCache(NullCache):
    """What a Numba dispatcher asks for compiled code, and hands new code to."""

    def __init__(self, function: Callable[..., Any]) -> None:
        source = Path(function.__code__.co_filename)
        self._closure = [cell.cell_contents for cell in function.__closure__ or ()]
        self._folders = (
            Path(numba.config.CACHE_DIR or source.with_name("__pycache__"), "locusfit"),
            Path(AppDirs("numba", appauthor=False).user_cache_dir, "locusfit"),
        )
        install = _digest(source, sys.version, numba.__version__, np.__version__)
        self._kernel = f"{source.stem}.{function.__name__}-{install}"
        self._current = f"{self._kernel}-{_source_digest(source)}"
        self._line = function.__code__.co_firstlineno

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Compiled code needs only the runtime. The compiler's registries take long to load.
        rtsys.initialize(context)
        name = self._name(signature, context.codegen())
        for folder in self._folders:
            with suppress(OSError):
                content = (folder / name).read_bytes()
                checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
                if checksum == _checksum(name, payload):
                    return CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # it holds addresses in this process
            return
        name, payload = self._name(signature, compiled.codegen), dumps(compiled._reduce())
        for folder in self._folders:
            with suppress(OSError):
                _write(folder / name, _checksum(name, payload) + payload)
                for entry in folder.glob(f"{self._kernel}-*"):
                    if not entry.name.startswith(self._current):
                        entry.unlink(missing_ok=True)
                return

    def _name(self, signature: Any, codegen: Any) -> str:
        key = _digest(self._line, signature, codegen.magic_tuple(), dumps(self._closure))
        return f"{self._current}-{key}.nbc"


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_suffix(f".{secrets.token_hex(8)}")
    try:
        scratch.write_bytes(content)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def _checksum(name: str, payload: bytes) -> bytes:
    return hashlib.sha256(name.encode() + payload).digest()


def _digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


@cache
def _source_digest(source: Path) -> str:
    """A digest of a module, and of each module beside it that it imports, however indirectly."""
    texts, pending = {}, [source]
    while pending:
        if (path := pending.pop()).name not in texts and path.is_file():
            texts[path.name] = text = path.read_text(encoding="utf-8")
            imports = re.findall(r"^\s*(?:from|import) [\w., ]+(?:\([^)]*\))?", text, re.MULTILINE)
            words = set(re.findall(r"\w+", " ".join(imports)))
            pending += [path.with_name(f"{word}.py") for word in words]
    return _digest(sorted(texts.items()))
