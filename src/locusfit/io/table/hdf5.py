"""Refuses an HDF5 file on which the HDF5 library would hang or crash."""

import subprocess
import sys
from pathlib import Path

from locusfit.io.table.compression import damaged

PATIENCE_SECONDS = 20  # for one object, or a million of its strings
# The library loops for ever on a zeroed heap of strings, and only a process can be stopped there.
_TRIAL = """
import faulthandler, sys, h5py

def watch():
    faulthandler.dump_traceback_later(float(sys.argv[2]), exit=True)

def visit(name, item):
    try:
        watch()
        dict(item.attrs)
        if isinstance(item, h5py.Dataset) and item.dtype.hasobject:
            for first in range(0, len(item), 10**6):
                watch()
                item[first : first + 10**6]
    except Exception:
        pass  # the reader itself says what is wrong, if it needs this part

try:
    watch()
    with h5py.File(sys.argv[1]) as file:
        visit("/", file)
        file.visititems(visit)
except Exception:
    pass
"""


def check_hdf5(path: Path) -> None:
    """Read the file's structure and its strings in another process first."""
    command = [sys.executable, "-c", _TRIAL, str(path), str(PATIENCE_SECONDS)]
    trial = subprocess.run(command, capture_output=True, check=False)
    if trial.returncode < 0 or trial.stderr.startswith(b"Timeout"):
        raise damaged(path, "the HDF5 library hangs or crashes on it")
