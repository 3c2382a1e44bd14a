"""Runs a job's chunks on dask.distributed. Workers read their own region of the genotypes."""

import asyncio
import logging
import math
import pickle
import secrets
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from locusfit.errors import InputError, import_extra
from locusfit.parallel import Workers, blas_threads
from locusfit.qtl.runner.job import ChunkTables, Job
from locusfit.version import __version__

_ANSWER_SECONDS = 10
_POLL_SECONDS, _CHECK_SECONDS = 0.01, 0.5
_PATIENCE, _PATIENCE_SETTING = "30s", "distributed.scheduler.no-workers-timeout"
_loading = threading.Lock()
_latest_job: dict[str, Job] = {}


@contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """A client of the scheduler at `address`, or None without one."""
    if address is None:
        yield None
        return
    distributed = import_extra("distributed", "dask", "--scheduler")
    with ExitStack() as stack:
        stack.callback(logging.disable, logging.NOTSET)
        logging.disable(logging.ERROR)  # Dask logs a traceback for each failure that is worded here
        try:
            asyncio.run(asyncio.wait_for(_greet(address), _ANSWER_SECONDS))
            client = distributed.Client(address, timeout=_ANSWER_SECONDS, set_as_default=False)
        except Exception as error:  # whatever listens there can fail the handshake in any way
            raise InputError(
                f"No Dask scheduler answers at {address} ({_first_line(error)}). Check the "
                "address, and that the scheduler is running."
            ) from error
        stack.callback(_quietly, client.close, timeout=_ANSWER_SECONDS)
        yield client


async def _greet(address: str) -> None:
    """Dask's own time limit misses a port that takes the call and then says nothing."""
    from distributed import Security, connect

    security = Security().get_connection_args("client")
    await (await connect(address, timeout=_ANSWER_SECONDS, **security)).close()


def run_on_cluster(
    job: Job, indices: Sequence[int], client: Any
) -> Generator[tuple[int, ChunkTables], None, None]:
    """Each chunk's tables, as they finish. The scheduler repeats a chunk whose worker dies."""
    distributed = import_extra("distributed", "dask", "A Dask client")
    watch, token = _ClusterWatch(client), secrets.token_hex(8)
    watch.check()
    # The job is a task, not scattered data, so that it outlives any one worker.
    payload = client.submit(bytes, pickle.dumps(job), key=f"locusfit-job-{token}")
    running = {
        client.submit(
            _run_chunk, payload, token, index, __version__, key=f"locusfit-{token}-{index}"
        ): index
        for index in indices
    }
    # Results are fetched in the background, since fetching one whose worker has died would block.
    finished = distributed.as_completed(
        list(running), loop=client.loop, with_results=True, raise_errors=False
    )
    try:
        while running:
            if not finished.has_ready():
                watch.check()
                time.sleep(_POLL_SECONDS)
                continue
            future, result = next(finished)
            if isinstance(result, tuple):  # as sys.exc_info gives it
                if isinstance(result[1], distributed.KilledWorker):
                    raise _stopped("Each Dask worker that took a chunk died, perhaps out of memory")
                raise result[1].with_traceback(result[2])
            if isinstance(result, BaseException):
                raise _stopped("The Dask scheduler was lost, or cancelled the work")
            yield running.pop(future), result
            future.release()
    finally:
        # Releasing cancels them, and unlike `cancel` needs no answer from the scheduler.
        for future in (payload, *running):
            future.release()


class _ClusterWatch:
    """Raises when the scheduler stops answering, or has had no worker for too long."""

    def __init__(self, client: Any) -> None:
        import dask.config
        from dask.utils import parse_timedelta
        from distributed import LocalCluster

        self._client, self._checked, self._staffed = client, -math.inf, time.monotonic()
        self._patience = parse_timedelta(dask.config.get(_PATIENCE_SETTING, None) or _PATIENCE)
        # Workers that a batch system has queued may take any time to come.
        self._queued = not isinstance(client.cluster, LocalCluster | None)

    def check(self) -> None:
        client, now = self._client, time.monotonic()
        if now - self._checked < _CHECK_SECONDS:
            return
        self._checked = now
        try:
            workers = client.sync(client.scheduler.ncores, callback_timeout=2 * self._patience)
        except Exception as error:  # a client that has lost its scheduler fails in many ways
            raise _stopped("The Dask scheduler no longer answers") from error
        if workers:
            self._queued = False
        if workers or (self._queued and client.cluster.plan):
            self._staffed = now
        elif now - self._staffed > self._patience:
            raise _stopped(
                f"The Dask scheduler has had no workers for {self._patience:g} s (to wait longer, "
                f"raise Dask's setting {_PATIENCE_SETTING})"
            )


def _stopped(cause: str) -> InputError:
    return InputError(
        f"{cause}. Finished chunks are kept in the output folder: run again to go on."
    )


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0] or "timed out"


def _quietly(function: Callable[..., object], **options: object) -> None:
    with suppress(Exception):
        function(**options)


def _run_chunk(payload: bytes, token: str, index: int, version: str) -> ChunkTables:
    if version != __version__:
        raise InputError(
            f"A worker has locusfit {__version__}, but this is {version}. Install the same."
        )
    with _loading:
        if token not in _latest_job:  # unpickled once, so that its permutations serve every chunk
            _latest_job.clear()
            _latest_job[token] = pickle.loads(payload)
        job = _latest_job[token]
    with blas_threads(1):
        return job.run(index, Workers(1), lambda _: None)
