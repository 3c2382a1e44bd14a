"""A region of variants as the columns of a regression, adjusted for one null model's covariates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from locusfit.arrays import Bools, Floats, Ints
from locusfit.caching import cached_property
from locusfit.io.genotypes.source import VariantBlock
from locusfit.kernels import variant_rows
from locusfit.parallel import Workers
from locusfit.qtl.engine.analysis import Analysis
from locusfit.qtl.engine.association import Fits, Gram, Scale
from locusfit.qtl.engine.coding import (
    Channel,
    CodedVariants,
    Form,
    Recoder,
    Verdict,
    code_copy_numbers,
    code_genotypes,
    only,
)
from locusfit.qtl.engine.null_model import NullModel
from locusfit.qtl.engine.programs import CallPrograms
from locusfit.qtl.options import ScanOptions

_ROUNDING_ERROR = 0.04  # of a dosage's variance, for its calls to stand in for it in a null
_LARGEST_COARSE_WEIGHT = 5
_MOST_MAGNIFIED = 2.5e6  # samples over the share of variance left: rounding then moves z by 0.15
_TWIN_GAP, _MOST_TWINS = 0.006, 2000
_BLOCK_VALUES = 1 << 17  # float64 columns are made a cache-sized block at a time


@dataclass(frozen=True, eq=False)
class VariantDesign:
    """Variants, filtered and coded in the samples of a null model, with their variances there.

    `sites` are rows of the block that was read. Every other `rows` counts within `sites`.
    There is a `recoder` where a phenotype with missing values can use this design as it is.
    Any `programs` have the tested rows.
    """

    null_model: NullModel
    coded: CodedVariants
    sites: Ints
    pos: Ints
    end: Ints
    gram: Gram
    recoder: Recoder | None = None
    programs: CallPrograms | None = None

    @classmethod
    def build(
        cls,
        analysis: Analysis,
        null_model: NullModel,
        block: VariantBlock,
        sites: Ints,
        options: ScanOptions,
        workers: Workers,
        swapped: Bools | None = None,
        segment: Ints | None = None,
    ) -> Self:
        """`block` holds all of the analysis's samples.

        Given each site's ascending `segment`, hard calls are written as programs.
        """
        values, haploid = block.values, block.haploid
        if not np.array_equal(sites, np.arange(len(values))):
            values, haploid = values[sites], None if haploid is None else haploid[sites]
        if len(null_model.columns) < values.shape[1]:
            values = values.take(null_model.columns, axis=1)
            haploid = None if haploid is None else haploid.take(null_model.columns, axis=1)
        recoder = None
        if analysis.variant_type == "cnv":
            coded = code_copy_numbers(values, options, null_model.variable)
        else:
            ploidy = analysis.variants.source.ploidy
            coded = code_genotypes(values, haploid, ploidy, options, null_model.variable, swapped)
            if (
                coded.form is Form.SINGLE
                and coded.main is coded.unranked
                and options.model == "additive"
                and haploid is None
            ):
                recoder = Recoder(ploidy, options)
        pos, end = (block.sites[name].to_numpy()[sites] for name in ("pos", "end"))
        rows = np.flatnonzero(coded.verdict == Verdict.TESTED)
        calls = coded.form is Form.SINGLE and coded.main.values.dtype == np.int8 and len(rows)
        if segment is not None and calls:
            programs = CallPrograms.of(coded.main, rows, segment[rows], workers)
            if programs is not None:
                gram = programs.gram(null_model.basis, workers)
                return cls(null_model, coded, sites, pos, end, gram, recoder, programs)
        return cls.measured(null_model, coded, (sites, pos, end), recoder, workers)

    @classmethod
    def measured(
        cls,
        null_model: NullModel,
        coded: CodedVariants,
        places: tuple[Ints, Ints, Ints],
        recoder: Recoder | None,
        workers: Workers,
    ) -> Self:
        """`places` are the `sites`, `pos` and `end`."""
        gram = Gram.zeros(len(coded.af), 2 if coded.form in (Form.JOINT, Form.PRODUCT) else 1)
        design = cls(null_model, coded, *places, gram, recoder)

        def measure(rows: Ints) -> None:
            gram.fill(rows, null_model.gram(design.columns(rows)))

        workers.map(measure, design.blocks(np.flatnonzero(coded.verdict == Verdict.TESTED)))
        return design

    def as_called(self, workers: Workers) -> "VariantDesign":
        """With well-imputed dosages rounded. They keep their null, and the kernel is far faster."""
        main = self.coded.main
        if self.recoder is None or main.values.dtype == np.int8:
            return self
        calls = variant_rows.nearest_calls(main.values, main.mean, _ROUNDING_ERROR)
        if _has_independent_errors(main.values, calls):
            return self
        channel = Channel.of_counts(calls, *variant_rows.tally_dosages(calls))
        coded = replace(self.coded, main=channel, unranked=channel, verdict=self.verdict)
        called = self.measured(
            self.null_model, coded, (self.sites, self.pos, self.end), None, workers
        )
        return called if np.array_equal(called.tested, self.tested) else self

    def masked(self, rows: Ints, observed: Bools) -> "VariantDesign":
        """These rows, each coded in its `observed` samples alone, without variances."""
        assert self.recoder is not None
        values = only(self.coded.main.values[rows], observed)
        places = self.sites[rows], self.pos[rows], self.end[rows]
        return VariantDesign(self.null_model, self.recoder.code(values), *places, Gram.zeros(0, 1))

    def in_samples(self, rows: Ints, null_model: NullModel, workers: Workers) -> "VariantDesign":
        """These rows in the samples of another null model, if those are fewer."""
        if len(null_model.columns) == len(self.null_model.columns):
            return self[rows]
        assert self.recoder is not None
        coded = self.recoder.code(self.coded.main.values[rows].take(null_model.columns, axis=1))
        places = self.sites[rows], self.pos[rows], self.end[rows]
        return self.measured(null_model, coded, places, self.recoder, workers)

    @property
    def form(self) -> Form:
        return self.coded.form

    @property
    def dof(self) -> int:
        """Residual degrees of freedom with one term for the variant."""
        return self.null_model.dof

    @property
    def scale(self) -> Scale:
        return Scale.of(self.form, self.dof)

    @cached_property
    def suits_coarse_tables(self) -> bool:
        return self.form is Form.SINGLE and self.weights_suit_coarse_tables(
            self.gram.weights, self.tested
        )

    def weights_suit_coarse_tables(self, weights: Floats, rows: Ints) -> bool:
        """Too little variance would magnify their rounding, and too much overflow their sums."""
        samples, own = len(self.null_model.columns), weights[:, 0][rows]
        fits = (own >= (1 - 1e-9) / np.sqrt(samples)) & (own <= _LARGEST_COARSE_WEIGHT)
        magnified = samples * self.gram.before[:, 0][rows] * own**2
        return bool(fits.all() and (magnified <= _MOST_MAGNIFIED).all())

    def may_have_singletons(self, options: ScanOptions) -> bool:
        """Permutations often give their very scores again, and rounding would hide those ties."""
        return options.min_carriers < 2 and bool((self.gram.before[self.tested] < 2**2).any())

    @cached_property
    def verdict(self) -> Ints:
        estimable = self.gram.estimable[:, -1 if self.form is Form.PRODUCT else 0]
        lost = (self.coded.verdict == Verdict.TESTED) & ~estimable
        return np.where(lost, Verdict.EXPLAINED_BY_COVARIATES, self.coded.verdict)

    @cached_property
    def tested(self) -> Ints:
        return np.flatnonzero(self.verdict == Verdict.TESTED)

    @cached_property
    def _tested_spans(self) -> tuple[Ints, Ints, int]:
        pos, end = self.pos[self.tested], self.end[self.tested]
        return pos, end, int((end - pos).max(initial=0))

    def window(self, start: int, end: int) -> Ints:
        """The tested variants that overlap a region, inclusive."""
        first_base, last_base, longest = self._tested_spans
        first, after = first_base.searchsorted([start - longest, end + 1])
        rows = self.tested[first:after]
        return rows[last_base[first:after] >= start] if longest else rows

    def overlaps(self, rows: Ints, starts: Ints, ends: Ints) -> Bools:
        """Regions by rows."""
        return (self.end[rows] >= starts[:, None]) & (self.pos[rows] <= ends[:, None])

    def blocks(self, rows: Ints, larger: int = 1) -> list[Ints]:
        size = larger * max(64, _BLOCK_VALUES // len(self.null_model.columns))
        return [rows[first : first + size] for first in range(0, len(rows), size)]

    def columns(self, rows: Ints, ranked: bool = True) -> Sequence[Floats]:
        """The model's one or two columns, each rows by samples, not yet adjusted."""
        coded = self.coded
        main = (coded.main if ranked else coded.unranked).centred(rows)
        if self.null_model.variable is not None:
            return main, main * (self.null_model.variable - self.null_model.variable.mean())
        if coded.heterozygous is not None and coded.has_dominance is not None:
            return main, coded.heterozygous.centred(rows) * coded.has_dominance[rows, None]
        if coded.heterozygous is not None and coded.rank_weights is not None and ranked:
            weights = coded.rank_weights[rows]
            return (main * weights[:, :1] + coded.heterozygous.centred(rows) * weights[:, 1:],)
        return (main,)

    def products(self, rows: Ints, vectors: Floats) -> Floats:
        """The dot products of each column with each vector: columns by vectors by rows."""
        if len(vectors) == self.gram.terms == 1 and self.coded.heterozygous is None:
            main = self.coded.main  # for one vector, making the columns would cost the most
            rest = main.missing, rows, main.mean, main.mean, vectors[0]
            return variant_rows.dots(main.values, *rest)[None, None]
        out = np.empty((self.gram.terms, len(vectors), len(rows)))
        done = 0
        for block in self.blocks(rows):
            for term, column in enumerate(self.columns(block)):
                np.matmul(vectors, column.T, out=out[term, :, done : done + len(block)])
            done += len(block)
        return out

    def __getitem__(self, rows: Ints) -> "VariantDesign":
        parts = {
            name: getattr(self, name)[rows] for name in ("coded", "sites", "pos", "end", "gram")
        }
        return replace(self, programs=None, **parts)

    def given(self, variants: Ints) -> "VariantDesign":
        """With these rows among the covariates. It costs a pass over the design."""
        null_model, known = self.null_model.given(self.columns_of(variants)), self.null_model
        added = null_model.basis[:, known.basis.shape[1] :].T
        products = self.products(np.arange(len(self.sites)), added)
        return replace(self, null_model=null_model, gram=self.gram.less(products.swapaxes(1, 2)))

    def columns_of(self, variants: Ints) -> list[Floats]:
        """Every column of a few rows, as covariates."""
        return [*np.concatenate(self.columns(variants))]

    def weights_under(self, models: Sequence[NullModel], workers: Workers) -> Floats:
        """`gram.weights` for each of these null models of the same samples."""
        if list(models) == [self.null_model]:
            return self.gram.weights[None]
        weights = np.zeros((len(models), *self.gram.weights.shape))

        def measure(rows: Ints) -> None:
            for k, gram in enumerate(models[0].grams(models, self.columns(rows))):
                weights[k, rows] = gram.weights

        workers.map(measure, self.blocks(self.tested))
        return weights

    def fits(self, rows: Ints, dots: Floats) -> Fits:
        """The tests of these rows, from their products with unit residuals."""
        return Fits(self.form, self.gram.weights.take(rows, axis=0), dots, self.dof)

    def verdict_counts(self, counted: Bools | slice = slice(None)) -> pl.DataFrame:
        counts = np.bincount(self.verdict[counted], minlength=len(Verdict))
        return pl.DataFrame({verdict.name.lower(): [counts[verdict]] for verdict in Verdict})


def _has_independent_errors(dosages: Floats, calls: Floats) -> bool:
    """Do neighbours that round alike differ by over a small share of their variance?

    Imputation errs alike on a haplotype. Errors of each variant's own, as from shallow sequencing,
    add tests to a window, which rounding would take away.
    """
    rows = np.arange(0, len(calls) - 1, max(1, len(calls) // _MOST_TWINS))
    first, second = (np.nan_to_num(calls[each]) for each in (rows, rows + 1))
    variance = first.var(axis=1)
    twins = (first == second).all(axis=1) & (variance > 0)
    gaps = np.nan_to_num(dosages[rows[twins]] - dosages[rows[twins] + 1])
    return bool(np.sum(np.mean(gaps**2, axis=1) / variance[twins]) > _TWIN_GAP * twins.sum())
