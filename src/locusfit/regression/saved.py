"""Models as versioned JSON. Loading parses numbers and formula terms, and runs nothing."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from locusfit.arrays import Floats
from locusfit.errors import InputError
from locusfit.io.output.atomic import replacing
from locusfit.parameters import FilePath, checked, documented
from locusfit.regression.display import Summarised, Summary, Table, number, plain
from locusfit.regression.formula.design import Coding, Design
from locusfit.regression.formula.evaluate import check_functions
from locusfit.regression.formula.random import RandomDesign
from locusfit.regression.formula.syntax import Node, parse_expression
from locusfit.regression.formula.terms import Terms
from locusfit.regression.glm.links import Link, find_link, is_built_in
from locusfit.regression.predictor import Aliasing, Noise, Predicting, Predictor
from locusfit.version import __version__

if TYPE_CHECKING:
    from locusfit.regression.mixed.effects import RandomEffects

FORMAT, FORMAT_VERSION = "locusfit model", 2


@dataclass(frozen=True, repr=False, eq=False)
class SavedModel(Summarised, Predicting):
    """Predicts exactly as the fitted model did. `results` is what `fit --json` printed."""

    predictor: Predictor
    results: dict[str, Any]

    @property
    def formula(self) -> str:
        return str(self.results["formula"])

    @property
    def classes(self) -> tuple[str, ...]:
        return self.predictor.classes

    @property
    def coefficients(self) -> pl.DataFrame:
        return pl.DataFrame(self.results["coefficients"], infer_schema_length=None)

    @property
    def _was_selected(self) -> bool:
        return "selected" in self.results

    def summary(self) -> Summary:
        rows = self.results["coefficients"]
        labels = [name for name in ("class", "term") if name in rows[0]]
        cells = [[*(row[name] for name in labels), number(row["estimate"])] for row in rows]
        title = (
            f"Saved {self.results['family']} model of {self.results['n']:,} rows: {self.formula}"
        )
        table = Table([*labels, "estimate"], cells, labels=len(labels))
        tables = [table]
        if variances := self.results.get("variances"):
            cells = [[v["group"], v["term"] or "", number(v["variance"])] for v in variances]
            tables.append(Table(("group", "term", "variance"), cells, labels=2))
        return Summary(title, tables, self.results["notes"])

    @checked
    def save(self, path: FilePath) -> None:
        save_model(self.predictor, self.results, path)


def save_model(predictor: Predictor, results: dict[str, Any], path: str | os.PathLike[str]) -> None:
    noise, aliasing = predictor.noise, predictor.aliasing
    record = {
        "format": FORMAT,
        # Only random effects need version 2, so earlier releases still read the other models.
        "format_version": FORMAT_VERSION if predictor.random else 1,
        "locusfit_version": __version__,
        "results": results,
        "design": _design_record(predictor.design),
        "coef": predictor.coef,
        "link": {"name": predictor.link.name, "custom": not is_built_in(predictor.link)},
        "covariance_root": predictor.root,
        "dof": predictor.dof,
        "classes": predictor.classes,
        "aliasing": aliasing and vars(aliasing),
        "noise": noise and {
            "sigma": noise.sigma,
            "weights": noise.weights and noise.weights.source,
            "variance": noise.variance and _design_record(noise.variance),
            "variance_coef": noise.variance_coef,
        },
        "array_columns": predictor.array_columns,
    }  # fmt: skip
    if predictor.random:
        record["random"] = _random_record(predictor.random)
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(plain(record), indent=1, allow_nan=False) + "\n")


@checked
@documented(
    path="The JSON file.", link="Your own link, if the model has one: code is never stored."
)
def load_model(path: FilePath, *, link: Link | None = None) -> SavedModel:
    """Read a model written by `.save()` or `fit --save`."""
    advice = "Write the model again with 'locusfit fit --save'."
    try:
        record = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a saved model: it is not whole JSON. {advice}") from error
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise InputError(f"{path} is not a saved model. {advice}")
    if record.get("format_version") not in (1, FORMAT_VERSION):
        raise InputError(
            f"{path} has format version {record.get('format_version')!r}, and this locusfit reads "
            f"up to version {FORMAT_VERSION}. Upgrade locusfit, or fit the model again."
        )
    try:
        model = SavedModel(_predictor(record, link), record["results"])
        repr(model)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(
            f"{path} is damaged ({type(error).__name__}: {error}). {advice}"
        ) from error
    return model


def _design_record(design: Design) -> dict[str, Any]:
    variables = design.terms.variables
    place = {node: index for index, node in enumerate(variables)}
    return {
        "intercept": design.terms.intercept,
        "variables": [{"expression": v.source} | vars(design.codings[v]) for v in variables],
        "terms": [[place[node] for node in term] for term in design.terms.terms],
        "offsets": [node.source for node in design.terms.offsets],
        "learnt": design.learnt,
        "text_columns": design.text_columns,
    }


def _random_record(random: "RandomEffects") -> dict[str, Any]:
    terms = [
        vars(term) | {"design": _design_record(term.design), "factor": factor}
        for term, factor in zip(random.designs, random.factors, strict=True)
    ]
    gram = random.gram.tocoo()
    entries = {"rows": gram.row, "columns": gram.col, "values": gram.data}
    parts = {"sigma": random.sigma, "modes": random.modes, "products": random.products}
    return {"terms": terms, "gram": entries} | parts


def _random(record: dict[str, Any], rank: int) -> "RandomEffects":
    from scipy import sparse

    from locusfit.regression.mixed.effects import RandomEffects

    designs, factors = [], []
    for term in record["terms"]:
        design, grouping = _design(term["design"]), _texts(term["grouping"])
        if not (grouping and design.width and term["levels"]):
            raise ValueError("a random term is empty")
        basis = _numbers(term["basis"], design.width, design.width)
        designs.append(RandomDesign(design, grouping, _texts(term["levels"]), basis))
        factors.append(_numbers(term["factor"], design.width, design.width))
    size, entries = sum(len(term.levels) * term.design.width for term in designs), record["gram"]
    values = _numbers(entries["values"], len(entries["rows"]))
    gram = sparse.csr_array((values, (entries["rows"], entries["columns"])), (size, size))
    modes, products = _numbers(record["modes"], size), _numbers(record["products"], size, rank)
    return RandomEffects(designs, factors, float(record["sigma"]), modes, gram, products)


def _expression(text: str) -> Node:
    node = parse_expression(text)
    check_functions(node)
    return node


def _design(record: dict[str, Any]) -> Design:
    variables = [_expression(variable["expression"]) for variable in record["variables"]]
    codings = [Coding(_texts(v["levels"]), int(v["width"])) for v in record["variables"]]
    if any(len(coding.levels) == 1 or not 0 <= coding.width <= 1000 for coding in codings):
        raise ValueError("a variable has an impossible coding")
    if not all(record["terms"]):
        raise ValueError("a term is empty")
    terms = Terms(
        tuple(tuple(variables[index] for index in term) for term in record["terms"]),
        bool(record["intercept"]),
        tuple(map(_expression, record["offsets"])),
    )
    learnt = {
        call: _numbers(values, len(values)).tolist() for call, values in record["learnt"].items()
    }
    return Design(
        terms, dict(zip(variables, codings, strict=True)), learnt, _texts(record["text_columns"])
    )


def _predictor(record: dict[str, Any], link: Link | None) -> Predictor:
    design, classes = _design(record["design"]), _texts(record["classes"])
    outputs = (len(classes),) if np.ndim(record["coef"]) == 2 else ()
    coef, aliasing, rank = _numbers(record["coef"], design.width, *outputs), None, design.width
    if not outputs and len(classes) not in (0, 2):
        raise ValueError("the classes do not match the coefficients")
    if part := record["aliasing"]:
        kept = _numbers(part["kept"], design.width) != 0
        rank, lost = int(kept.sum()), int(np.sum(~kept))
        aliasing = Aliasing(
            kept, _numbers(part["recipes"], rank, lost), _numbers(part["sizes"], lost)
        )
    if not record["link"]["custom"]:
        link = find_link(record["link"]["name"])
    elif link is None or link.name != record["link"]["name"]:
        raise InputError(
            f"the model uses your own link {record['link']['name']!r}, and code is never stored. "
            "Load it in Python with load_model(path, link=that_link)."
        )
    root, dof = record["covariance_root"], record["dof"]
    return Predictor(
        design,
        coef,
        link,
        None if root is None else _numbers(root, rank, rank),
        None if dof is None else float(dof),
        classes,
        aliasing,
        _noise(record["noise"]) if record["noise"] else None,
        _texts(record["array_columns"]),
        _random(record["random"], rank) if record["format_version"] > 1 else None,
    )


def _noise(record: dict[str, Any]) -> Noise:
    weights = _expression(record["weights"]) if record["weights"] else None
    variance = _design(record["variance"]) if record["variance"] else None
    coef = _numbers(record["variance_coef"], variance.width) if variance else None
    return Noise(float(record["sigma"]), weights, variance, coef)


def _numbers(values: Any, *shape: int) -> Floats:
    array = np.array(values, float)
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"expected finite numbers of shape {shape}")
    return array


def _texts(values: Any) -> tuple[str, ...]:
    if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
        raise ValueError("expected a list of names")
    return tuple(values)
