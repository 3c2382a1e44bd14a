"""Figures of a fitted model: the fit with its band, residuals, quantiles and leverage."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from locusfit.arrays import Floats
from locusfit.errors import counted, shortened
from locusfit.parameters import FilePath
from locusfit.regression.display import number
from locusfit.regression.formula.design import INTERCEPT
from locusfit.regression.linear import LinearModel
from locusfit.regression.model import Model
from locusfit.regression.penalised_model import PenalisedModel
from locusfit.regression.single import SingleModel
from locusfit.regression.stepwise import Selection
from locusfit.report.fit_curves import (
    draw_fit,
    label_categories,
    observed_against_fitted,
    side_legend,
)
from locusfit.report.path_figures import draw_losses, draw_paths, mark_lambda
from locusfit.report.style import (
    BLUE,
    GREY,
    PALETTE,
    VERMILION,
    draw_points,
    new_figure,
    save_figure,
)

if TYPE_CHECKING:  # importing it would load the compiler for every figure
    from locusfit.regression.mixed_model import LinearMixedModel

_GRID = 200
_MOST_EFFECTS = 5  # panels of a mixed model's groups
_MOST_BARS = 300
_MOST_NAMED = 20

Panel = Callable[[Axes], None]


def plot_diagnostics(model: SingleModel, path: FilePath | None) -> Figure:
    residuals = model.standardised_residuals
    panels: list[Panel] = [
        *_residual_panels(model, residuals),
        partial(_leverage, model=model, residuals=residuals),
    ]
    return _grid(model, panels, path)


def plot_mixed(model: "LinearMixedModel", path: FilePath | None) -> Figure:
    panels = _residual_panels(model, model.standardised_residuals)
    effects = model.random_effects.partition_by("group", "term")[:_MOST_EFFECTS]
    return _grid(model, [*panels, *(partial(_group_effects, effects=e) for e in effects)], path)


def plot_classes(model: Model, path: FilePath | None) -> Figure:
    return _grid(model, [partial(draw, model=model) for draw in (_confusion, _calibration)], path)


def _grid(model: Model, panels: list[Panel], path: FilePath | None) -> Figure:
    """Rows of two or three panels. The first, the fit, takes the room that is left over."""
    if model.selection:
        panels = [*panels, partial(_selection, selection=model.selection)]
    columns = 2 if len(panels) in (2, 4) else 3
    spare = -len(panels) % columns
    cells = np.reshape([0] * spare + [*range(len(panels))], (-1, columns))
    with new_figure(1 + 4.2 * columns, 0.6 + 3.7 * len(cells)) as figure:
        axes = figure.subplot_mosaic(cells.tolist())
        for place, draw in enumerate(panels):
            draw(axes[place])
    return save_figure(figure, path)


def _residual_panels(model: "SingleModel | LinearMixedModel", residuals: Floats) -> list[Panel]:
    def spread(axes: Axes) -> None:
        draw_points(axes, model.fitted, residuals)
        axes.axhline(0, color=GREY, linewidth=1)
        axes.set(title="Residuals", xlabel="Fitted value", ylabel="Standardised residual")

    noise = [partial(_gaussian, model=model)] if model.family == "gaussian" else []
    quantiles = partial(_quantiles, residuals=residuals[np.isfinite(residuals)])
    return [partial(draw_fit, model=model), *noise, spread, quantiles]


def _gaussian(axes: Axes, model: "SingleModel | LinearMixedModel") -> None:
    """The residuals and the Gaussian that the model takes them to be drawn from."""
    label, sigma = (
        "Residual",
        model.dispersion**0.5 if isinstance(model, SingleModel) else model.sigma,
    )
    residuals = model.residuals
    unequal = isinstance(model, LinearModel) and (model.whitener or model.variance_model)
    if unequal or model.problem.weights is not None:
        label, sigma, residuals = "Standardised residual", 1.0, model.standardised_residuals
    residuals = residuals[np.isfinite(residuals)]
    reach = max(np.abs(residuals).max(initial=0), 3.5 * sigma) or 1.0
    bins = np.linspace(-reach, reach, int(np.clip(2.5 * len(residuals) ** (1 / 3), 8, 70)) + 1)
    axes.hist(residuals, bins.tolist(), density=True, color=BLUE, alpha=0.5, edgecolor="white")
    if sigma > 0:
        x = np.linspace(-reach, reach, _GRID)
        axes.plot(
            x, np.exp(-((x / sigma) ** 2) / 2) / (sigma * np.sqrt(2 * np.pi)), color=VERMILION
        )
    title = f"Fitted Gaussian, σ = {number(sigma, 3)}"
    axes.set(title=title, xlabel=label, ylabel="Density")


def _group_effects(axes: Axes, effects: pl.DataFrame) -> None:
    effects = effects.sort("mode")
    effects = effects.gather_every(len(effects) // _MOST_BARS + 1)
    places, modes, reach = np.arange(len(effects)), effects["mode"], 1.96 * effects["sd"]
    axes.hlines(places, modes - reach, modes + reach, color=GREY, linewidth=0.8, alpha=0.6)
    draw_points(axes, modes.to_numpy(), places.astype(float))
    axes.axvline(0, color=GREY, linewidth=1)
    named = effects["level"].to_list() if len(effects) <= _MOST_NAMED else []
    axes.set_yticks(range(len(named)), [shortened(level, 14) for level in named], fontsize=8)
    term = effects["term"][0]
    what = "Intercepts" if term == INTERCEPT else f"Slopes of {shortened(term, 14)}"
    axes.set(title=f"{what} by {shortened(effects['group'][0], 16)}", ylabel="Groups, in order")
    axes.set_xlabel("Effect ± 1.96 SD")


def _selection(axes: Axes, selection: Selection) -> None:
    """The criterion after each step, and after the best step that was not taken."""
    steps, name = (
        [*selection.steps, *filter(None, [selection.declined])],
        selection.criterion.upper(),
    )
    values, last = [step.criterion for step in steps], len(selection.steps) - 1
    axes.plot(values[: last + 1], "o-", markersize=4)
    axes.plot(range(last, len(steps)), values[last:], "o--", color=GREY, markerfacecolor="white")
    axes.plot(last, values[last], "o", color=VERMILION, markersize=8)
    if len(steps) <= _MOST_NAMED:
        label_categories(axes, [step.move or "start" for step in steps])
    chosen = f"{len(selection.selected):,} of {counted(selection.candidates, 'term')}"
    axes.set(title=f"{name} chose {chosen}", xlabel="Step (dashed: not taken)", ylabel=name)


def plot_penalised(model: PenalisedModel, path: FilePath | None) -> Figure:
    with new_figure(14.5 if model.cv else 10.4, 4.4) as figure:
        paths, *middle, fit = figure.subplots(1, 3 if model.cv else 2)
        _coefficient_paths(paths, model)
        if model.cv:
            draw_losses(middle[0], model.cv)
            mark_lambda(middle[0], model.lambda_)
            middle[0].set_title("Cross-validation")
        (_confusion if model.fitted.ndim == 2 else observed_against_fitted)(fit, model)
    return save_figure(figure, path)


def _quantiles(axes: Axes, residuals: Floats) -> None:
    expected = special.ndtri((np.arange(len(residuals)) + 0.5) / len(residuals))
    draw_points(axes, expected, np.sort(residuals))
    axes.axline((0, 0), slope=1, color=GREY, linewidth=1)
    axes.set(title="Normal QQ", xlabel="Normal quantile", ylabel="Standardised residual")


def _leverage(axes: Axes, model: SingleModel, residuals: Floats) -> None:
    leverage, cooks = model.leverage, np.nan_to_num(model.cooks_distance)
    draw_points(axes, leverage, residuals)
    axes.axhline(0, color=GREY, linewidth=1)
    axes.set(xlim=(0, 1.2 * leverage.max()), ylim=axes.get_ylim())
    # Labels stand in a column at the right edge, in the order of their points, so none overlap.
    rows = np.argsort(-cooks)[: min(3, np.count_nonzero(cooks))]
    low, high = axes.get_ylim()
    height, pointer = -1.0, {"arrowstyle": "-", "color": GREY, "linewidth": 0.5}
    for above, row in enumerate(sorted(rows, key=residuals.__getitem__), 1 - len(rows)):
        height = max(min((residuals[row] - low) / (high - low), 0.97 + 0.06 * above), height + 0.06)
        label, point = str(model.rows[row] + 1), (leverage[row], residuals[row])
        style: dict[str, Any] = {
            "ha": "right",
            "va": "center",
            "fontsize": 8,
            "arrowprops": pointer,
        }
        axes.annotate(label, point, (1, height), textcoords="axes fraction", **style)
    h = np.linspace(0.01, 1, _GRID) * min(1.05 * leverage.max(), 1)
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
        size = min(10, 300 / count / len(f"{table.max():g}"))
        axes.text(column, row, f"{total:g}", ha="center", va="center", color=colour, size=size)
    if count <= _MOST_NAMED:
        label_categories(axes, model.classes, 28)
        axes.set_yticks(range(count), [shortened(name, 18) for name in model.classes])
        axes.tick_params(labelsize=min(10, 130 / count))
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
        side_legend(axes, lines, model.classes, "")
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
        side_legend(axes, lines, [model.terms[j + 1] for j in order[: len(lines)]], "")
    mark_lambda(axes, model.lambda_)
    ylabel = "Coefficient per SD" if path.coef.ndim == 2 else "Size of coefficients per SD"
    axes.set(title="Paths (dashed: the λ used)", ylabel=ylabel)
