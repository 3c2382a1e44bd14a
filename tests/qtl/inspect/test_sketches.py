"""The sketches on a page, against the scan's own pairs and plain summaries of each group."""

import base64
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from locusfit.parallel import Workers
from locusfit.qtl.cis.run import map_cis
from locusfit.qtl.inspect.effects import effect_views
from locusfit.qtl.inspect.genotype_groups import GROUP, QUANTILES
from locusfit.qtl.inspect.leads import Leads
from locusfit.qtl.inspect.sketches import POINT
from locusfit.report import gene_browser
from locusfit.report.scan_page import write_scan_page
from tests.report.scans import browser_data, per_sample, scan, small, strong_study


def sketches(page):
    """By gene and population, what a page holds."""
    data, found = browser_data(page), {}
    texts = {
        c["name"]: [c["levels"][k] for k in c["values"]] for c in data["columns"] if "levels" in c
    }
    for row, (first, last, top, _, *packed, names, _) in data["genes"]["sketches"].items():
        points, outline, groups = map(
            np.frombuffer, map(base64.b64decode, packed), (POINT, "u1", GROUP)
        )
        key = tuple(texts[name][int(row)] for name in ("phenotype_id", *data["keys"]))
        found[key] = {
            "span": (first, last),
            "pos": first + points["offset"].astype(int),
            "mlog10p": points["height"] / 65535 * top,
            "ld": points["ld"] / 100,
            "outline": outline / 255 * top,
            "groups": groups,
            "names": names,
        }
    return found


def plain_quantile(values, share):
    """The mean of a tenth of the values, or of three, around a quantile, in twentieths of one."""
    parts, width = np.repeat(np.sort(values), 20), max(2 * len(values), 60)
    first = round(share * len(parts) - width / 2)
    return parts[first : first + width].mean() if 20 <= first <= len(parts) - width - 20 else np.nan


@pytest.mark.parametrize("room", [None, 9000])
def test_every_variant_is_at_a_point_or_under_the_outline(tmp_path, monkeypatch, room):
    if room:
        monkeypatch.setattr(gene_browser, "_ALL_BYTES", room)
    simulation = small(genes=8, samples=200, variants=3000, chromosomes=1)
    result = scan(simulation.study(), tmp_path, window=10**6, all_pairs=True)
    found = sketches(tmp_path / "report.html")
    assert {gene for (gene,) in found} == set(result.genes.filter("significant")["phenotype_id"])
    place = simulation.sites["pos"].to_list().index
    for (gene,), sketch in found.items():
        pairs = result.pairs.filter(phenotype_id=gene)
        pos, height = pairs["pos"].to_numpy(), pairs["mlog10p"].to_numpy()
        shown, (first, last) = pos.searchsorted(sketch["pos"]), sketch["span"]
        assert len(shown) < (100 if room else len(pos)) and height[shown[0]] == height.max()
        np.testing.assert_allclose(sketch["mlog10p"], height[shown], atol=3e-3)
        assert sketch["names"] == pairs["variant_id"][shown[: len(sketch["names"])]].to_list()
        r2 = np.corrcoef(simulation.calls[[place(at) for at in sketch["pos"]]])[0] ** 2
        np.testing.assert_allclose(sketch["ld"] + 0.005, r2, atol=0.00501)
        near = np.abs(pos[:, None] - pos[shown]) <= (last - first) / 256
        near &= np.abs(height[:, None] - height[shown]) <= height.max() / 30
        ceiling = sketch["outline"][(pos - first) * 128 // (last - first + 1)]
        assert (near.any(1) | (height <= ceiling + 3e-3)).all()
        assert ceiling.max() <= height[shown].min() + height.max() / 100


@pytest.mark.parametrize("case", ["plain", "gaps", "recessive", "interaction", "mixed"])
def test_groups_summarise_the_figure_and_need_no_second_pass(tmp_path, monkeypatch, case):
    simulation = small(genes=6, samples=200)
    simulation.calls[::3, 5] = -1
    files = (
        {"interaction": per_sample(simulation, "treated", [0, 1])} if case == "interaction" else {}
    )
    study = simulation.study(**files)
    if case == "gaps":
        study.values[np.random.default_rng(0).random(study.values.shape) < 0.05] = np.nan
    options = {"recessive": {"model": "recessive"}, "mixed": {"kinship": "always"}}.get(case, {})
    with monkeypatch.context() as patched:
        patched.delattr("locusfit.report.gene_sketches.sketches_of")
        result = scan(study, tmp_path, gene_alpha=0.9, **options)
    write_scan_page(result, tmp_path / "again.html", Workers(1))
    found, again = (sketches(tmp_path / name) for name in ("report.html", "again.html"))
    leads = result.genes.filter("significant").to_dicts()
    assert len(leads) == len(found) >= 3
    for lead, (view,) in zip(leads, effect_views(Leads(result, Workers(1)), leads), strict=True):
        own, other = found[lead["phenotype_id"],], again[lead["phenotype_id"],]
        assert own["groups"].tobytes() == other["groups"].tobytes()
        assert np.array_equal(own["pos"], other["pos"])
        assert len(own["groups"]) == sum((cloud.sizes >= 5).sum() for cloud in view.clouds)
        step = np.concatenate([cloud.value for cloud in view.clouds]).std() / 25
        for group in own["groups"]:
            cloud = view.clouds[group["half"]]
            values = cloud.value[cloud.genotype == group["genotype"]]
            assert group["people"] == len(values)
            expected = [plain_quantile(values, share) for share in QUANTILES]
            np.testing.assert_allclose(group["quantiles"], expected, atol=step)
            fit = cloud.fit[cloud.levels == group["genotype"]][0]
            assert group["fit"] == pytest.approx(fit, abs=step)


def test_chunks_made_without_a_report_still_give_every_plot(tmp_path):
    result = map_cis(small().study(), permutations=200, report=False)
    write_scan_page(result, tmp_path / "report.html", Workers(1))
    assert len(sketches(tmp_path / "report.html")) == result.genes["significant"].sum() > 0


def one_gene(tmp_path, sizes, change=None, **files):
    """The groups of a gene whose lead has genotypes of these sizes."""
    _, _, build = strong_study(sum(sizes), 1)
    calls = np.repeat([0, 1, 2], sizes)
    values = 3.0 * calls + np.sin(np.arange(len(calls)) * 2.4)
    study = build((change or np.array)(values)[None], calls=calls[None], **files)
    scan(study, tmp_path, permutations=0, transform="none", kinship="none", maf=0)
    return sketches(tmp_path / "report.html")


@pytest.mark.parametrize(("size", "shown"), [(1, 0), (4, 0), (5, 1), (9, 1), (10, 3), (25, 5)])
def test_small_groups_show_less(tmp_path, size, shown):
    group = one_gene(tmp_path, [60, 40, size])["g0",]["groups"][2:]
    assert np.isfinite(group["quantiles"]).sum() == shown
    assert group["people"].tolist() == [size] * bool(shown) and np.isfinite(group["fit"]).all()


def test_no_extreme_value_reaches_a_box(tmp_path):
    def further(values):
        values[-6:][values[-6:].argmax()] += 5
        return values

    plain, moved = (
        one_gene(tmp_path / name, [60, 40, 6], change, covariates=None)["g0",]["groups"]
        for name, change in (("plain", None), ("moved", further))
    )
    np.testing.assert_array_equal(plain["quantiles"], moved["quantiles"])


def test_populations_cannot_be_subtracted_from_the_pool(tmp_path):
    names = [f"S{k + 1:04}" for k in range(120)]
    populations = pl.DataFrame({"sample": names, "population": ["A", "B"] * 52 + ["A"] * 16})
    found = one_gene(tmp_path, [60, 40, 20], populations=populations)
    pooled = found["g0", "pooled"]["groups"]
    assert pooled["people"].tolist() == [30, 20, 18, 30, 20]
    assert found["g0", "B"]["groups"]["people"].tolist() == [30, 20]


def test_a_donor_with_many_samples_is_one_person(tmp_path):
    calls, values, build = strong_study(60, 1)
    calls[0] = np.repeat([0, 1, 2], [30, 24, 6])
    study = build(values + 3 * calls)
    columns = np.minimum(study.genotypes.columns, 54)  # the last six samples share a donor
    study = replace(study, genotypes=replace(study.genotypes, columns=columns))
    scan(study, tmp_path, permutations=0, kinship="none")
    groups = sketches(tmp_path / "report.html")["g0",]["groups"]
    assert groups["genotype"].tolist() == [0, 1]
    assert not groups["people"].any()  # the frequency counts samples, so the rest is that donor's
