"""What a new user passes to the Python functions, and pipes in place of files."""

import inspect
import os
import re
from collections import Counter
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import locusfit as lf
from locusfit.cli.main import run
from locusfit.io.genotypes.write import write_vcf
from locusfit.regulation.motifs.promoters import genome_promoters

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(30, 3)), rng.normal(size=30)
EDGES = [(k // 2, k + 1) for k in range(29)]
SIM = lf.simulate_study(samples=30, variants=200, genes=6, chromosomes=1)
GENOTYPES = lf.ArrayGenotypes(SIM.sites, SIM.calls, SIM.samples)
VALUES, IDS = SIM.expression[:, 4:].to_numpy(), SIM.expression["phenotype_id"].to_list()
POSITIONS = SIM.expression.select(id="phenotype_id", chrom="#chr", pos="end")
COUNTS = pd.DataFrame(rng.poisson(50, VALUES.shape), IDS, list(SIM.samples))
CALLS = {
    "fit": (X, Y),
    "correlate": (X[:, 0], Y),
    "loess": (X[:, 0], Y),
    "kernel_regression": (X[:, 0], Y),
    "susie": (X, Y),
    "elastic_net": (X, Y),
    "elastic_net_cv": (X, Y),
    "group_lasso": (X, Y),
    "group_lasso_cv": (X, Y),
    "population_lasso": (X, Y, [0, 1] * 15),
    "population_lasso_cv": (X, Y, [0, 1] * 15),
    "tree_fused_lasso": (X, Y, EDGES, 1.0, 1.0),
    "tree_lambda_max": (X, Y, EDGES),
    "load_model": ("model.json",),
    "read_study": (GENOTYPES, SIM.expression),
    "extract": (GENOTYPES, SIM.expression),
    "ld": (GENOTYPES,),
    "impute": ("models", GENOTYPES),
    "coloc": ("result", "gwas.tsv"),
    "twas": ("models", "gwas.tsv"),
    "replicate": ("result", "pairs.tsv"),
    "prepare": (COUNTS, POSITIONS),
    "simulate_study": (30, 200, 6),
    "ArrayGenotypes": (SIM.sites, SIM.calls, SIM.samples),
}


@pytest.mark.parametrize("name", CALLS)
def test_every_parameter_is_named_and_documented(name):
    function = getattr(lf, name)
    text = inspect.getdoc(function.__init__ if inspect.isclass(function) else function)
    headings = [line for line in text.split("----------\n")[1].splitlines() if line[0] != " "]
    documented = ", ".join(headings).split(", ")
    assert sorted(documented) == sorted(inspect.signature(function).parameters)


@pytest.mark.parametrize("name", CALLS)
def test_a_wrong_kind_of_argument_says_what_to_pass(name):
    function = getattr(lf, name)
    signature = inspect.signature(function)
    good = signature.bind(*CALLS[name]).arguments
    for parameter in signature.parameters:
        with pytest.raises(lf.InputError, match=f"{parameter} must be .*, not a"):
            function(**good | {parameter: object()})


def test_no_public_function_hides_or_omits_a_parameter():
    functions = [getattr(lf, name) for name in lf.__all__]
    for function in filter(inspect.isfunction, functions):
        for name, parameter in inspect.signature(function).parameters.items():
            assert re.search(rf"\b{name}\b", function.__doc__), (function, name)
            assert parameter.annotation is not Any or name == "client", (function, name)


@pytest.mark.parametrize("function", [lf.map_cis, lf.map_trans, lf.train])
def test_a_run_refuses_a_wrong_folder_or_client(function):
    with pytest.raises(lf.InputError, match="out must be a path, not a DataFrame"):
        function(SIM.study(), COUNTS)
    with pytest.raises(lf.InputError, match=r"client must be a dask\.distributed\.Client"):
        function(SIM.study(), client="scheduler")


def test_a_refusal_is_in_the_users_words():
    with pytest.raises(lf.InputError, match=r"be a path or .* or what `prepare` .*, not an object"):
        lf.read_study(GENOTYPES, object())


@pytest.mark.filterwarnings("error")
def test_a_lazy_frame_is_read_without_a_warning():
    study = lf.read_study(GENOTYPES, SIM.expression.lazy())
    np.testing.assert_array_equal(study.values, SIM.study().values)


@pytest.mark.parametrize("kind", [np.int8, np.uint8, np.float32])
def test_masked_genotypes_are_missing(kind):
    hidden = np.random.default_rng(1).random(SIM.calls.shape) < 0.1
    arrays = np.ma.array(SIM.calls.astype(kind), mask=hidden), np.where(hidden, -1, SIM.calls)
    masked, marked = (
        lf.ld(lf.ArrayGenotypes(SIM.sites, values, SIM.samples), frequencies=True).table
        for values in arrays
    )
    assert_frame_equal(masked, marked)


def test_numpy_scalars_and_whole_floats_are_numbers():
    path = lf.elastic_net(X, Y, np.float32(1), n_lambdas=5.0, standardize=np.True_)
    np.testing.assert_array_equal(path.coef, lf.elastic_net(X, Y, 1, n_lambdas=5).coef)


def test_arrays_follow_the_order_of_array_genotypes():
    order = rng.permutation(30)
    genotypes = lf.ArrayGenotypes(SIM.sites, SIM.calls[:, order], np.array(SIM.samples)[order])
    study = lf.read_study(
        genotypes, VALUES[:, order], X[order], phenotype_positions=POSITIONS, interaction=Y[order]
    )
    np.testing.assert_array_equal(study.values, SIM.study().values)
    np.testing.assert_array_equal(study.covariates, X)
    np.testing.assert_array_equal(study.variable, Y)
    with pytest.raises(lf.InputError, match="6 phenotypes with a position by 30 samples"):
        lf.read_study(genotypes, VALUES.T, phenotype_positions=POSITIONS)
    with pytest.raises(lf.InputError, match=r"pandas\.DataFrame\(array"):
        lf.read_study("genotypes.vcf", VALUES)


def test_the_result_of_prepare_is_phenotypes():
    prepared = lf.prepare(COUNTS, POSITIONS)
    expected = lf.read_study(GENOTYPES, prepared.expression).values
    np.testing.assert_array_equal(lf.read_study(GENOTYPES, prepared).values, expected)
    assert lf.extract(GENOTYPES, prepared, genes=IDS[0]).table.shape == (30, 2)


@pytest.mark.parametrize("first", [0, 1, 101])
@pytest.mark.parametrize("turned", [False, True])
def test_integer_sample_labels(first, turned):
    labels = range(first, first + 30)
    tables = [
        pd.DataFrame(VALUES, IDS, labels),
        pd.DataFrame([Y, np.arange(30) % 2], ["age", "sex"], labels),
    ]
    study = lf.read_study(
        lf.ArrayGenotypes(SIM.sites, SIM.calls, labels),
        *(table.T if turned else table for table in tables),
        phenotype_positions=POSITIONS,
        populations=pd.Series(["a", "b"] * 15, labels),
        samples=list(labels[1:]),
    )
    rows = np.array(study.samples, int) - first
    assert sorted(rows) == list(range(1, 30))
    np.testing.assert_array_equal(study.values, SIM.study().values[:, rows])
    np.testing.assert_array_equal(study.covariates, np.c_[Y[rows], rows % 2])
    assert list(study.populations) == ["ab"[row % 2] for row in rows]


def test_row_numbers_are_not_taken_for_other_integer_labels():
    genotypes = lf.ArrayGenotypes(SIM.sites, SIM.calls, range(1, 31))
    with pytest.raises(lf.InputError, match="only numbered"):
        lf.read_study(genotypes, pd.DataFrame(VALUES.T, columns=IDS))
    genotypes = lf.ArrayGenotypes(SIM.sites, SIM.calls, range(30))
    covariates = pd.DataFrame({"person": range(29, -1, -1), "age": Y[::-1]})
    study = lf.read_study(genotypes, pd.DataFrame(VALUES, IDS), covariates)
    np.testing.assert_array_equal(study.covariates[:, 0], Y[np.array(study.samples, int)])


def test_scratch_may_be_text(tmp_path):
    write_vcf(tmp_path / "g.vcf", SIM.sites, SIM.calls, SIM.samples)
    lf.read_study(tmp_path / "g.vcf", SIM.expression, scratch=str(tmp_path / "scratch"))
    assert list((tmp_path / "scratch").rglob("store.json"))


def piped(stack, text):
    reading, writing = os.pipe()
    os.write(writing, text.encode())
    os.close(writing)
    stack.callback(os.close, reading)
    return f"/dev/fd/{reading}"


@pytest.mark.parametrize("command", ["cis", "extract", "ld"])
def test_every_table_may_be_a_pipe(command, tmp_path):
    renamed = [f"rna_{name}" for name in SIM.samples]
    calls = pd.DataFrame(SIM.calls, SIM.sites["variant_id"].to_list(), list(SIM.samples))
    calls.to_csv(tmp_path / "calls.csv")
    tables = {
        "--variant-positions": SIM.sites.select(
            "chrom", "pos", name=pl.format("x{}", "pos"), other="variant_id"
        ),
        "--samples": pl.DataFrame({"sample": SIM.samples[1:]}),
    }
    names = SIM.sites.select("variant_id", "pos").head(3)
    if command == "ld":
        tables["--proxies"] = names
    else:
        tables |= {
            "": pl.DataFrame({"sample": renamed, **dict(zip(IDS, VALUES, strict=True))}),
            "--phenotype-positions": POSITIONS.with_columns(symbol=pl.format("N{}", "id")),
            "--sample-map": pl.DataFrame({"rna": renamed, "dna": SIM.samples}),
            "--covariates": SIM.covariates,
        }
    if command == "extract":
        tables |= {"--variants": names, "--genes": pl.DataFrame({"gene": ["Ngene1"], "x": [1]})}
    written = []
    for kind in ("file", "pipe"):
        out = tmp_path / kind
        arguments = [command, str(tmp_path / "calls.csv"), "-o", str(out)]
        with ExitStack() as stack:
            for option, table in tables.items():
                table.write_csv(path := tmp_path / f"table{option}.csv")
                given = piped(stack, path.read_text()) if kind == "pipe" else str(path)
                arguments.append(f"{option}={given}" if option else given)
            assert run(arguments) == 0
        written.append((out / "genes.tsv" if command == "cis" else out).read_text())
    assert written[0] == written[1]
    assert written[0].count("\n") > 1


def test_dates_can_be_smoothed_over():
    days = np.arange(30.0)
    dates = days.astype(int).astype("datetime64[D]")
    days[3], dates[3] = np.nan, np.datetime64("NaT")
    np.testing.assert_array_equal(lf.loess(dates, Y).fitted, lf.loess(days, Y).fitted)


def test_no_class_name_is_used_twice():
    files = Path(lf.__file__).parent.rglob("*.py")
    names = Counter(n for f in files for n in re.findall(r"(?m)^class (\w+)", f.read_text("utf-8")))
    assert [name for name, count in names.items() if count > 1] == []


def test_modules_may_be_a_pipe():
    genes, types = [f"g{k}" for k in range(30)], [f"t{k}" for k in range(8)]
    expression = pd.DataFrame(rng.normal(size=(30, 8)), genes, types)
    inputs = expression, list(pairwise(types)), genes[:3]
    modules = {gene: "ab"[k % 2] for k, gene in enumerate(genes)}
    text = "gene,module\n" + "".join(f"{gene},{name}\n" for gene, name in modules.items())
    with ExitStack() as stack:
        from_pipe, from_dict = (
            lf.explain_by_lineage(*inputs, modules=given, lam=0.5, fusion=1.0)
            for given in (piped(stack, text), modules)
        )
    assert from_pipe.weights.equals(from_dict.weights)


def test_a_genome_may_be_a_pipe():
    genes = pl.DataFrame({"id": ["g"], "chrom": ["1"], "start": [5], "end": [8], "strand": ["+"]})
    with ExitStack() as stack:
        assert genome_promoters(piped(stack, ">1\nACGTTTTT\n"), genes, ["g"], 3) == {"g": "CGT"}
