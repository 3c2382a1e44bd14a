"""One pool of threads that nested loops share."""

import os
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, nullcontext
from functools import wraps
from inspect import signature
from itertools import chain, pairwise
from types import TracebackType
from typing import Any, Self, TypeVar, cast

from threadpoolctl import ThreadpoolController

from locusfit.errors import InputError
from locusfit.progress import progress_bar

Item = TypeVar("Item")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

# What BLAS, OpenMP and polars read as they load, to size their pools of threads.
_POOL_SIZES = (
    "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS", "POLARS_MAX_THREADS", "RAYON_NUM_THREADS",
)  # fmt: skip
_blas_lock = threading.Lock()
_blas_limits: list[int] = []
_blas_defaults: list[tuple[Any, int]] = []


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def limit_libraries(threads: int) -> None:
    """Keep every library that this process has yet to load to `threads`, or any lower setting."""
    for name in _POOL_SIZES:
        fallback = "" if name.startswith(("POLARS", "RAYON")) else os.getenv("OMP_NUM_THREADS", "")
        given = os.getenv(name, fallback)
        limit = int(given) if given.isdecimal() and int(given) else usable_cores()
        os.environ[name] = str(min(threads, limit))


@contextmanager
def blas_threads(threads: int) -> Iterator[None]:
    """Hold BLAS to at most `threads`. Where blocks overlap, on any thread, the lowest applies."""
    # SciPy brings a second BLAS, which would escape the limit if it were loaded later.
    import scipy.linalg  # noqa: F401

    def apply() -> None:
        for library, default in _blas_defaults:
            if (wanted := min([default, *_blas_limits])) != library.num_threads:
                library.set_num_threads(wanted)

    with _blas_lock:
        if not _blas_limits:
            found = ThreadpoolController().select(user_api="blas").lib_controllers
            _blas_defaults[:] = [(library, library.num_threads or 1) for library in found]
        _blas_limits.append(threads)
        apply()
    try:
        yield
    finally:
        with _blas_lock:
            _blas_limits.remove(threads)
            apply()


def read_ahead(items: Iterable[Item]) -> Iterator[Item]:
    """The items, each made on another thread while the one before is in use."""
    source, end = iter(items), object()
    if os.getenv("POLARS_MAX_THREADS") == "1":  # as `--threads 1` sets it
        yield from source
        return
    pool = ThreadPoolExecutor(1)
    try:
        coming = pool.submit(next, source, end)
        while (item := coming.result()) is not end:
            coming = pool.submit(next, source, end)
            yield cast(Item, item)
    finally:
        # The collector may close an abandoned reader on any thread, where a join could deadlock.
        pool.shutdown(wait=False)


def map_behind(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """As `map`, on another thread while this one makes the next item and may close its source."""
    if os.getenv("POLARS_MAX_THREADS") == "1":
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(1)
    try:
        started = chain((pool.submit(function, item) for item in items), [Future()])
        yield from (earlier.result() for earlier, _ in pairwise(started))
    finally:
        pool.shutdown(wait=False)


def keeps_to_threads(function: Function) -> Function:
    """Make the function's `threads` argument bind BLAS too, for the whole call."""
    names = list(signature(function).parameters)

    @wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        threads = (dict(zip(names, args, strict=False)) | options).get("threads")
        with blas_threads(_checked(threads)) if isinstance(threads, int) else nullcontext():
            return function(*args, **options)

    return cast(Function, call)


def _checked(threads: int) -> int:
    if threads < 1:
        raise InputError(f"--threads must be at least 1, not {threads}.")
    return threads


class Workers:
    """At most `threads` running threads, however deeply `map` is nested.

    As a context manager it holds BLAS to one thread, so that rounding does not depend on the
    number of cores. `Workers(1)` is a plain loop and can be used without entering it.
    """

    def __init__(self, threads: int | None = None) -> None:
        self.threads = usable_cores() if threads is None else _checked(threads)
        self._pool = ThreadPoolExecutor(self.threads * 4)
        self._free_cores = threading.Semaphore(self.threads - 1)
        self._stopped = threading.Event()

    def __enter__(self) -> Self:
        self._blas = ExitStack()
        self._blas.enter_context(blas_threads(1))
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._stopped.set()
        self._pool.shutdown(cancel_futures=True)
        self._blas.close()

    def map(
        self, function: Callable[[Item], Result], items: Iterable[Item], most: int | None = None
    ) -> list[Result]:
        """Results in order, with at most `most` items in progress. The caller works too."""
        pending = list(enumerate(items))[::-1]
        results: list[Any] = [None] * len(pending)
        room = min(most or self.threads, self.threads) - 1
        helpers: list[Future[None]] = []
        working = [False]  # for each thread at work, whether leaving will free its core

        def work_on_one() -> None:
            if self._stopped.is_set():
                raise CancelledError
            try:
                index, item = pending.pop()
            except IndexError:
                return
            try:
                results[index] = function(item)
            except BaseException:
                pending.clear()
                raise

        def leave() -> None:
            """Free a core for the loops nested in the last items. The last to leave keeps its own
            for the caller, who may hold a lock that every other core is waiting for."""
            if working.pop():
                self._free_cores.release()

        def assist() -> None:
            try:
                while pending:
                    work_on_one()
            finally:
                leave()

        while pending:
            while len(helpers) < min(room, len(pending) - 1) and self._free_cores.acquire(False):
                working.append(True)
                helpers.append(self._pool.submit(assist))
            work_on_one()
        leave()
        wait(helpers)
        for helper in helpers:
            helper.result()
        return results

    def track(
        self, label: str, function: Callable[[Item], Result], items: Collection[Item]
    ) -> list[Result]:
        """As `map`, under a progress bar that counts the items."""
        with progress_bar(label, len(items)) as advance:
            return self.map(lambda item: (function(item), advance(1))[0], items)
