"""Known regulators and held-out error on ImmGen, over several seeds."""

import argparse
import sys

from benchmarks.harness import SHARED, print_table
from locusfit.regulation.lineage.programmes import FUSIONS
from locusfit.regulation.lineage.result import ERRORS
from locusfit.regulation.lineage.run import explain_by_lineage

KNOWN = {"Cd19": {"Ebf1", "Pax5"}, "Cd3e": {"Bcl11b", "Tcf7"}, "Csf1r": {"Cebpa", "Mafb"}}
FILES = ("expression.tsv.gz", "tree.tsv", "transcription_factors.tsv")
TIE = 0.01  # of the variance, which is about the standard error of a mean over the modules


def first_known(result, gene):
    ranks = result.strongest(gene)["regulator", "rank"].rows()
    return next((f"{name} ({rank})" for name, rank in ranks if name in KNOWN[gene]), None)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=[1, 2, 3])
    files = [SHARED / "data/lineage" / name for name in FILES]
    rows, passed = [], True
    for seed in parser.parse_args().seeds:
        result = explain_by_lineage(*files, seed=seed)
        found = [first_known(result, gene) for gene in KNOWN]
        errors = unfused, chosen, complete = result.fit.select(ERRORS).mean().row(0)
        passed &= all(found) and chosen < min(unfused, complete + TIE)
        fusions = " / ".join(str((result.fit["fusion"] == x).sum()) for x in FUSIONS)
        rows.append(
            [
                seed,
                *(name or "none" for name in found),
                *(f"{x:.3f}" for x in errors),
                result.record["chosen"]["lambda"],
                fusions,
                result.fit["switches_supported"].sum(),
            ]
        )
    levels = "Modules at γ / λ = " + " / ".join(f"{x:g}" for x in FUSIONS)
    header = ["No fusion", "Chosen", "Complete", "λ / λmax", levels, "With switches"]
    print_table(["Seed", *KNOWN, *header], rows)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
