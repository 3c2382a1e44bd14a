"""The options that decide a result. Each means the same in Python and on the command line."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Literal, Self, get_args

from locusfit.errors import InputError

Transform = Literal["residual-normal", "rank-normal", "none"]
Model = Literal["additive", "dominant", "recessive", "overdominant", "genotypic"]
Test = Literal["pearson", "spearman"]
Family = Literal["gaussian", "negbin"]
KINSHIP_CHOICES = ("auto", "always", "none")

MOST_PERMUTATIONS = 1_000_000
_MOST_JOINT_PERMUTATIONS = 10_000
_WIDEST_WINDOW = WHOLE_CHROMOSOME = 10**12


@dataclass(frozen=True, kw_only=True)
class PreparationOptions:
    """How phenotypes and variants are prepared.

    Parameters
    ----------
    transform
        `rank-normal` is the rank-based inverse normal transform, as in tensorQTL.
        `residual-normal` repeats it after removing the covariates, which keeps rare variants
        calibrated.
    maf
        Leave out variants with a lower minor allele frequency in these samples.
    min_carriers
        Leave out variants that fewer samples carry.
    expression_pcs
        Add this many principal components of the phenotypes as covariates, or `auto`.
    genotype_pcs
        Add this many principal components of the genotypes as covariates.
    kinship
        `auto` fits a mixed model where the genotypes show relatives, ancestry or repeated donors.
        Or `always`, `none`, or a kinship matrix: a square table with IDs, or PLINK 2's or GCTA's.
    window
        Base pairs on either side of a phenotype that count as cis, inclusive.
    seed
        Seed of the random numbers.
    """

    transform: Transform = "residual-normal"
    maf: float = 0.01
    min_carriers: int = 5
    expression_pcs: int | Literal["auto"] = 0
    genotype_pcs: int = 0
    kinship: str = "auto"
    window: int = 1_000_000
    seed: int = 1

    def __post_init__(self) -> None:
        self._choice("transform", Transform)
        self._number("maf", 0, 0.5)
        self._whole("min_carriers")
        if self.expression_pcs != "auto":
            self._whole("expression_pcs")
        self._whole("genotype_pcs")
        self._whole("window", _WIDEST_WINDOW)
        self._whole("seed")

    @classmethod
    def among(cls, values: Mapping[str, Any]) -> Self:
        """The options that `values` names. The rest take their defaults."""
        return cls(**{each.name: values[each.name] for each in fields(cls) if each.name in values})

    def _choice(self, name: str, choices: Any) -> None:
        if getattr(self, name) not in get_args(choices):
            self._refuse(name, f"one of {', '.join(get_args(choices))}")

    def _number(self, name: str, low: float, high: float, open_ends: str = "") -> None:
        value = getattr(self, name)
        at_open_end = ("(" in open_ends and value == low) or (")" in open_ends and value == high)
        if not isinstance(value, Real) or not low <= float(value) <= high or at_open_end:
            lower = "above" if "(" in open_ends else "at least"
            upper = "below" if ")" in open_ends else "at most"
            self._refuse(name, f"{lower} {low} and {upper} {high}")
        object.__setattr__(self, name, float(value))

    def _whole(self, name: str, most: int = 2**63 - 1) -> None:
        value = getattr(self, name)
        whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
        if not whole or not 0 <= value <= most:
            upper = f" to {most:,}" if whole and value > most else ""
            self._refuse(name, f"a whole number from 0{upper}")
        object.__setattr__(self, name, int(value))

    def _refuse(self, name: str, wanted: str) -> None:
        option = "--" + name.replace("_", "-")
        raise InputError(f"{option} must be {wanted}, not {getattr(self, name)!r}.")


@dataclass(frozen=True, kw_only=True)
class ScanOptions(PreparationOptions):
    """How variants are tested and genes are called.

    Parameters
    ----------
    permutations
        Permutations behind each gene-level p-value. 0 gives the nominal scan alone.
    fdr
        Call genes at this false discovery rate.
    qvalue_lambda
        Storey's lambda, for the share of null genes. 0 gives Benjamini-Hochberg.
    gene_alpha
        Call genes at this gene-level p-value instead of by FDR.
    model
        How genotypes are coded. `additive` counts the effect allele; `dominant`, `recessive` and
        `overdominant` refer to the minor allele; `genotypic` tests additive and dominance terms
        together.
    test
        `spearman` ranks both the phenotype and the genotype.
    """

    permutations: int = 10_000
    fdr: float = 0.05
    qvalue_lambda: float = 0.85
    gene_alpha: float | None = None
    model: Model = "additive"
    test: Test = "pearson"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._whole("permutations", MOST_PERMUTATIONS)
        self._number("fdr", 0, 1, "()")
        self._number("qvalue_lambda", 0, 1, ")")
        self._choice("model", Model)
        self._choice("test", Test)
        if self.gene_alpha is not None:
            self._number("gene_alpha", 0, 1, "()")
            self._needs_permutations("gene_alpha")

    def _needs_permutations(self, name: str) -> None:
        if getattr(self, name) and not self.permutations:
            raise InputError(
                f"--{name.replace('_', '-')} needs gene-level p-values, so --permutations cannot "
                "be 0."
            )


@dataclass(frozen=True, kw_only=True)
class CisOptions(ScanOptions):
    """What a cis scan adds.

    Parameters
    ----------
    family
        `negbin` takes raw counts and fits a negative binomial model. Its slope is a natural-log
        fold change per allele.
    all_pairs
        Write every tested pair to pairs/*.parquet.
    cnv_window
        The window for copy-number variants, which count by their whole span.
    independent
        Find each significant gene's independent signals (signals.tsv).
    fine_map
        Find each significant gene's 95% credible sets (credible_sets.tsv).
    """

    family: Family = "gaussian"
    all_pairs: bool = False
    cnv_window: int = 2_000_000
    independent: bool = False
    fine_map: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._whole("cnv_window", _WIDEST_WINDOW)
        for flag in ("all_pairs", "independent", "fine_map"):
            object.__setattr__(self, flag, bool(getattr(self, flag)))
        self._needs_permutations("independent")
        self._needs_permutations("fine_map")
        self._choice("family", Family)


def fits_counts(options: PreparationOptions) -> bool:
    return isinstance(options, CisOptions) and options.family == "negbin"


@dataclass(frozen=True, kw_only=True)
class TransOptions(ScanOptions):
    """What a trans scan adds.

    Parameters
    ----------
    pval
        Write the pairs with a nominal p-value of at most this to pairs/*.parquet. A gene counts
        towards a hotspot if its lead is among them.
    exclude_cis
        Leave out the variants within this many base pairs of a phenotype. 0 keeps every pair. The
        default is 5 Mb, or its whole chromosome where linkage is long, as in a cross.
    hotspot_bin
        The width of a hotspot in base pairs. The default suits the genome and its markers.
    hotspot_permutations
        Joint permutations behind the hotspots' p-values, each as costly as the nominal scan. The
        default is from 100 to 1000, and in a large study each scans a sample of the genes.
    """

    pval: float = 1e-5
    exclude_cis: int | None = None
    hotspot_bin: int | None = None
    hotspot_permutations: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._number("pval", 0, 1, "(")
        if self.exclude_cis is not None:
            self._whole("exclude_cis", _WIDEST_WINDOW)
        if self.hotspot_bin is not None:
            self._whole("hotspot_bin", _WIDEST_WINDOW)
            if not self.hotspot_bin:
                self._refuse("hotspot_bin", "at least 1")
        if self.hotspot_permutations is not None:
            self._whole("hotspot_permutations", _MOST_JOINT_PERMUTATIONS)
