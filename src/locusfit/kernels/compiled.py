"""The one way a loop is compiled: cached on disk, and free of the interpreter lock."""

from collections.abc import Callable
from typing import Any

from numba import njit

from locusfit.kernels.cache import KernelCache


def _compiler(nogil: bool = True, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher = njit(nogil=nogil, error_model="numpy", **options)(function)
        dispatcher._cache = KernelCache(function)
        return dispatcher

    return decorate


kernel = _compiler()
# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
vector_kernel = _compiler(fastmath={"reassoc", "contract", "nsz"})
# For a few microseconds of work, handing the interpreter over costs more than it gains.
brief_kernel = _compiler(nogil=False)
inlined = _compiler(inline="always")

# Loops that allocate nothing can do without reference counts. Those are atomic, so threads that
# slice one shared array would contend for them, and they take long to compile.
_BORROWING: dict[str, Any] = {"_nrt": False, "no_cfunc_wrapper": True}

borrowing_kernel = _compiler(**_BORROWING)
# These can be called only from compiled code. Sums in a vector step may be reordered.
scalar_step = _compiler(**_BORROWING, no_cpython_wrapper=True)
vector_step = _compiler(
    **_BORROWING, no_cpython_wrapper=True, fastmath={"reassoc", "contract", "nsz"}
)
