"""Every pair of options of `cis` gives the right result, or is refused at once with the reason."""

import math
import signal
from dataclasses import replace
from functools import cache
from itertools import combinations

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import locusfit as lf
from locusfit.qtl.runner import chunks
from tests.qtl.cis import planted
from tests.qtl.cis.planted import Twin

INPUTS = ("populations", "interaction", "cnv", "groups")
FLAGS = ("independent", "fine_map", "all_pairs")
QUESTIONS = ("kinship", "counts", "contexts", *INPUTS, *FLAGS)
WAYS = ("region", "resume", "shards", "dask")  # none may change an answer
REFUSED = {
    ("counts", "interaction"): "--family negbin does not go with --interaction: its weights",
    ("contexts", "populations"): "--populations does not go with {context}: effects are compared",
    ("contexts", "interaction"): "--interaction does not go with {context}: sharing",
    ("contexts", "cnv"): "--cnv does not go with {context}: sharing",
    ("interaction", "independent"): "--independent does not go with --interaction: it resolves",
    ("interaction", "fine_map"): "--fine-map does not go with --interaction: it resolves",
}
LABELS = ("phenotype_id", "context", "population", "variant_type")
TABLES = ("genes", "significant_pairs", "pairs", "signals", "credible_sets")
COMPARISONS = ("sharing", "population_effects", "snp_and_cnv", "covariates")
AMONG_THE_GENES_OF_A_RUN = ("qval", "posterior_mean", "posterior_sd", "lfsr")


@pytest.fixture(scope="module", autouse=True)
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    planted.write_files(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        yield
    in_python.cache_clear()


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    where = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    folder = tmp_path_factory.mktemp("dask")
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=2, processes=False, local_directory=folder, **where
    ) as cluster:
        yield cluster.scheduler_address


def arguments(chosen, context="liver"):
    """The phenotypes, the other inputs and the options. Relatives are modelled by default."""
    inputs = {name: f"{name}.tsv" for name in INPUTS if name in chosen}
    inputs["covariates"] = "covariates.tsv"
    options = {"permutations": 200, "gene_alpha": 0.001, "threads": 1}
    options |= {name: True for name in FLAGS if name in chosen}
    if "kinship" not in chosen:
        options["kinship"] = "none"
    if "counts" in chosen:
        options["family"], inputs["library_sizes"] = "negbin", "library_sizes.tsv"
    if "region" in chosen:
        inputs["region"] = planted.REGION
    scale = "counts" if "counts" in chosen else "logs"
    return f"{scale}.{'{context}' if 'contexts' in chosen else context}.tsv", inputs, options


def command(chosen, out):
    phenotypes, inputs, options = arguments(chosen)
    words = [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in (inputs | options).items()
    ]
    return ["cis", "g.vcf", phenotypes, "-o", out, *words]


@cache
def in_python(chosen, context="liver"):
    phenotypes, inputs, options = arguments(chosen, context)
    return lf.map_cis(lf.read_study("g.vcf", phenotypes, **inputs), **options)


@pytest.mark.parametrize("chosen", REFUSED, ids="+".join)
def test_a_refusal_comes_before_any_file_is_read(cli, tmp_path, monkeypatch, chosen):
    with pytest.raises(lf.InputError, match=REFUSED[chosen]) as refusal:
        in_python(chosen)
    monkeypatch.chdir(tmp_path)
    outcome = cli(*command(chosen, "out"), "--shard", "1/2")
    assert (outcome.status, outcome.err) == (2, f"locusfit: error: {refusal.value}\n")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "chosen", [pair for pair in combinations(QUESTIONS, 2) if pair not in REFUSED], ids="+".join
)
def test_two_questions(cli, tmp_path, chosen):
    outcome = cli(*command(chosen, tmp_path))
    assert outcome.status == 0, outcome.err
    result = lf.load_result(tmp_path)
    assert "report.html" in result.run["files"]
    check_answers(result, chosen)
    assert_same(result, in_python(chosen))
    for context in planted.CONTEXTS if "contexts" in chosen else ():
        alone = in_python(tuple(name for name in chosen if name != "contexts"), context)
        for name in TABLES:
            if (table := getattr(alone, name)) is not None:
                own = getattr(result, name).filter(context=context).drop("context", "^.*_overall$")
                assert_frame_equal(own, table, rel_tol=1e-4)


@pytest.mark.parametrize(
    "chosen",
    [pair for pair in combinations(QUESTIONS + WAYS, 2) if pair[1] in WAYS],
    ids="+".join,
)
def test_a_way_of_running_changes_no_table(cli, request, tmp_path, monkeypatch, chosen):
    words, reused = [*command(chosen, tmp_path), "--no-report"], 0
    expected = in_python(tuple(name for name in chosen if name in QUESTIONS), "liver")
    if "dask" in chosen:
        words += ["--scheduler", request.getfixturevalue("scheduler")]
        monkeypatch.setattr(chunks, "run_on_cluster", remote := Spy(chunks.run_on_cluster))
    shards = [["--shard", "1/2"], ["--shard", "2/2"]] if "shards" in chosen else []
    if "resume" in chosen:
        stage = "follow-up" if {"independent", "fine_map"} & set(chosen) else "scan"
        with monkeypatch.context() as patch:
            patch.setattr(chunks.ChunkStore, "put", interrupting(stage))
            assert cli(*words, *(shards[0] if shards else ())).status == 130
        reused = 4 if stage == "follow-up" else 1
    for shard in shards:
        assert cli(*words, *shard).status == 0
        reused = 1 if "region" in chosen else 3
    assert [path.name for path in tmp_path.iterdir()] == [".locusfit"] * bool(reused)
    assert cli(*words).status == 0
    result = lf.load_result(tmp_path)
    assert result.run["chunks"]["reused"] == reused and not (tmp_path / ".locusfit").exists()
    assert "dask" not in chosen or remote.called
    genes = planted.GROUP[: 1 + ("groups" in chosen)] if "region" in chosen else None
    assert_same(result, expected, genes)


class Spy:
    def __init__(self, function):
        self.function, self.called = function, False

    def __call__(self, *arguments):
        self.called = True
        return self.function(*arguments)


def interrupting(stage, put=chunks.ChunkStore.put):
    """Ctrl-C, as soon as a chunk of this stage is stored."""

    def put_then_interrupt(store, index, tables):
        put(store, index, tables)
        if store.folder.name == stage:
            signal.raise_signal(signal.SIGINT)

    return put_then_interrupt


def assert_same(found, expected, genes=None):
    for name in TABLES + COMPARISONS:
        ours, theirs = getattr(found, name), getattr(expected, name)
        assert (ours is None) == (theirs is None), name
        if ours is not None and genes and name != "covariates":
            theirs = theirs.filter(pl.col("phenotype_id").is_in(genes))
            ours, theirs = (t.drop(AMONG_THE_GENES_OF_A_RUN, strict=False) for t in (ours, theirs))
        if ours is not None:
            assert_frame_equal(ours, theirs, check_exact=not genes)


def check_answers(result, chosen):
    parts = 3 if "populations" in chosen else 2 if "contexts" in chosen else 1
    assert len(result.genes) == len(planted.PLACES) * parts * (2 if "cnv" in chosen else 1)
    for row in result.genes.iter_rows(named=True):
        models = (name in chosen for name in ("kinship", "counts", "interaction"))
        twin = Twin(*map(row.get, LABELS), *models)
        window = planted.window(twin.gene, twin.variant_type)
        if not window:
            assert row["status"] == "no_variants_in_window"
            continue
        truth = planted.effects(twin.gene, twin.context)
        if twin.interaction:
            truth = {name: 2 * size for name, size in truth.items() if twin.gene == "treated"}
        truth = {name: size for name, size in truth.items() if name in window}

        def rows(table, row=row):
            labels = {name: row[name] for name in LABELS if name in row and name in table.columns}
            return table.filter(**labels).to_dicts()

        check_lead(row, twin, window, truth, "groups" in chosen and twin.gene in planted.GROUP)
        passing = {pair["variant_id"] for pair in rows(result.significant_pairs)}
        assert truth.keys() <= passing and bool(passing) == bool(truth)
        if "all_pairs" in chosen:
            assert [pair["variant_id"] for pair in rows(result.pairs)] == window
            for pair in rows(result.pairs):
                slope, _, pval = twin.test(pair["variant_id"], h2=row.get("h2"))
                tolerance = 1e-3
                if twin.counts:
                    slope, error, _ = twin.test(pair["variant_id"], raw=True, h2=row.get("h2"))
                    tolerance = 0.1 * error
                    assert pair["slope_se"] == pytest.approx(error, rel=0.05)
                assert pair["slope"] == pytest.approx(slope, abs=tolerance)
                assert same_p(pair["pval_nominal"], pval, twin)
        if "independent" in chosen:
            check_signals(rows(result.signals), twin, truth)
        if "fine_map" in chosen:
            members = rows(result.credible_sets.filter(pl.col("cs_log10_bf") > 2))  # beyond chance
            assert sorted(member["variant_id"] for member in members) == sorted(truth)
            assert len({member["cs_id"] for member in members}) == len(truth)
            assert all(member["pip"] > 0.95 for member in members)
        if "populations" in chosen and twin.population == "pooled" and twin.variant_type != "cnv":
            check_populations(row, rows(result.population_effects), twin)
        if "contexts" in chosen and planted.effects(twin.gene):
            check_sharing(*rows(result.sharing), twin, truth)
        if twin.variant_type == "cnv" and twin.gene == "copy":
            check_snp_and_cnv(*rows(result.snp_and_cnv), twin)


def same_p(found, expected, twin):
    """On the scale of z, since the tail magnifies the tolerance of an iterative fit."""
    return stats.norm.isf(found / 2) == pytest.approx(
        stats.norm.isf(expected / 2), abs=0.01 if twin.counts or twin.kinship else 1e-4
    )


def check_effect(row, twin, truth, given=(), h2=None):
    lead = row["variant_id"]
    slope, error, pval = twin.test(lead, given, h2=h2)
    raw = twin.test(lead, given, raw=True, h2=h2)[:2]
    assert same_p(row["pval_nominal"], pval, twin)
    expected = *(raw if twin.counts else (slope, error)), *raw
    found = [row[name] for name in ("slope", "slope_se", "slope_raw", "slope_raw_se")]
    assert found == pytest.approx(expected, rel=5e-3)
    assert row["n"] == twin.seen.sum()
    if truth:
        assert row["slope_raw"] == pytest.approx(truth[lead], abs=3.5 * row["slope_raw_se"])


def check_lead(row, twin, window, truth, grouped):
    # The heritability of an interaction is judged beside a main effect, which the twin lacks.
    h2 = row.get("h2") if twin.interaction else None
    assert ("h2" in row) == twin.kinship and row["num_var"] == len(window)
    assert row["variant_id"] == min(window, key=lambda name: twin.test(name, h2=h2)[2])
    check_effect(row, twin, truth, h2=h2)
    assert row["significant"] == bool(truth)
    if twin.counts and truth and twin.variant_type != "cnv":  # a haplotype's is about two alleles'
        twice = 2 * truth[row["variant_id"]] / math.log(2)
        assert row["log2_afc"] == pytest.approx(twice, abs=3.5 * row["log2_afc_se"])
    assert row.get("group_size") in ((2,) if grouped else (None, 1))
    if truth or not grouped:
        assert row["status"] == "ok"


def check_signals(signals, twin, truth):
    assert sorted(row["variant_id"] for row in signals) == sorted(truth)
    for row in signals:
        check_effect(row, twin, truth, tuple(truth.keys() - {row["variant_id"]}))


def check_populations(lead, effects, twin):
    assert [row["in_population"] for row in effects] == ["north", "south"]
    for row in effects:
        own = replace(twin, population=row["in_population"], transformed=False)
        expected = own.test(lead["variant_id"], raw=True)[:2]
        assert (row["slope_raw"], row["slope_raw_se"]) == pytest.approx(expected, rel=5e-3)
    assert lead["heterogeneity_pval"] > 0.001


def check_sharing(row, twin, truth):
    assert row["variant_id"] in planted.effects(twin.gene)
    slope = twin.test(row["variant_id"], raw=twin.counts)[0]
    assert row["slope"] == pytest.approx(slope, rel=5e-3)
    assert (row["lfsr"] < 0.001) == bool(truth)
    assert (row["pval_difference"] < 0.001) == (twin.gene == "one")


def check_snp_and_cnv(row, twin):
    assert row["effect"] == ("none" if twin.interaction else "both")
    for lead, other in (("snp", "cnv"), ("cnv", "snp")) if not twin.interaction else ():
        pval = twin.test(row[f"{lead}_id"], (row[f"{other}_id"],))[2]
        assert same_p(row[f"{lead}_pval_given_{other}"], pval, twin) and row[f"{lead}_survives"]
