"""How every fitted model is shown and kept: its table of coefficients, summary, plot and file."""

import os
import textwrap
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import polars as pl

from locusfit import report
from locusfit.arrays import Floats
from locusfit.errors import counted, listing
from locusfit.parameters import FilePath, checked
from locusfit.regression import hypotheses
from locusfit.regression.display import Summarised, Summary, Table, facts, number, plain, pvalue
from locusfit.regression.estimates import Estimates


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Model(Summarised, Estimates):
    """A fitted model. Arrays of coefficients follow `terms`, with NaN where aliased; a
    multinomial's have a row for each class after the first. Arrays over observations follow `rows`.
    """

    notes: tuple[str, ...] = ()
    tests: dict[str, pl.DataFrame] = field(default_factory=dict)  # those that `fit` was asked for
    compared_factor: str | None = None

    _MEASURES: ClassVar[tuple[str, ...]] = ()

    @property
    def coefficients(self) -> pl.DataFrame:
        """`term estimate se statistic pval mlog10p lower upper`, and a multinomial's `class`."""
        return pl.DataFrame(self._coefficient_columns()).fill_nan(None)

    def to_dict(self) -> dict[str, Any]:
        """Everything that `--json` prints."""
        record = {"formula": self.formula, "family": self.family, "n": self.n}
        record |= {"link": self.predictor.link.name, "coefficients": self.coefficients.to_dicts()}
        record |= {"classes": self.classes} if self.classes else {}
        record |= {name: getattr(self, name) for name in self._MEASURES} | self._extras()
        record |= {name: table.to_dicts() for name, table in self.tests.items()}
        if self.selection is not None:
            record["selected"] = self.problem.design.terms.labels
            record["steps"] = [vars(step) for step in self.selection.steps]
        return plain(record | {"aliased": self.aliased, "notes": self._all_notes()})

    def summary(self) -> Summary:
        formula = textwrap.shorten(self.formula, 300, placeholder=" ...")
        tables = [self._coefficient_table(), *self._more_tables()]
        tables += [self._test_table(table) for table in self.tests.values() if len(table)]
        tables += [facts({"Rows": f"{self.n:,}"} | self._facts())]
        tables += [self.selection.table()] if self.selection else []
        return Summary(f"{self._title()}: {formula}", tables, self._all_notes())

    def plot(self, path: str | os.PathLike[str] | None = None) -> "report.Figure":
        """A matplotlib figure of the fit and its diagnostics, saved if `path` is given."""
        raise NotImplementedError

    @checked
    def save(self, path: FilePath) -> None:
        """Write versioned JSON for `load_model` and `locusfit predict`. It holds no data rows."""
        from locusfit.regression.saved import save_model

        save_model(self.predictor, self.to_dict(), path)

    def _test_table(self, tests: pl.DataFrame) -> Table:
        known_scale = self.predictor.dof is None
        caption = "Each term, after all that do not contain it"
        headings = {"df_resid": "residual df", "statistic": "χ²" if known_scale else "F"}
        if "contrast" in tests:
            link = self.predictor.link.name
            scale = "" if link == "identity" else f" on the {link} scale"
            caption = f"Pairs of {self.compared_factor}{scale}, with Tukey's adjusted p"
            headings = {"statistic": "z" if known_scale else "t"}
        cells = {
            headings.get(column.name, column.name): [number(value) for value in column]
            for column in tests[:, 1:-2]
            if column.null_count() < len(column)
        }
        cells["p"] = [pvalue(x and -x * np.log(10)) for x in tests["mlog10p"]]
        rows = list(zip(tests[:, 0], *cells.values(), strict=True))
        return Table([tests.columns[0], *cells], rows, caption)

    def _or_own(self, data: Any) -> Any:
        return self.problem.columns if data is None else data

    def _title(self) -> str:
        raise NotImplementedError

    def _facts(self) -> dict[str, str]:
        return {}

    def _extras(self) -> dict[str, Any]:
        return {}

    def _more_tables(self) -> list[Table]:
        return []

    def _more_notes(self) -> list[str]:
        return []

    def _statistic_name(self) -> str:
        return "z" if self.predictor.dof is None else "t"

    def _shown_limits(self) -> Floats:
        return self.conf_int()

    def _likelihood_facts(self) -> dict[str, str]:
        if np.isnan(self.loglik):
            return {}
        return {"Log-likelihood": f"{self.loglik:.2f} (AIC {self.aic:.2f}, BIC {self.bic:.2f})"}

    def _all_notes(self) -> list[str]:
        notes = [*self.problem.notes, *self.notes, *self._more_notes()]
        if len(self.classes) == 2 and self.coef.ndim == 1:
            notes.append(
                f"The model gives the probability of {self.classes[1]}, not {self.classes[0]}."
            )
        if self.compared_factor is not None:
            factor = hypotheses.find_factor(self.problem.design, self.compared_factor)
            if any(factor in term and len(term) > 1 for term in self.problem.design.terms.terms):
                notes.append(f"{factor.label} is in an interaction, which its pairs average over.")
        if self.aliased:
            notes.append(
                f"Aliased, and so not estimated: {listing(self.aliased, 20)}. Each is an exact "
                "combination of the columns before it."
            )
        if self.selection is not None:
            kept = self.problem.design.terms.labels
            notes.append(
                f"{self.selection.criterion.upper()} chose {len(kept):,} of "
                f"{counted(self.selection.candidates, 'term')}: {listing(kept, 20) or 'none'}."
            )
            notes.append(
                "These terms were chosen on the same data, so p-values and intervals would not be "
                "valid and are not shown. Estimates are biased away from zero and standard errors "
                "are too small. Test the chosen model on new data."
            )
        return notes

    def _coefficient_columns(self) -> dict[str, Any]:
        columns: dict[str, Any] = {"term": list(self.terms)}
        if self.coef.ndim == 2:
            names = np.repeat(self.classes[-len(self.coef) :], len(self.terms)).tolist()
            columns = {"class": names, "term": columns["term"] * len(self.coef)}
        limits = self._shown_limits()
        values = {"estimate": self.coef, "se": self.se, "statistic": self.statistic}
        values |= {"pval": self.pval, "mlog10p": self.mlog10p}
        values |= {"lower": limits[..., 0], "upper": limits[..., 1]}
        if (dof := self._coefficient_dof) is not None:
            values["df"] = dof
        return columns | {name: value.ravel() for name, value in values.items()}

    def _coefficient_table(self) -> Table:
        columns = self._coefficient_columns()
        cells: dict[str, Any] = {
            name: columns[name] for name in ("class", "term") if name in columns
        }
        labels = len(cells)
        cells["estimate"] = ["aliased" if np.isnan(b) else number(b) for b in columns["estimate"]]
        for heading, values, show in (
            ("se", columns["se"], number),
            ("95% from", columns["lower"], number),
            ("to", columns["upper"], number),
            ("df", columns.get("df", [np.nan]), number),
            (self._statistic_name(), columns["statistic"], number),
            ("p", self.log_p.ravel(), pvalue),
        ):
            if not np.isnan(values).all():
                cells[heading] = ["" if np.isnan(value) else show(float(value)) for value in values]
        return Table(list(cells), list(zip(*cells.values(), strict=True)), labels=labels)
