"""Phenotypes set against the variants in their windows."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.caching import cached_property
from locusfit.kernels import window_scores
from locusfit.parallel import Workers
from locusfit.qtl.engine.association import LARGEST_R2, Fits, Gram, Scale
from locusfit.qtl.engine.coding import Form
from locusfit.qtl.engine.count_model import CountModel, conditioned
from locusfit.qtl.engine.design import VariantDesign
from locusfit.qtl.engine.null_model import AdjustedPhenotype
from locusfit.qtl.engine.pairs import Pairs
from locusfit.qtl.engine.windows import window_sums

_TIED = 1e-11


@dataclass(frozen=True, eq=False)
class Locus:
    """One phenotype and the tested `rows` between `start` and `end`. `dots` is columns by rows.

    The design is under least squares. `own_gram` has the rows' variances where the phenotype's
    null model is another, such as one that holds the `conditioning` rows as covariates.
    """

    phenotype: AdjustedPhenotype
    design: VariantDesign
    start: int
    end: int
    rows: Ints
    dots: Floats
    own_gram: Gram | None = None
    conditioning: tuple[int, ...] = ()

    @property
    def scale(self) -> Scale:
        return Scale.of(self.design.form, self.phenotype.null_model.dof)

    def fits(self, places: Ints | slice = slice(None)) -> Fits:
        dots, dof = self.dots[:, places], self.phenotype.null_model.dof
        if self.own_gram is None:
            return self.design.fits(self.rows[places], dots)
        return Fits(self.design.form, self.own_gram.weights[places], dots, dof)

    def scores(self, scale: Scale) -> Floats:
        if self.design.form is Form.SINGLE and self.own_gram is None and scale == self.scale:
            return window_scores.r2(self.dots[0], self.design.gram.weights, self.rows, LARGEST_R2)
        return self.fits().scores(scale)

    def columns(self, places: Ints | slice = slice(None)) -> Sequence[Floats]:
        """Those of some variants, centred in the phenotype's samples."""
        return self._columns_at(self.rows[places])

    def covariates(self, variants: Sequence[int]) -> list[Floats]:
        """Every column of these rows of the design, in the phenotype's samples."""
        return [*np.concatenate(self._columns_at(np.array(variants)))]

    def _columns_at(self, rows: Ints) -> Sequence[Floats]:
        design, rows = self._coded(rows)
        return [self.phenotype.null_model.narrowed(column) for column in design.columns(rows)]

    def coded(self, places: Ints) -> tuple[VariantDesign, Ints]:
        """A design that codes some variants in the phenotype's samples, and their rows in it."""
        return self._coded(self.rows[places])

    def _coded(self, rows: Ints) -> tuple[VariantDesign, Ints]:
        """A design in which a missing call takes the mean of the phenotype's own samples."""
        samples = len(self.design.null_model.columns)
        if len(self.phenotype.raw) == samples:
            return self.design, rows
        observed = self.phenotype.null_model.observed(samples)
        return self.design.masked(rows, observed), np.arange(len(rows))

    def own_design(self, workers: Workers) -> VariantDesign:
        """The window alone, under least squares in the phenotype's samples and conditioning."""
        rows = np.union1d(self.rows, np.array(self.conditioning, np.intp))
        plain = self.phenotype.null_model.least_squares
        design = self.design.in_samples(rows, plain, workers)
        return design.given(rows.searchsorted(self.conditioning)) if self.conditioning else design

    def given(self, variants: Sequence[int]) -> "Locus":
        """With these rows of the design among the covariates. It costs a pass over the window."""
        phenotype = conditioned(self.phenotype, self.covariates(variants))
        dots, gram = self._sums_under(phenotype)
        dof = Scale.of(self.design.form, phenotype.null_model.dof).dof
        testable = phenotype.length > 0 and dof > 0
        kept = np.flatnonzero(gram.estimable[:, 0] & testable)
        return replace(
            self,
            phenotype=phenotype,
            rows=self.rows[kept],
            dots=dots[:, kept],
            own_gram=gram[kept],
            conditioning=tuple(variants),
        )

    def with_normal_errors(self) -> "Locus":
        """For fine-mapping. Under their null weights, counts vary most where a strong allele raises
        them, and chance would there put a neighbour of the causal variant far ahead of it."""
        model = self.phenotype.null_model
        if not isinstance(model, CountModel):
            return self
        scores = model.normal_scores(self.phenotype.values)
        phenotype = replace(self.phenotype, scores=scores).under(model)
        coded, rows = self._coded(self.rows)
        residual = model.widened(phenotype.residual, len(self.design.null_model.columns))
        return replace(self, phenotype=phenotype, dots=coded.products(rows, residual[None])[:, 0])

    def _sums_under(self, phenotype: AdjustedPhenotype) -> tuple[Floats, Gram]:
        """The products and variances in a null model that has further covariates."""
        design, known, model = self.design, self.phenotype.null_model, phenotype.null_model
        if isinstance(model, CountModel):  # its weights have changed too
            dots, gram = window_sums(design, [phenotype], [self.rows], Workers(1))[0]
            assert gram is not None
            return dots, gram
        added = model.whiten_transposed(model.basis[:, known.basis.shape[1] :].T)
        vectors = known.widened(
            np.vstack([added, phenotype.residual]), len(design.null_model.columns)
        )
        coded, rows = self._coded(self.rows)
        products = coded.products(rows, vectors)
        gram = self.own_gram or design.gram[self.rows]
        return products[:, -1], gram.less(products[:, :-1].swapaxes(1, 2))


@dataclass(frozen=True, eq=False)
class PhenotypeGroup:
    """What gets one gene-level test: a phenotype, or a group of them."""

    loci: Sequence[Locus]

    @cached_property
    def scale(self) -> Scale:
        scales = {locus.scale for locus in self.loci}
        return scales.pop() if len(scales) == 1 else Scale(max(scales).dof, 2)

    @cached_property
    def scores(self) -> list[Floats]:
        return [locus.scores(self.scale) for locus in self.loci]

    @cached_property
    def leads(self) -> list[int]:
        """For each locus, the place of its strongest variant. The lowest position wins a tie."""
        return [window_scores.first_best(scores, _TIED) for scores in self.scores]

    @cached_property
    def strongest(self) -> int:
        if len(self.loci) == 1:
            return 0
        tops = np.array([s[lead] for s, lead in zip(self.scores, self.leads, strict=True)])
        return int(window_scores.first_best(tops, _TIED))

    @property
    def lead_locus(self) -> Locus:
        return self.loci[self.strongest]

    @property
    def lead(self) -> int:
        """The strongest variant's row in its design."""
        return int(self.lead_locus.rows[self.leads[self.strongest]])

    @property
    def score(self) -> float:
        return float(self.scores[self.strongest][self.leads[self.strongest]])


def gathered(choices: Iterable[tuple[Locus, Ints]]) -> list[tuple[Pairs, list[int]]]:
    """Places within loci as one `Pairs` for each design, with the choices that went into it."""
    by_design = defaultdict(list)
    for index, (locus, places) in enumerate(choices):
        by_design[locus.design].append((index, locus, places))
    return [
        (_pairs(design, [each[1:] for each in part]), [index for index, _, _ in part])
        for design, part in by_design.items()
    ]


def _pairs(design: VariantDesign, choices: Sequence[tuple[Locus, Ints]]) -> Pairs:
    rows = np.concatenate([locus.rows[places] for locus, places in choices])
    if all(locus.own_gram is None for locus, _ in choices):
        dots = np.concatenate([locus.dots[:, places] for locus, places in choices], axis=1)
        fits = design.fits(rows, dots)
    else:
        fits = Fits.joined([locus.fits(places) for locus, places in choices])
    which = np.repeat(np.arange(len(choices)), [len(places) for _, places in choices])
    phenotypes = [locus.phenotype for locus, _ in choices]
    return Pairs(design, phenotypes, which, rows, fits).in_own_samples()
