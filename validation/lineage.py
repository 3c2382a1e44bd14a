"""Known regulators and held-out error on ImmGen, over several seeds."""

import argparse
import sys

from benchmarks.harness import SHARED, print_table
from locusfit.regulation.lineage.result import ERRORS
from locusfit.regulation.lineage.run import explain_by_lineage

KNOWN = {"Cd19": {"Ebf1", "Pax5"}, "Cd3e": {"Bcl11b", "Tcf7"}, "Csf1r": {"Cebpa", "Mafb"}}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=[0, 1, 2])
    folder = SHARED / "data/lineage"
    files = [
        folder / name for name in ("expression.tsv.gz", "tree.tsv", "transcription_factors.tsv")
    ]
    rows, passed = [], True
    for seed in parser.parse_args().seeds:
        result = explain_by_lineage(*files, seed=seed)
        found = [
            ", ".join(
                f"{name} ({rank})"
                for name, rank in result.strongest(gene)["regulator", "rank"].rows()
                if name in known
            )
            for gene, known in KNOWN.items()
        ]
        errors = result.fit.select(ERRORS).mean().row(0)
        passed &= all(found) and errors[1] < errors[0]
        switching = f"{result.fit['switches_supported'].sum()} of {len(result.fit)}"
        rows.append(
            [seed, *(names or "none" for names in found), *(f"{x:.3f}" for x in errors), switching]
        )
    print_table(["Seed", *KNOWN, "No fusion", "Partial", "Complete", "Modules with switches"], rows)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
