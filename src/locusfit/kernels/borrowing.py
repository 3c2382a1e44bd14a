"""Compiling loops that allocate nothing, without reference counts.

Counts are atomic, so threads that slice one shared array would contend for them. They also make
up much of the code that has to be compiled.
"""

from typing import Any

from locusfit.kernels.compiled import _compiler

_BORROWING: dict[str, Any] = {"_nrt": False, "no_cfunc_wrapper": True}

borrowing_kernel = _compiler(**_BORROWING)
# These can be called only from compiled code. Sums in a vector step may be reordered.
scalar_step = _compiler(**_BORROWING, no_cpython_wrapper=True)
vector_step = _compiler(
    **_BORROWING, no_cpython_wrapper=True, fastmath={"reassoc", "contract", "nsz"}
)
