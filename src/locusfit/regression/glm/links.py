"""Links between the mean and the linear predictor."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from locusfit.arrays import Floats
from locusfit.errors import InputError

Function = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Link:
    """Your own link, called `name` in summaries and saved models.

    `link` takes the mean μ to the linear predictor η, and `inverse` takes it back.
    `derivative` is dμ/dη as a function of η, and is found numerically if omitted. Return NaN
    outside the domain.
    """

    name: str
    link: Function
    inverse: Function
    derivative: Function | None = None

    def __post_init__(self) -> None:
        if not all(map(callable, (self.link, self.inverse, self.derivative or self.link))):
            raise InputError("Give a name and two functions: Link('cube', link, inverse).")

    def slope(self, eta: Floats) -> Floats:
        return self.derivative(eta) if self.derivative else differentiate(self.inverse, eta)


def differentiate(function: Function, x: Floats) -> Floats:
    """Five-point differences, with a step that shrinks where the function changes quickly."""
    h = 1e-3 * np.maximum(np.abs(x), 1e-2)
    with np.errstate(all="ignore"):
        for _ in range(12):
            near = (function(x + h) - function(x - h)) / (2 * h)
            far = (function(x + 2 * h) - function(x - 2 * h)) / (4 * h)
            rough = ~(np.abs(near - far) <= 1e-5 * np.abs(near) + 1e-14 * np.abs(function(x)) / h)
            if not rough.any():
                break
            h = np.where(rough, h / 8, h)
    return near + (near - far) / 3


def _logistic(eta: Floats) -> Floats:
    return 1 / (1 + np.exp(np.minimum(-eta, 700)))


def _logistic_slope(eta: Floats) -> Floats:
    odds = np.exp(-np.abs(eta))
    return odds / (1 + odds) ** 2


def power_link(power: float, name: str = "") -> Link:
    """η = μ^power, on positive means."""
    if power in (0, 1):
        return LINKS["identity" if power else "log"]

    def positive(values: Floats) -> Floats:
        return np.where(values > 0, values, np.nan)

    return Link(
        name or f"power={power!r}",
        lambda mu: positive(mu) ** power,
        lambda eta: positive(eta) ** (1 / power),
        lambda eta: positive(eta) ** (1 / power - 1) / power,
    )


LINKS = {
    link.name: link
    for link in (
        Link("identity", np.positive, np.positive, np.ones_like),
        Link("log", np.log, np.exp, np.exp),
        Link("logit", special.logit, _logistic, _logistic_slope),
        Link(
            "probit", special.ndtri, special.ndtr, lambda x: np.exp(-x * x / 2) / (2 * np.pi) ** 0.5
        ),
        Link(
            "cloglog",
            lambda mu: np.log(-np.log1p(-mu)),
            lambda eta: -np.expm1(-np.exp(eta)),
            lambda eta: np.exp(eta - np.exp(eta)),
        ),
        Link("inverse", np.reciprocal, np.reciprocal, lambda eta: -1 / eta**2),
        power_link(0.5, "sqrt"),
    )
}


def is_built_in(link: Link) -> bool:
    return LINKS.get(link.name) is link or getattr(link.link, "__module__", "") == __name__


def find_link(link: str | Link) -> Link:
    if isinstance(link, Link):
        if link.name in LINKS and not is_built_in(link):
            raise InputError(f"{link.name!r} names a built-in link. Give your own another name.")
        return link
    name = str(link).lower().replace(" ", "")
    if name in LINKS:
        return LINKS[name]
    top, _, bottom = name.removeprefix("power=").partition("/")
    try:
        if name.startswith("power=") and np.isfinite(power := float(top) / float(bottom or 1)):
            return power_link(power)
    except (ValueError, ZeroDivisionError):
        pass
    raise InputError(
        f"There is no link {link!r}. Choose {', '.join(LINKS)}, or power=Q for a linear predictor "
        "equal to the mean to the power Q."
    )
