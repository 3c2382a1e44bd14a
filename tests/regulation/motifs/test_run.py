import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from locusfit import InputError
from locusfit.io.formats.motifs import Motif
from locusfit.parallel import Workers
from locusfit.regulation.motifs.models import fit_condition, forward_path
from locusfit.regulation.motifs.result import COLUMNS, MotifResult
from locusfit.regulation.motifs.run import explain_by_motifs
from locusfit.regulation.motifs.scan import find_sites
from locusfit.regulation.options import MotifOptions


def motif_of(name, word):
    return Motif(name, name, np.eye(4)[["ACGT".index(base) for base in word]])


@pytest.fixture(scope="module")
def study():
    rng = np.random.default_rng(0)
    sequences = {f"g{i}": "".join(rng.choice(list("ACGT"), 400)) for i in range(150)}
    motifs = [motif_of("up", "GATAA"), motif_of("twin", "TTATC"), motif_of("down", "CCCCT")]
    motifs += [motif_of(f"m{j}", rng.choice(list("ACGT"), 5)) for j in range(50)]
    up, down = (
        np.array([len(re.findall(f"(?={word})", s)) for s in sequences.values()])
        for word in ("GATAA|TTATC", "CCCCT|AGGGG")
    )
    signal = 2 * up - down + rng.normal(0, 0.5, 150)
    signal[:10] = np.nan
    columns = {"signal": signal, "noise": rng.normal(size=150), "flat": 1.0}
    return sequences, motifs, pl.DataFrame({"gene": list(sequences), **columns})


@pytest.mark.parametrize("method", ["elastic-net", "stepwise", "ols"])
def test_finds_planted_motifs_and_is_not_fooled_by_noise(study, method):
    result = explain_by_motifs(*study, method=method, folds=5, threads=1)
    signal, noise, flat = result.fit.iter_rows(named=True)
    assert (signal["n"], noise["n"], flat["status"]) == (140, 150, "constant")
    assert signal["cv_r2"] > 0.8 and noise["cv_r2"] < 0.02
    first, second = result.groups("signal").head(2).iter_rows(named=True)
    assert (first["group"], second["group"]) == ("up", "down")
    assert first["standardised"] > 0 > second["standardised"]
    effects = result.motifs.filter(condition="signal", group="up")
    assert effects["coefficient"].sum() == pytest.approx(2, abs=0.25)
    assert "twin" in effects["similar"][0] + effects["motif"][0]
    last = result.path.filter(condition="noise").row(-1, named=True)
    assert last["train_r2"] > 0.15 and last["held_out_r2"] < 0


@pytest.mark.parametrize("method", ["elastic-net", "stepwise"])
def test_a_genes_own_value_never_reaches_its_prediction(study, method):
    sequences, motifs, table = study
    changed = table.clone()
    changed[20, "signal"] += 30
    before, after = (
        explain_by_motifs(sequences, motifs, t, conditions="signal", method=method, folds=3)
        for t in (table, changed)
    )
    moved = before.predictions["held_out"] - after.predictions["held_out"]
    assert abs(moved.filter(before.predictions["gene_id"] == "g20").item()) < 1e-9
    assert moved.abs().max() > 0.1


def test_each_motif_enters_by_the_feature_that_acts():
    rng = np.random.default_rng(2)
    sequences = {f"g{i}": "".join(rng.choice(list("ACGT"), 400)) for i in range(600)}
    motifs = [motif_of("near", "GATAA"), motif_of("anywhere", "CCCCT")]
    motifs.append(Motif("weak", "weak", 0.6 * motif_of("", "ACGGTCA").frequencies + 0.1))
    sites = find_sites(list(sequences.values()), motifs)
    acting = [("matches", 200), ("matches", None), ("affinity", None)]
    X = np.array([sites.values[sites.features.index(f), j] for j, f in enumerate(acting)])
    y = (X / X.std(axis=1, keepdims=True)).sum(axis=0) + rng.normal(0, 0.5, 600)
    table = pl.DataFrame({"gene": list(sequences), "y": y})
    result, plain = (
        explain_by_motifs(sequences, motifs, table, features=f, folds=3) for f in ("all", "matches")
    )
    found = {row[0]: row[1:] for row in result.motifs["motif", "feature", "reach"].rows()}
    assert (found["near"][1], found["anywhere"][1], found["weak"]) == (200, None, acting[2])
    assert result.fit["cv_r2"].item() > 0.85 > 0.7 > plain.fit["cv_r2"].item()
    assert set(plain.motifs["feature", "reach"].rows()) == {("matches", None)}


def test_the_best_of_several_features_does_not_pass_for_signal():
    rng = np.random.default_rng(3)
    values, y = rng.normal(size=(6, 100, 500)), rng.normal(size=500)
    fit = fit_condition(values, y, MotifOptions(folds=3), Workers(1))
    assert np.count_nonzero(fit.models.chosen) < 20 and abs(fit.cv_r2) < 0.03


def test_a_lone_strong_site_is_not_extrapolated_from_traces():
    rng = np.random.default_rng(4)
    traces = rng.exponential(1e-6, 100)
    y = traces * 1e6 + rng.normal(0, 0.3, 100)
    traces[0] = 1
    fit = fit_condition(traces[None, None], y, MotifOptions(folds=3), Workers(1))
    assert y.min() <= fit.held_out[0] <= 1.5 * y.max()


def test_a_folder_from_before_features_says_that_it_counted_matches(tmp_path):
    result = MotifResult.load(Path(__file__).parents[2] / "stored/1/motifs")
    assert result.run["options"]["features"] == "matches" and result.affinity is None
    assert "report_error" not in result.save(tmp_path).run


def test_forward_path_is_least_squares():
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(40, 6)), rng.normal(size=40)
    X[:, 5] = X[:, 0]
    steps, order = forward_path(X, y, 6)
    assert sorted(order) == [0, 1, 2, 3, 4]
    assert order[0] == np.abs(np.corrcoef(X[:, :5].T, y)[-1, :-1]).argmax()
    for size in range(1, 6):
        want = np.linalg.lstsq(np.c_[np.ones(40), X[:, order[:size]]], y)[0][1:]
        np.testing.assert_allclose(steps[size, order[:size]], want)


def test_order_and_orientation_of_the_table_do_not_matter(study):
    sequences, motifs, table = study
    turned = table.reverse().transpose(include_header=True, column_names="gene")
    one, other = (explain_by_motifs(sequences, motifs, t, method="ols") for t in (table, turned))
    assert_frame_equal(one.fit, other.fit)


def test_a_folder_gives_the_result_back(study, tmp_path):
    result = explain_by_motifs(*study, conditions=["signal", "flat"], method="ols", folds=2)
    result.save(tmp_path / "out", report=False)
    loaded = MotifResult.load(tmp_path / "out")
    for name in (*COLUMNS, "counts", "affinity", "predictions"):
        assert_frame_equal(getattr(loaded, name), getattr(result, name))
    assert loaded.run.items() >= result.run.items() and repr(loaded) == repr(result)


@pytest.mark.parametrize(
    "wrong", [{"sequences": 3}, {"motifs": [1]}, {"expression": None}, {"folds": 2.5}]
)
def test_the_wrong_kind_of_argument_is_named(study, wrong):
    arguments = dict(zip(("sequences", "motifs", "expression"), study, strict=True))
    with pytest.raises(InputError, match=f"^{next(iter(wrong))} must be"):
        explain_by_motifs(**arguments | wrong)


def test_refusals(study):
    sequences, motifs, table = study
    with pytest.raises(InputError, match=r"sequences are x; the expression table has g0, g1"):
        explain_by_motifs({"x": "ACGT"}, motifs, table)
    with pytest.raises(InputError, match=r"no condition 'heat'\. It has signal"):
        explain_by_motifs(*study, conditions=["heat"])
    with pytest.raises(InputError, match="more genes than motifs"):
        explain_by_motifs(sequences, motifs, table[:40], method="ols")
    with pytest.raises(InputError, match="Lower --threshold"):
        explain_by_motifs(sequences, [motif_of("rare", "ACGT" * 8)], table, features="matches")
