"""Runs a job's chunks on dask.distributed. Workers read their own region of the genotypes."""

import pickle
import secrets
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from threadpoolctl import threadpool_limits

from locusfit.errors import InputError, import_extra
from locusfit.parallel import Workers
from locusfit.qtl.runner.job import ChunkTables, Job
from locusfit.version import __version__

_CONNECT_SECONDS = 10
_loading = threading.Lock()
_latest_job: dict[str, Job] = {}


@contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """A client of the scheduler at `address`, or None without one."""
    if address is None:
        yield None
        return
    distributed = import_extra("distributed", "dask", "--scheduler")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from error
    with client:
        yield client


def run_on_cluster(
    job: Job, indices: Sequence[int], client: Any
) -> Iterator[tuple[int, ChunkTables]]:
    """Each chunk's tables, as they finish. The scheduler repeats a chunk whose worker dies."""
    distributed = import_extra("distributed", "dask", "A Dask client")
    token = secrets.token_hex(8)
    # The job is a task, not scattered data, so that it outlives any one worker.
    payload = client.submit(bytes, pickle.dumps(job), key=f"locusfit-job-{token}")
    running = {
        client.submit(
            _run_chunk, payload, token, index, __version__, key=f"locusfit-{token}-{index}"
        ): index
        for index in indices
    }
    try:
        for future in distributed.as_completed(list(running), loop=client.loop):
            yield running.pop(future), future.result()
            future.release()
    finally:
        client.cancel([payload, *running])


def _run_chunk(payload: bytes, token: str, index: int, version: str) -> ChunkTables:
    if version != __version__:
        raise InputError(
            f"A worker has locusfit {__version__}, but this is {version}. Install the same."
        )
    with _loading:
        if token not in _latest_job:  # unpickled once, so that its permutations serve every chunk
            _latest_job.clear()
            _latest_job[token] = pickle.loads(payload)
            threadpool_limits(1, user_api="blas")
        job = _latest_job[token]
    return job.run(index, Workers(1), lambda _: None)
