"""The first panel of a model's figure: the data, with the fit in the form that suits its terms."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from locusfit.arrays import Bools, Floats
from locusfit.errors import InputError, shortened
from locusfit.regression.formula.columns import Columns, Factor, as_factor
from locusfit.regression.formula.evaluate import Evaluator
from locusfit.regression.formula.syntax import Node
from locusfit.regression.model import Model
from locusfit.regression.predictor import Predicting
from locusfit.report.style import PALETTE, VERMILION, draw_points
from locusfit.stats.tails import critical_value

_GRID = 200
_STRAIGHTENED = ("log", "log2", "log10", "log1p", "sqrt")
_MOST_GROUPS = 20


def draw_fit(axes: Axes, model: Model) -> None:
    if not (_two_way(axes, model) or _curves(axes, model)):
        observed_against_fitted(axes, model)


def label_categories(axes: Axes, labels: Any, room: int = 36) -> None:
    """Labels along x, which lean if they are too long for a panel `room` characters wide."""
    labels = [shortened(label, 18) for label in labels]
    crowded = len(labels) * (max(map(len, labels)) + 1) > room
    leaning: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    style = {"rotation": 90} if crowded and len(labels) > 10 else leaning if crowded else {}
    axes.set_xticks(range(len(labels)), labels, **style)


def _two_way(axes: Axes, model: Model) -> bool:
    """The response by two genotypes or factors: epistasis shows as lines that are not parallel."""
    problem, design = model.problem, model.problem.design
    if (pair := _discrete_pair(model)) is None:
        return False
    (name, across), (other, colours) = pair.items()
    own = np.ones(design.width, bool)
    for term, part in zip(design.terms.terms, design.slices, strict=True):
        own[part] = all(set(node.columns()) <= pair.keys() for node in term)
    # The other terms are held at their means, and on the response's own scale taken off it.
    average = problem.X.transposed_times(np.full(model.n, 1 / model.n))
    rest = problem.X @ (model.predictor.coef * ~own) + problem.offset
    varies, linear = bool(np.ptp(rest)), model.predictor.link.name == "identity"
    y = problem.y - (rest - rest.mean()) if linear else problem.y
    rng, lines, count = np.random.default_rng(0), [], len(colours.levels)
    for k, colour in enumerate(PALETTE[:count]):
        places = np.arange(len(across.levels)) + (k - (count - 1) / 2) * 0.6 / count
        rows = colours.codes == k
        jitter = rng.uniform(-0.2, 0.2, rows.sum()) / count
        draw_points(axes, places[across.codes[rows]] + jitter, y[rows], colour, faint=True)
        cells = [rows & (across.codes == j) for j in range(len(places))]
        places, cells = places[[cell.any() for cell in cells]], [c for c in cells if c.any()]
        means = [problem.X.transposed_times(cell / cell.sum()) for cell in cells]
        fit, lower, upper = _mean_with_limits(model, np.where(own, means, average))
        lines += axes.plot(places, fit, "o-", color=colour, markeredgecolor="white", zorder=3)
        axes.vlines(places, lower, upper, color=colour, linewidth=2, zorder=3)
    label_categories(axes, across.levels)
    side_legend(axes, lines, colours.levels, other)
    response = _response_label(model) + (", adjusted" if varies and linear else "")
    axes.set(xlabel=shortened(name, 36), ylabel=response, title=_title(model, "Fitted means"))
    return True


def _discrete_pair(model: Model) -> dict[str, Factor] | None:
    """Two columns with few values that interact, or that are the only ones; no others join them."""
    problem = model.problem
    terms = [{name: 0 for node in t for name in node.columns()} for t in problem.design.terms.terms]
    everything = {name: 0 for term in terms for name in term}
    for names in (*terms, everything):
        alone = all(t.keys() <= names.keys() or t.keys().isdisjoint(names) for t in terms)
        if len(names) == 2 and alone and all(name in problem.columns for name in names):
            first, second = (_categories(problem.columns[name][problem.rows]) for name in names)
            if first and second:
                return dict(zip(names, (first, second), strict=True))
    return None


def _categories(values: Any) -> Factor | None:
    """A factor or a number with few values. Dosages count as the nearest genotype."""
    most = len(PALETTE) - 1 if isinstance(values, Factor) else 4
    if not isinstance(values, Factor) and len(np.unique(values)) > most:
        called = np.mean(np.abs(values - np.rint(values)) < 0.2) > 0.8
        if not (called and values.min() >= 0 and values.max() <= 2):
            return None
        values = np.rint(values)
    factor = as_factor(values)
    return factor.recoded(factor.observed()) if len(factor.observed()) <= most else None


def _mean_with_limits(model: Model, rows: Floats) -> tuple[Floats, Floats, Floats]:
    predictor, kept = model.predictor, ~np.isnan(model.coef)
    eta, reach = rows @ predictor.coef + model.problem.offset.mean(), np.full(len(rows), np.nan)
    if predictor.root is not None and not model.selection:
        errors = np.linalg.norm(rows[:, kept] @ predictor.root, axis=1)
        reach = critical_value(0.95, predictor.dof) * errors
    limits = predictor.limits(eta, reach, reach, "response")
    return predictor.on_scale(eta, "response"), limits["lower"], limits["upper"]


def side_legend(axes: Axes, lines: Any, labels: Any, title: str) -> None:
    """Beside the panel, where it covers no data."""
    labels, title = [shortened(label, 20) for label in labels], shortened(title, 20)
    axes.legend(lines, labels, title=title, loc="upper left", bbox_to_anchor=(1, 1), handlelength=1)


def _response_label(model: Model) -> str:
    response = shortened(model.problem.response.label, 30)
    return f"P({response} = {shortened(model.classes[1])})" if model.classes else response


def _title(model: Model, what: str) -> str:
    bare = model.selection or model.predictor.root is None
    return what if bare else f"{what} with 95% intervals"


def observed_against_fitted(axes: Axes, model: Model) -> None:
    draw_points(axes, model.fitted, model.problem.y)
    ends = [model.fitted.min(), model.fitted.max()]
    axes.plot(ends, ends, color=VERMILION)
    axes.set(title="Observed against fitted", xlabel="Fitted value")
    axes.set_ylabel(shortened(model.problem.response.label, 30))


def _curves(axes: Axes, model: Model) -> bool:
    """The fit and its band against one number, one factor, or one of each. False for others."""
    problem, columns = model.problem, model.problem.columns
    names = problem.design.inputs(columns)
    values = {name: columns[name][problem.rows] for name in names}
    grouping = {n for node, c in problem.design.codings.items() if c.levels for n in node.columns()}
    groups = [name for name in names if name in grouping or isinstance(values[name], Factor)]
    numbers = [name for name in names if name not in groups]
    if not names or len(groups) > 1 or len(numbers) > 1 or problem.design.terms.offsets:
        return False
    members = _members(values[groups[0]]) if groups else {"": np.ones(model.n, bool)}
    if len(members) > (len(PALETTE) if numbers else _MOST_GROUPS):
        return False
    for place, (label, rows) in enumerate(members.items()):
        first = np.full(_GRID, rows.argmax())
        new = {name: _cells(values[name][first]) for name in groups}
        if numbers:
            _curve(axes, model, numbers[0], rows, new, place, label)
        else:
            _group_mean(axes, model, rows, new, place)
    if not numbers:
        label_categories(axes, members)
        axes.set_xlabel(shortened(groups[0], 36))
    elif groups:
        side_legend(axes, axes.lines[1::2], members, groups[0])
    axes.set(ylabel=_response_label(model), title=_title(model, "Fit"))
    return True


def _members(values: Any) -> dict[str, Bools]:
    factor = as_factor(values)
    return {
        factor.levels[code]: factor.codes == code
        for code in np.unique(factor.codes)[: _MOST_GROUPS + 1]
    }


def _cells(values: Any) -> Any:
    return [values.levels[code] for code in values.codes] if isinstance(values, Factor) else values


def _curve(
    axes: Axes,
    model: Model,
    name: str,
    rows: Bools,
    new: dict[str, Any],
    place: int,
    label: str,
) -> None:
    problem, colour = model.problem, PALETTE[place]
    x = np.asarray(problem.columns[name][problem.rows])[rows]
    # A predictor that enters only as its logarithm is drawn on that scale.
    own = [node for node in problem.design.terms.variables if name in node.columns()]
    axis = (
        own[0]
        if len(own) == 1 and own[0].kind == "call" and own[0].value in _STRAIGHTENED
        else None
    )
    axis = axis if axis and axis.columns() == [name] else Node("name", name)
    grid = np.quantile(x, np.linspace(0, 1, _GRID), method="nearest")
    try:
        even = np.linspace(x.min(), x.max(), _GRID // 2)
        smooth = np.sort(np.concatenate([grid[::2], even]))
        band, grid = _band(model, new | {name: smooth}), smooth
    except InputError:  # a term such as 1/x is undefined between the observed values
        band = _band(model, new | {name: grid})

    def along(values: Floats) -> Floats:
        evaluator = Evaluator(Columns({name: values}, len(values)), problem.design.learnt)
        return evaluator.numbers(axis, np.ones(len(values), bool))

    draw_points(axes, along(x), problem.y[rows], colour)
    line = colour if label else VERMILION
    axes.plot(along(grid), band["fit"], color=line)
    if not model.selection:
        axes.fill_between(
            along(grid), band["lower"], band["upper"], color=line, alpha=0.2, linewidth=0
        )
    axes.set_xlabel(shortened(axis.label, 36))


def _band(model: Model, new: dict[str, Any]) -> dict[str, Floats]:
    """For an average group, if there are random terms."""
    average = Predicting()
    average.predictor = replace(model.predictor, random=None)
    with warnings.catch_warnings(action="ignore"):  # points that cannot be estimated are gaps
        table = average.predict_table(new)
    gap = np.full(len(table), np.nan)
    return {"lower": gap, "upper": gap} | {
        column.name: column.to_numpy() for column in table if column.dtype.is_float()
    }


def _group_mean(axes: Axes, model: Model, rows: Bools, new: dict[str, Any], place: int) -> None:
    band = _band(model, new)
    jitter = np.random.default_rng(place).uniform(-0.15, 0.15, np.count_nonzero(rows))
    draw_points(axes, place + jitter, model.problem.y[rows])
    axes.plot(place + 0.25, band["fit"][0], "o", color=VERMILION)
    if not model.selection:
        axes.vlines(place + 0.25, band["lower"][0], band["upper"][0], color=VERMILION)
