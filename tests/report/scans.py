"""Small scans, and the data that their pages embed."""

import json
import re
from decimal import Decimal

import numpy as np
import polars as pl

from locusfit.qtl.cis.run import map_cis
from locusfit.qtl.tools.simulate import simulate_study


def small(**sizes):
    return simulate_study(**{"samples": 90, "variants": 500, "genes": 6, "egene_share": 1} | sizes)


def per_sample(simulation, name, values):
    return pl.DataFrame(
        {"sample": simulation.samples, name: np.resize(values, len(simulation.samples))}
    )


def scan(study, folder, **options):
    result = map_cis(
        study, folder, **{"permutations": 200, "window": 100_000, "threads": 1} | options
    )
    assert "report_error" not in result.run, result.run["report_error"]
    return result


def embedded(page):
    text = page.read_text(encoding="utf-8")
    return json.loads(re.search(r'id="data">(.*?)</script>', text)[1])


def browser_data(page):
    return next(block for block in embedded(page) if block["type"] == "browser")


def agrees(text, value):
    """Is this text the value, rounded once to the digits that it shows?"""
    if value is None:
        return text in ("", "NA")
    shown = Decimal(text.replace("−", "-").replace(",", ""))
    return abs(shown - Decimal(value)) <= Decimal("0.5000001").scaleb(shown.as_tuple().exponent)


def strong_study(samples=150, genes=120, seed=3):
    """Unlinked eQTLs that each explain about 40% of their gene: calls, values, and a builder."""
    rng = np.random.default_rng(seed)
    simulation = simulate_study(samples, genes, genes, chromosomes=1, egene_share=0)
    calls = rng.binomial(2, 0.4, (genes, samples)).astype(np.int8)
    values = 1.2 * calls + rng.normal(size=calls.shape)
    pos = simulation.sites["pos"]

    def study(values, calls=calls, **arguments):
        bed = pl.DataFrame(
            {"#chr": "chr1", "start": pos - 1, "end": pos, "id": [f"g{k}" for k in range(genes)]}
        ).hstack(pl.DataFrame(values, list(simulation.samples), orient="row"))
        simulation.calls[:] = calls
        return simulation.study(**{"phenotypes": bed} | arguments)

    return calls, values, study
