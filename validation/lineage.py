"""Does the tree help? Simulated lineages, then ImmGen and its known regulators."""

import argparse
import sys

from benchmarks.harness import SHARED, print_table
from locusfit import explain_by_lineage
from tests.regulation.lineage.simulated import simulated_lineage

KNOWN = {"Cd19": {"Ebf1", "Pax5"}, "Cd3e": {"Bcl11b", "Tcf7"}, "Csf1r": {"Cebpa", "Mafb"}}
FILES = ("expression.tsv.gz", "tree.tsv", "transcription_factors.tsv")
SIZES = ((40, 30), (40, 570), (80, 200))  # cell types and regulators
SCORES = ("Tree", "Shuffled", "No tree", "Helps")
TIE = 0.01  # of the variance, which is about the standard error of a mean over the modules


def scores(result):
    return result.held_out_r2.drop("module").mean().row(0)


def shown(result):
    helps = all(result.run["tree_beats"].values())
    return [*(f"{r2:.3f}" for r2 in scores(result)), "yes" if helps else "no"]


def first_known(result, gene):
    ranks = result.strongest(gene)["regulator", "rank"].rows()
    return next((f"{name} ({rank})" for name, rank in ranks if name in KNOWN[gene]), None)


def simulations():
    rows, passed = [], True
    for switching in (True, False):
        for types, regulators in SIZES:
            result = explain_by_lineage(**simulated_lineage(types, regulators, 20, switching))
            tree, shuffled, _ = scores(result)
            passed &= tree > shuffled if switching else not all(result.run["tree_beats"].values())
            rows.append(["yes" if switching else "no", types, regulators, *shown(result)])
    print_table(["Switches", "Cell types", "Regulators", *SCORES], rows)
    return passed


def immgen(seeds):
    files = [SHARED / "data/lineage" / name for name in FILES]
    rows, passed = [], True
    for seed in seeds:
        result = explain_by_lineage(*files, seed=seed)
        found = [first_known(result, gene) for gene in KNOWN]
        tree, _, none = scores(result)
        passed &= all(found) and tree > none - TIE
        switches = result.fit["switches_supported"].sum()
        rows.append([seed, *(name or "none" for name in found), *shown(result), switches])
    print_table(["Seed", *KNOWN, *SCORES, "Modules with switches"], rows)
    return passed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=[1, 2, 3])
    seeds = parser.parse_args().seeds
    return 0 if simulations() & immgen(seeds) else 1


if __name__ == "__main__":
    sys.exit(main())
