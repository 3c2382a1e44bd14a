"""`locusfit demo`."""

import sys
from pathlib import Path

from locusfit.cli.study_options import NoReport, Out, Replace


def demo(
    *,
    out: Out = Path("locusfit-demo"),
    seed: int = 1,
    replace: Replace = False,
    no_report: NoReport = False,
) -> None:
    """Simulate a small study with known eQTLs, map it, and say how many were recovered.

    Parameters
    ----------
    seed
        Seed of the simulation.
    """
    from locusfit.qtl.tools.demo import run_demo

    outcome = run_demo(out, seed, report=not no_report, replace=replace)
    print(
        f"{outcome.result}\n\nResults are in {out}, and the simulated files in {out / 'study'}\n",
        file=sys.stderr,
    )
    print(outcome)
