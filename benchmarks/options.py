"""Every option of `cis` and `trans` over the tidy run, so that a slow corner shows itself.

    python -m benchmarks.options [cis] [trans] [--sizes small large] [--via command python]

The command's time is the whole process. Python's is `read_study` and the mapping, once loaded.
"""

import argparse
import tempfile
from functools import cache, partial
from pathlib import Path

from benchmarks import inputs
from benchmarks.harness import best_seconds, print_table
from benchmarks.peers import run_locusfit

SIZES = {"small": (1, 120, 100), "large": (2, 358, 608)}  # tiles, samples, genes in a tile
FILES = ("covariates", "populations", "interaction", "groups", "region", "cnv")
SHARED_CASES = {
    "tidy": lambda _: {},
    "5% missing": lambda study: {"phenotypes": inputs.with_gaps(study, 0.05)},
    "imputed VCF": lambda study: {"genotypes": inputs.imputed_vcf(study)},
    "many contigs": lambda study: dict(
        zip(("genotypes", "phenotypes"), inputs.in_contigs(study), strict=True)
    ),
    "populations": lambda study: {
        "populations": inputs.labels(study, "population", ["A", "B"]),
        "covariates": None,
    },
    "copy numbers": lambda study: {"cnv": inputs.copy_numbers(study)},
    **{
        f"{name} {value}": lambda _, option={name: value}: option
        for name, value in (
            ("transform", "rank-normal"),
            ("transform", "none"),
            ("kinship", "always"),
            ("model", "dominant"),
            ("model", "genotypic"),
            ("test", "spearman"),
            ("expression_pcs", "auto"),
            ("genotype_pcs", 3),
        )
    },
}
CASES = {
    "cis": SHARED_CASES
    | {
        "independent": lambda _: {"independent": True},
        "fine_map": lambda _: {"fine_map": True},
        "interaction": lambda study: {"interaction": inputs.labels(study, "sex", ["F", "M"])},
        "groups": lambda study: {"groups": inputs.groups(study)},
        "all_pairs": lambda _: {"all_pairs": True},
    },
    "trans": SHARED_CASES | {"exclude_cis 0": lambda _: {"exclude_cis": 0}},
}


def through_command(command, arguments, repeats):
    words = [command, arguments.pop("genotypes"), arguments.pop("phenotypes")]
    for name, value in arguments.items():
        flag = "--" + name.replace("_", "-")
        words += [] if value is None else [flag] if value is True else [flag, value]
    with tempfile.TemporaryDirectory() as out:
        return run_locusfit(*words, "-o", out, repeats=repeats).seconds


def through_python(command, arguments, repeats):
    import locusfit as lf

    files = {n: arguments.pop(n) for n in ("genotypes", "phenotypes", *FILES) if n in arguments}
    mapper = getattr(lf, f"map_{command}")
    return best_seconds(lambda: mapper(lf.read_study(**files), **arguments), repeats)


@cache
def arguments_of(command, case, folder, size):
    study = inputs.tiled(folder, *SIZES[size])
    names = {
        "genotypes": "genotypes.bed",
        "phenotypes": "expression.bed",
        "covariates": "covariates.tsv",
    }
    return {name: study / file for name, file in names.items()} | CASES[command][case](study)


def main(folder, asked):
    timers = {"command": through_command, "python": through_python}
    for command in asked.commands:
        cases = [c for c in CASES[command] if c == "tidy" or any(word in c for word in asked.only)]
        given, columns = partial(arguments_of, command), {}
        for case in cases:  # compiles
            through_command(command, given(case, folder, "small") | {"permutations": 64}, 1)
        if "python" in asked.via:  # loads
            through_python(command, dict(given("tidy", folder, "small")), 1)
        for size in asked.sizes:
            for via in asked.via:
                times = [
                    timers[via](command, dict(given(c, folder, size)), asked.repeats) for c in cases
                ]
                ratios = (f"{seconds / times[0]:.2f}" for seconds in times[1:])
                columns[f"{size}, {via}"] = [f"{times[0]:.2f} s", *ratios]
        print_table((f"`{command}`", *columns), zip(cases, *columns.values(), strict=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commands", nargs="*", default=list(CASES))
    parser.add_argument("--sizes", nargs="+", default=list(SIZES))
    parser.add_argument("--via", nargs="+", default=["command", "python"])
    parser.add_argument("--only", nargs="+", default=[""])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder in which the inputs are kept")
    with tempfile.TemporaryDirectory() as scratch:
        asked = parser.parse_args()
        main(asked.keep or Path(scratch), asked)
