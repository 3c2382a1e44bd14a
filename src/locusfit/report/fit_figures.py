"""Figures of a fitted model: the fit with its band, residuals, quantiles and leverage."""

import warnings
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from locusfit.arrays import Bools, Floats
from locusfit.errors import InputError
from locusfit.parameters import FilePath
from locusfit.regression.formula.columns import Columns, Factor, as_factor
from locusfit.regression.formula.evaluate import Evaluator
from locusfit.regression.formula.syntax import Node
from locusfit.regression.model import Model
from locusfit.regression.penalised_model import PenalisedModel
from locusfit.regression.single import SingleModel
from locusfit.report.path_figures import draw_losses, draw_paths, mark_lambda
from locusfit.report.style import GREY, PALETTE, VERMILION, draw_points, new_figure, save_figure

_GRID = 200
_STRAIGHTENED = ("log", "log2", "log10", "log1p", "sqrt")


def plot_diagnostics(model: SingleModel, path: FilePath | None) -> Figure:
    residuals = model.standardised_residuals
    with new_figure(9.6, 7.6) as figure:
        (fit, spread), (quantiles, leverage) = figure.subplots(2, 2)
        if not _curves(fit, model):
            _observed_against_fitted(fit, model)
        draw_points(spread, model.fitted, residuals)
        spread.axhline(0, color=GREY, linewidth=1)
        spread.set(title="Residuals", xlabel="Fitted value", ylabel="Standardised residual")
        _quantiles(quantiles, residuals[np.isfinite(residuals)])
        _leverage(leverage, model, residuals)
    return save_figure(figure, path)


def plot_classes(model: Model, path: FilePath | None) -> Figure:
    with new_figure(10.4, 4.6) as figure:
        table, calibration = figure.subplots(1, 2)
        _confusion(table, model)
        _calibration(calibration, model)
    return save_figure(figure, path)


def plot_penalised(model: PenalisedModel, path: FilePath | None) -> Figure:
    with new_figure(13.5 if model.cv else 9.4, 4.4) as figure:
        paths, *middle, fit = figure.subplots(1, 3 if model.cv else 2)
        _coefficient_paths(paths, model)
        if model.cv:
            draw_losses(middle[0], model.cv)
            mark_lambda(middle[0], model.lambda_)
            middle[0].set_title("Cross-validation")
        (_confusion if model.fitted.ndim == 2 else _observed_against_fitted)(fit, model)
    return save_figure(figure, path)


def _observed_against_fitted(axes: Axes, model: Model) -> None:
    draw_points(axes, model.fitted, model.problem.y)
    ends = [model.fitted.min(), model.fitted.max()]
    axes.plot(ends, ends, color=VERMILION)
    axes.set(title="Observed against fitted", xlabel="Fitted value")
    axes.set_ylabel(model.problem.response.label)


def _curves(axes: Axes, model: SingleModel) -> bool:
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
    if len(members) > (len(PALETTE) if numbers else 20):
        return False
    for place, (label, rows) in enumerate(members.items()):
        first = np.full(_GRID, rows.argmax())
        new = {name: _cells(values[name][first]) for name in groups}
        if numbers:
            _curve(axes, model, numbers[0], rows, new, place, label)
        else:
            _group_mean(axes, model, rows, new, place)
    if not numbers:
        axes.set_xticks(range(len(members)), list(members), rotation=45 * (len(members) > 5))
        axes.set_xlabel(groups[0])
    elif groups:
        axes.legend(axes.lines[1::2], list(members), title=groups[0])
    response = problem.response.label
    axes.set_ylabel(f"P({response} = {model.classes[1]})" if model.classes else response)
    axes.set_title("Fit" if model.selection else "Fit with its 95% confidence interval")
    return True


def _members(values: Any) -> dict[str, Bools]:
    factor = as_factor(values)
    return {factor.levels[code]: factor.codes == code for code in np.unique(factor.codes)[:21]}


def _cells(values: Any) -> Any:
    return [values.levels[code] for code in values.codes] if isinstance(values, Factor) else values


def _curve(
    axes: Axes,
    model: SingleModel,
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
    axes.set_xlabel(axis.label)


def _band(model: SingleModel, new: dict[str, Any]) -> dict[str, Floats]:
    with warnings.catch_warnings(action="ignore"):  # points that cannot be estimated are gaps
        table = model.predict_table(new)
    return {name: table[name].to_numpy() for name in ("fit", "lower", "upper")}


def _group_mean(
    axes: Axes, model: SingleModel, rows: Bools, new: dict[str, Any], place: int
) -> None:
    band = _band(model, new)
    jitter = np.random.default_rng(place).uniform(-0.15, 0.15, np.count_nonzero(rows))
    draw_points(axes, place + jitter, model.problem.y[rows])
    axes.plot(place + 0.25, band["fit"][0], "o", color=VERMILION)
    if not model.selection:
        axes.vlines(place + 0.25, band["lower"][0], band["upper"][0], color=VERMILION)


def _quantiles(axes: Axes, residuals: Floats) -> None:
    expected = special.ndtri((np.arange(len(residuals)) + 0.5) / len(residuals))
    draw_points(axes, expected, np.sort(residuals))
    axes.axline((0, 0), slope=1, color=GREY, linewidth=1)
    axes.set(title="Normal QQ", xlabel="Normal quantile", ylabel="Standardised residual")


def _leverage(axes: Axes, model: SingleModel, residuals: Floats) -> None:
    leverage, cooks = model.leverage, np.nan_to_num(model.cooks_distance)
    draw_points(axes, leverage, residuals)
    axes.axhline(0, color=GREY, linewidth=1)
    for row in np.argsort(-cooks)[: min(3, np.count_nonzero(cooks))]:
        place = (leverage[row], residuals[row])
        axes.annotate(
            str(model.rows[row] + 1), place, (3, 3), textcoords="offset points", fontsize=8
        )
    axes.set(xlim=(0, 1.1 * leverage.max()), ylim=axes.get_ylim())
    h = np.linspace(0.01, 1, _GRID) * min(1.1 * leverage.max(), 1)
    for side in (-1, 1):
        axes.plot(
            h, side * np.sqrt(0.5 * model.rank * (1 - h) / h), "--", color=VERMILION, linewidth=1
        )
    axes.set(xlabel="Leverage (labels: most influential rows)", ylabel="Standardised residual")
    axes.set_title("Leverage (dashed: Cook's distance 0.5)")


def _confusion(axes: Axes, model: Model) -> None:
    count = len(model.classes)
    pairs = model.problem.y.astype(int) * count + model.fitted.argmax(axis=1)
    table = np.bincount(pairs, model.problem.total_weights, count**2).reshape(count, count)
    shares = table / table.sum(axis=1, keepdims=True)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), total in np.ndenumerate(table if count <= 12 else np.empty((0, 0))):
        colour = "white" if shares[row, column] > 0.6 else "black"
        axes.text(column, row, f"{total:g}", ha="center", va="center", color=colour)
    axes.set_xticks(range(count), model.classes, rotation=45, ha="right")
    axes.set_yticks(range(count), model.classes)
    axes.set(title="Classes of the fitted rows", xlabel="Most probable", ylabel="Observed")


def _calibration(axes: Axes, model: Model) -> None:
    weights, lines = model.problem.total_weights, []
    for index, means in enumerate(model.fitted.T):
        bins = np.minimum(means * 5, 4).astype(int)
        totals = np.bincount(bins, weights)
        expected, observed = (
            np.bincount(bins, weights * values)[totals > 0] / totals[totals > 0]
            for values in (means, model.problem.y == index)
        )
        lines += axes.plot(expected, observed, "o-", markersize=4, linewidth=1)
    axes.axline((0, 0), slope=1, color=GREY, linewidth=1, linestyle="--")
    if len(lines) <= len(PALETTE):
        axes.legend(lines, model.classes)
    axes.set(title="Calibration", xlabel="Fitted probability", ylabel="Observed share")


def _coefficient_paths(axes: Axes, model: PenalisedModel) -> None:
    path = model.path
    if not path.lambdas.any():
        axes.set(title="No path: λ is 0", xticks=[], yticks=[])
        return
    sizes = path.coef * path.column_sds if path.coef.ndim == 2 else path.sizes
    order = np.argsort(-np.abs(sizes[model.index]), kind="stable")
    order = order[sizes[:, order].any(axis=0)][:500]
    if lines := draw_paths(axes, path, sizes, order):
        axes.legend(lines, [model.terms[j + 1] for j in order[: len(lines)]], fontsize=8)
    mark_lambda(axes, model.lambda_)
    ylabel = "Coefficient per SD" if path.coef.ndim == 2 else "Size of coefficients per SD"
    axes.set(title="Paths (dashed: the λ used)", ylabel=ylabel)
