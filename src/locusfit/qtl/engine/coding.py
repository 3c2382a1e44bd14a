"""Counts alleles, filters variants and codes them for a genetic model."""

from dataclasses import dataclass, replace
from enum import Enum, IntEnum
from typing import Any, Self

import numpy as np

from locusfit.arrays import Array, Bools, Floats, Ints
from locusfit.io.genotypes.source import MISSING_CALL
from locusfit.kernels import call_bits, variant_rows
from locusfit.qtl.options import Model, ScanOptions
from locusfit.stats.ranks import relative_ranks

# The value for 0, 1 and 2 copies of the minor allele. Dosages are interpolated.
CODES: dict[Model, tuple[int, int, int]] = {
    "dominant": (0, 1, 1),
    "recessive": (0, 0, 1),
    "overdominant": (0, 1, 0),
}


class Form(Enum):
    """What is tested, in terms of a variant's main channel A and its heterozygote channel H."""

    SINGLE = "A"
    RANKED = "a weighted sum of A and H, which is the rank of a hard call"
    JOINT = "A and H together"
    PRODUCT = "A times the interaction variable, given A"


class Verdict(IntEnum):
    TESTED = 0
    NO_VARIATION = 1
    BELOW_MAF = 2
    TOO_FEW_CARRIERS = 3
    EXPLAINED_BY_COVARIATES = 4


@dataclass(frozen=True)
class Channel:
    """Variants by samples. `sign * (values - origin)` is mostly zero, which the kernel exploits."""

    values: Array
    mean: Floats
    origin: Floats
    sign: Floats
    classes: Ints | None = None  # how many of each variant's values are nearest to 0, 1 and 2

    @classmethod
    def of_counts(cls, values: Array, classes: Ints, total: Floats) -> Self:
        mean = total / np.maximum(classes.sum(1), 1)
        flip = mean > 1
        even = np.flatnonzero(mean == 1)  # settled by the data, so that swapped alleles agree
        rows = values[even]
        flip[even] = rows[np.arange(len(even)), ((rows == 0) | (rows == 2)).argmax(1)] == 2
        return cls(values, mean, np.where(flip, 2.0, 0.0), np.where(flip, -1.0, 1.0), classes)

    @classmethod
    def of_floats(cls, values: Floats) -> Self:
        called = np.count_nonzero(~np.isnan(values), axis=1)
        mean = np.nansum(values, axis=1, dtype=float) / np.maximum(called, 1)
        middle = np.sort(values, axis=1)[np.arange(len(values)), np.maximum(called - 1, 0) // 2]
        return cls(values, mean, np.nan_to_num(middle).astype(float), np.ones(len(values)))

    def __getitem__(self, rows: Ints) -> "Channel":
        return Channel(self.values[rows], self.mean[rows], self.origin[rows], self.sign[rows])

    @property
    def missing(self) -> float:
        return float(MISSING_CALL) if self.values.dtype == np.int8 else np.nan

    def centred(self, rows: Ints) -> Floats:
        """Float64, with a missing call at the variant's mean."""
        return variant_rows.centred(self.values, self.missing, rows, self.mean)


@dataclass(frozen=True)
class CodedVariants:
    """One entry for each variant. `af` is for the effect allele, which is REF where `swapped`."""

    form: Form
    main: Channel
    verdict: Ints
    af: Floats
    ma_samples: Ints
    ma_count: Floats
    alleles: Ints
    swapped: Bools
    unranked: Channel
    heterozygous: Channel | None = None
    rank_weights: Floats | None = None
    has_dominance: Bools | None = None

    def __getitem__(self, rows: Ints) -> "CodedVariants":
        parts = {name: part for name, part in vars(self).items() if name != "form"}
        taken: dict[str, Any] = {k: None if v is None else v[rows] for k, v in parts.items()}
        return replace(self, **taken)


def code_genotypes(
    values: Array,
    haploid: Bools | None,
    ploidy: int,
    options: ScanOptions,
    variable: Floats | None = None,
    swapped: Bools | None = None,
) -> CodedVariants:
    """The recoded models count the minor allele, unless `swapped` says which to count."""
    classes, total = tally(values)
    counts = Channel.of_counts(values, classes, total)
    called = classes.sum(1)
    alleles, alt = ploidy * called, total
    if haploid is not None:  # these calls count 0 or 2, for one allele
        single = haploid & (values >= 0)
        alleles, alt = alleles - single.sum(1), total - values.sum(1, float, where=single) / 2
    af = alt / np.maximum(alleles, 1)
    minor_is_ref, carriers = af > 0.5, _carriers(classes.T, af, ploidy)
    if swapped is None:
        swapped = minor_is_ref & (options.model in CODES)
    main, tested_classes = counts, classes
    if options.model in CODES:
        main, tested_classes = recoded_channel(values, options.model, swapped)
    fewest = _outside_commonest(tested_classes) if options.model in CODES else carriers
    for half in halves(variable):
        fewest = np.minimum(fewest, _outside_commonest(tally(main.values.compress(half, 1))[0]))
    flat = _is_flat(values, classes)
    verdict = np.select(
        [
            flat,
            is_too_rare(af, options),
            (fewest < options.min_carriers)
            | (flat if main is counts else _is_flat(main.values, tested_classes)),
        ],
        [Verdict.NO_VARIATION, Verdict.BELOW_MAF, Verdict.TOO_FEW_CARRIERS],
    )
    coded = CodedVariants(
        form=Form.SINGLE if variable is None else Form.PRODUCT,
        main=main,
        verdict=verdict,
        af=np.where(swapped, 1 - af, af),
        ma_samples=carriers,
        ma_count=np.rint(np.minimum(alt, alleles - alt)),
        alleles=alleles,
        swapped=swapped,
        unranked=main,
    )
    if options.model == "genotypic":
        complete = classes.min(1) >= max(options.min_carriers, 1)
        return replace(coded, form=Form.JOINT, heterozygous=_hets(values), has_dominance=complete)
    if options.test == "spearman":
        by_class = values.dtype == np.int8 and variable is None
        return _ranked_classes(coded, tested_classes) if by_class else _ranked(coded)
    return coded


@dataclass(frozen=True)
class Recoder:
    """Filters and codes additive variants again, in fewer samples."""

    ploidy: int
    options: ScanOptions

    def code(self, values: Array) -> CodedVariants:
        return code_genotypes(values, None, self.ploidy, self.options)

    def passes(self, classes: Ints, total: Floats) -> Bools:
        """From counts of 0s, 1s and 2s along the first axis, and the values' sum."""
        af = total / np.maximum(self.ploidy * classes.sum(0), 1)
        enough = _carriers(classes, af, self.ploidy) >= self.options.min_carriers
        return enough & ~is_too_rare(af, self.options)

    def could_pass(self, coded: CodedVariants, share_kept: float) -> Bools:
        """Leaving samples out can raise a variant's frequency, but gives it no carriers."""
        gaps = coded.main.values.shape[1] * (1 - share_kept)
        common = coded.ma_count + 1 >= self.options.maf * (coded.alleles - self.ploidy * gaps)
        # Near a frequency of a half, the other allele may become the minor one.
        carried = (coded.ma_samples >= self.options.min_carriers) | (
            coded.ma_count + gaps >= coded.alleles / 2
        )
        return (coded.verdict != Verdict.NO_VARIATION) & common & carried


def _carriers(classes: Ints, af: Floats, ploidy: int) -> Ints:
    return classes.sum(0) - np.where(af > 0.5, classes[ploidy], classes[0])


def is_too_rare(af: Floats, options: ScanOptions) -> Bools:
    return np.minimum(af, 1 - af) < options.maf - 1e-12


def code_copy_numbers(
    values: Array, options: ScanOptions, variable: Floats | None = None
) -> CodedVariants:
    """Copy numbers and log ratios are tested as they are. A carrier is away from the median."""
    if values.dtype == np.int8:
        values = np.where(values == MISSING_CALL, np.nan, values)
    channel = Channel.of_floats(values)
    away = ~np.isnan(values) & (values != channel.origin[:, None])
    carriers = fewest = away.sum(1)
    for half in halves(variable):
        fewest = np.minimum(fewest, away[:, half].sum(1))
    undefined = np.full(len(values), np.nan)
    coded = CodedVariants(
        form=Form.SINGLE if variable is None else Form.PRODUCT,
        main=channel,
        verdict=np.select(
            [carriers == 0, fewest < options.min_carriers],
            [Verdict.NO_VARIATION, Verdict.TOO_FEW_CARRIERS],
        ),
        af=undefined,
        ma_samples=carriers,
        ma_count=undefined,
        alleles=0 * carriers,
        swapped=np.zeros(len(values), bool),
        unranked=channel,
    )
    return _ranked(coded) if options.test == "spearman" else coded


def recoded_channel(values: Array, model: Model, swapped: Bools) -> tuple[Channel, Ints]:
    """A model's codes, and how many samples have each."""
    recoded = recode(values, model, swapped)
    classes, total = tally(recoded)
    return Channel.of_counts(recoded, classes, total), classes


def recode(values: Array, model: Model, swapped: Bools) -> Array:
    """Counts of ALT as the model's codes. Gaps stay gaps."""
    codes = CODES[model]
    if values.dtype != np.int8:
        minor = np.where(swapped[:, None], 2 - values, values)
        first, second = np.minimum(minor, 1), np.maximum(minor - 1, 0)
        return codes[1] * first + (codes[2] - codes[1]) * second
    at_zero, at_two = (np.where(swapped, codes[2 - k], codes[k]).astype(np.int8) for k in (0, 2))
    coded = (values == 0) * at_zero[:, None] + (values == 2) * at_two[:, None]
    return coded + (values == 1) * np.int8(codes[1]) - (values == MISSING_CALL)


def only(values: Array, kept: Bools) -> Array:
    """The other values become missing."""
    return np.where(kept, values, np.int8(MISSING_CALL) if values.dtype == np.int8 else np.nan)


def halves(variable: Floats | None) -> list[Bools]:
    """The samples with low and high values. A product term needs carriers in both."""
    if variable is None:
        return []
    middle = np.median(variable)
    high = min(variable > middle, variable >= middle, key=lambda half: abs(half.mean() - 0.5))
    return [~high, high]


def tally(values: Array) -> tuple[Ints, Floats]:
    hard = values.dtype == np.int8
    return (call_bits.tally if hard else variant_rows.tally_dosages)(values)


def _outside_commonest(classes: Ints) -> Ints:
    none, one, two = classes.T
    return none + one + two - np.maximum(none, np.maximum(one, two))


def _is_flat(values: Array, classes: Ints) -> Bools:
    if values.dtype == np.int8:
        return _outside_commonest(classes) == 0
    flat = _outside_commonest(classes) == 0  # only dosages that round alike can be equal
    rows = values[flat]
    flat[flat] = ~(np.fmax.reduce(rows, axis=1) > np.fmin.reduce(rows, axis=1))
    return flat


def _hets(values: Array) -> Channel:
    return recoded_channel(values, "overdominant", np.zeros(len(values), bool))[0]


def _ranked_classes(coded: CodedVariants, classes: Ints) -> CodedVariants:
    rank = (classes.cumsum(1) - classes / 2) / (classes.sum(1, keepdims=True) + 1)
    weights = np.c_[(rank[:, 2] - rank[:, 0]) / 2, rank[:, 1] - (rank[:, 0] + rank[:, 2]) / 2]
    hets = _hets(coded.main.values)
    return replace(coded, form=Form.RANKED, heterozygous=hets, rank_weights=weights)


def _ranked(coded: CodedVariants) -> CodedVariants:
    values = coded.main.values
    gaps = np.isnan(values) | (values == coded.main.missing)
    return replace(coded, main=Channel.of_floats(relative_ranks(np.where(gaps, np.nan, values))))
