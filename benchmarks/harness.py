"""What the benchmarks share: the peers' environments, timers, and the table they print."""

import os
import platform
import subprocess
import sys
import tempfile
import time
import venv
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SHARED = Path(os.environ.get("LOCUSFIT_SHARED", ROOT.parent / "shared"))
PEERS = Path(os.environ.get("LOCUSFIT_PEERS", ROOT / ".peers"))
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS"), "1"
)


def peer_python(name, *install_steps):
    """The interpreter of a peer's own environment. Each step is a list of pip requirements."""
    folder = PEERS / name
    if not (folder / "installed").exists():
        venv.create(folder, with_pip=True)
        for step in install_steps:
            subprocess.run([folder / "bin/python", "-m", "pip", "install", "-q", *step], check=True)
        (folder / "installed").touch()
    return folder / "bin/python"


@dataclass
class Process:
    seconds: float
    cpu_seconds: float
    peak_mb: float
    output: str


def run_process(command, **environment):
    """Time a whole process, with BLAS left to choose its own kernel."""
    env = {
        k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    }
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start = time.perf_counter()
        child = subprocess.Popen(
            list(map(str, command)), env=env | environment, stdout=out, stderr=err
        )
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        if child.returncode:
            sys.exit(f"{command} failed:\n{err.read()[-3000:]}")
        return Process(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, out.read())


def best_seconds(function, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def hardware():
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    facts = {
        k.strip(): v.strip() for k, _, v in (line.partition(":") for line in text.splitlines())
    }
    vectors = "AVX-512" if "avx512f" in text else "AVX2" if "avx2" in text else platform.machine()
    name = facts.get("model name", platform.processor())
    return f"{name} (family {facts.get('cpu family', '?')}), {os.cpu_count()} cores, {vectors}"


def print_table(header, rows):
    """A Markdown table, ready for the docs."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(f"\nHardware: {hardware()}\n", flush=True)
