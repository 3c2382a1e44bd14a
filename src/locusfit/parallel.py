"""One pool of threads that nested loops share."""

import os
import threading
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from types import TracebackType
from typing import Any, Self, TypeVar

from threadpoolctl import threadpool_limits

from locusfit.errors import InputError
from locusfit.progress import progress_bar

Item = TypeVar("Item")
Result = TypeVar("Result")


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Workers:
    """At most `threads` running threads, however deeply `map` is nested.

    As a context manager it holds BLAS to one thread, so that rounding does not depend on the
    number of cores. `Workers(1)` is a plain loop and can be used without entering it.
    """

    def __init__(self, threads: int | None = None) -> None:
        if threads is not None and threads < 1:
            raise InputError(f"--threads must be at least 1, not {threads}.")
        self.threads = threads or usable_cores()
        self._pool = ThreadPoolExecutor(self.threads * 4)
        self._free_cores = threading.Semaphore(self.threads - 1)
        self._stopped = threading.Event()

    def __enter__(self) -> Self:
        self._blas = threadpool_limits(1, user_api="blas")
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._stopped.set()
        self._pool.shutdown(cancel_futures=True)
        self._blas.restore_original_limits()

    def map(
        self, function: Callable[[Item], Result], items: Iterable[Item], most: int | None = None
    ) -> list[Result]:
        """Results in order, with at most `most` items in progress. The caller works too."""
        pending = list(enumerate(items))[::-1]
        results: list[Any] = [None] * len(pending)
        room = min(most or self.threads, self.threads) - 1
        helpers: list[Future[None]] = []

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

        def assist() -> None:
            try:
                while pending:
                    work_on_one()
            finally:
                self._free_cores.release()

        while pending:
            while len(helpers) < min(room, len(pending) - 1) and self._free_cores.acquire(False):
                helpers.append(self._pool.submit(assist))
            work_on_one()
        if helpers:
            # While it waits, this thread lends its core to the loops nested in the last items.
            self._free_cores.release()
            wait(helpers)
            self._free_cores.acquire()
        for helper in helpers:
            helper.result()
        return results

    def track(
        self, label: str, function: Callable[[Item], Result], items: Collection[Item]
    ) -> list[Result]:
        """As `map`, under a progress bar that counts the items."""
        with progress_bar(label, len(items)) as advance:
            return self.map(lambda item: (function(item), advance(1))[0], items)
