"""`prepare` on single cells, against sums that pandas makes."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import locusfit as lf
from locusfit.io.formats.single_cells import CellMatrix
from locusfit.qtl.tools import pseudobulk
from tests.qtl.cells import CellStudy

anndata = pytest.importorskip("anndata")

rng = np.random.default_rng(0)
GENES = [f"g{k}" for k in range(30)]
POSITIONS = pl.DataFrame({"id": GENES, "chrom": "1", "pos": 1000 * np.arange(1, 31)})
COUNTS = rng.poisson(rng.gamma(2, 1, 30), (900, 30)).astype(np.float32)
LOGS = np.log1p(COUNTS / COUNTS.sum(1, keepdims=True) * 1e4)
OBS = pd.DataFrame(
    {
        "individual": rng.choice([f"d{k}" for k in range(9)] + [None], 900),
        "kind": rng.choice(["CD4+ T/NK", "B", "rare"], 900, p=[0.78, 0.2, 0.02]),
    },
    [f"c{k}" for k in range(900)],
).astype("category")


def cells(main=COUNTS, raw=None, obs=OBS, **layers):
    data = anndata.AnnData(main, obs.copy(), pd.DataFrame(index=GENES), layers=layers)
    if raw is not None:
        data.raw = anndata.AnnData(raw, var=data.var)
    return data


def summed(source, **options):
    options = {"donor": "individual", "context": "kind", "scale": "counts"} | options
    return lf.prepare_cells(source, POSITIONS, **options)


def expected(label, least=10):
    groups = pd.DataFrame(COUNTS, OBS.index, GENES)[OBS["kind"] == label]
    groups = groups.groupby(OBS["individual"], observed=True)
    return groups.sum()[groups.size() >= least].T


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
@pytest.mark.parametrize("place", ["X", "raw", "the layer counts"])
def test_sums_wherever_and_however_the_counts_are_stored(form, place, tmp_path, monkeypatch):
    monkeypatch.setattr(pseudobulk, "_HELD_BYTES", 2000)
    monkeypatch.setattr(CellMatrix.blocks, "__defaults__", (700,))
    data = {
        "X": cells(form(COUNTS)),
        "raw": cells(LOGS, form(COUNTS)),
        "the layer counts": cells(LOGS, LOGS, counts=form(COUNTS), spliced=COUNTS // 2),
    }[place]
    data.write_h5ad(tmp_path / "cells.h5ad")
    for source in (data, tmp_path / "cells.h5ad"):
        found = summed(source, min_cells=17)
        assert (list(found), found.counts_from) == (["B", "CD4+_T_NK"], place)
        for name, label in zip(found, ("B", "CD4+ T/NK"), strict=True):
            table, truth = found[name].expression[:, 4:], expected(label, 17)
            assert table.columns == list(truth.columns)
            np.testing.assert_array_equal(table, truth)
    assert found.cells["cells"].sum() == 900 and list(found.left_out) == ["rare"]
    assert found.cells.filter(status="unlabelled")["cells"].sum() == OBS["individual"].isna().sum()


def test_the_command_normalises_as_it_does_bulk_counts(cli, tmp_path):
    cells().write_h5ad(tmp_path / "cells.h5ad")
    POSITIONS.write_csv(tmp_path / "genes.csv")
    command = ["prepare", tmp_path / "cells.h5ad", "--genes", tmp_path / "genes.csv", "-o"]
    pattern, columns = tmp_path / "x/{context}.bed", ["--donor", "individual", "--context", "kind"]
    outcome = cli(*command, pattern, *columns)
    assert outcome.status == 0 and "Left out rare" in outcome.err
    written = pl.read_csv(tmp_path / "x/B.bed", separator="\t")
    np.testing.assert_allclose(
        written[:, 4:], lf.prepare(expected("B"), POSITIONS).expression[:, 4:]
    )
    assert (tmp_path / "x/all.bed.cells.tsv").exists()
    assert "cis would map them too" in cli(*command, pattern, *columns, "--min-cells", 50).err
    assert cli(*command, tmp_path / "sums.bed", *columns[:2], "--counts").status == 0
    total = pl.read_csv(tmp_path / "sums.bed", separator="\t")[:, 4:].to_numpy().sum()
    assert total == COUNTS[OBS["individual"].notna()].sum()
    for arguments, message in (
        ([tmp_path / "one.bed"], "Likely columns: individual (9 values)"),
        ([pattern, *columns[2:]], "Likely columns: individual"),
        ([tmp_path / "one.bed", *columns], "put {context} in the name"),
        ([pattern, "--donor", "person"], "no column 'person'. It has individual, kind"),
    ):
        outcome = cli(*command, *arguments)
        assert outcome.status == 2 and message in " ".join(outcome.err.split())


def test_what_is_not_counts_is_refused_by_name(monkeypatch):
    with pytest.raises(lf.InputError, match=r"X is scaled.*raw is log-normalised"):
        summed(cells(LOGS - 1, LOGS))
    with pytest.raises(lf.InputError, match="the layer cpm is normalised"):
        summed(cells(cpm=np.expm1(LOGS)), layer="cpm")
    with pytest.raises(lf.InputError, match="counts in spliced, unspliced"):
        summed(cells(LOGS, spliced=COUNTS, unspliced=COUNTS))
    monkeypatch.setattr("locusfit.io.formats.single_cells._ENTRIES_JUDGED", 100)
    with pytest.raises(lf.InputError, match="X is log-normalised"):
        summed(cells(np.vstack([COUNTS[:800], LOGS[800:]])))
    bulk = expected("B")
    for values, kind in ((np.log2(bulk + 1), "logarithms"), (bulk / bulk.sum() * 1e6, "TPM")):
        with pytest.raises(lf.InputError, match=kind):
            lf.prepare(values, POSITIONS)


def test_numbered_donors_and_clashing_contexts():
    obs = OBS.assign(individual=OBS["individual"].str[1:].astype(float))
    assert summed(cells(obs=obs), context=None)["all"].expression.columns[4:6] == ["0", "1"]
    with pytest.raises(lf.InputError, match="would share a file name"):
        summed(cells(obs=OBS.assign(kind=["T cell", "t/cell"] * 450)))


def test_a_donor_spelt_two_ways_is_not_two_donors():
    donors = [f"D{k % 60}" for k in range(len(OBS) - 1)]
    with pytest.raises(lf.InputError, match="'individual' has both 'D0' and 'd0'"):
        summed(cells(obs=OBS.assign(individual=[*donors, "d0"])))


@pytest.mark.parametrize("layout", ["scanpy", "repeated symbols", "CELLxGENE"])
def test_genes_are_placed_by_any_column_of_var_and_keep_their_symbols(layout, tmp_path):
    symbols = [f"S{k // 2 if layout == 'repeated symbols' else k}" for k in range(30)]
    data = cells()
    if layout == "CELLxGENE":
        data.var["feature_name"] = pd.Categorical(symbols)
    else:
        data.var = pd.DataFrame({"feature_types": "RNA", "gene_ids": GENES, "n": 1}, symbols)
    data.write_h5ad(tmp_path / "cells.h5ad")
    found = summed(tmp_path / "cells.h5ad")["B"]
    assert found.expression.equals(summed(cells())["B"].expression)
    assert found.genes["gene_name"].to_list() == symbols


def test_genes_without_a_position_are_named():
    found = lf.prepare_cells(cells(), POSITIONS[2:], donor="individual", min_count=0)
    assert "Left out 2 expressed genes with no position, or several: g0, g1." in found.summary()


def test_prepared_cells_are_mapped_as_their_files_are(tmp_path):
    made = CellStudy.make(donors=80, genes=30, variants=5, log2_afc=2.0)
    prepared = lf.prepare_cells(made.cells, made.positions, donor="donor", context="cell_type")
    direct, saved = (
        lf.map_cis(lf.read_study(made.genotypes, source), permutations=200, kinship="none")
        for source in (prepared, made.prepare(tmp_path))
    )
    assert direct.genes.equals(saved.genes) and direct.sharing.equals(saved.sharing)
    egenes = direct.genes.filter("significant_overall")["phenotype_id"].unique()
    sharing = direct.sharing.filter(pl.col("phenotype_id").is_in(egenes.implode()))
    everywhere = (sharing.filter(pl.col("lfsr") < 0.05)["phenotype_id"].unique_counts() == 3).sum()
    assert 0 < everywhere < len(egenes)
    told = f"Of {len(egenes)} eGenes, an effect is seen in every context for {everywhere} "
    assert told in " ".join(str(direct).split())
