"""The options of the motif and lineage analyses, the same in Python and on the command line."""

import math
from dataclasses import asdict, dataclass
from typing import Any, Literal, get_args

from locusfit.errors import InputError, listing

Method = Literal["elastic-net", "stepwise", "ols"]
FeatureChoice = Literal["all", "matches", "affinity"]

MOST_MODULES = 1_000


@dataclass(frozen=True)
class MotifOptions:
    """How matches are counted and each condition is fitted.

    Parameters
    ----------
    upstream
        Promoter length: 600 for a genome. Promoters that are given are used whole, or else cut
        to their last letters by this.
    threshold
        A match scores at least this share of the motif's best possible log-odds. By default
        0.8, or for a long motif what one random window in 10,000 reaches.
    method
        Cross-validated elastic net, stepwise selection by AIC, or least squares on all motifs.
    l1_ratio
        The lasso's share of the elastic net.
    folds
        For the held-out r².
    seed
        For drawing the folds.
    features
        With all, each motif enters by its matches or its summed affinity, weighted by nearness to
        the gene or not, as the training genes favour. The others use that one, unweighted.
    """

    upstream: int | None = None
    threshold: float | None = None
    method: Method = "elastic-net"
    l1_ratio: float = 0.5
    folds: int = 10
    seed: int = 1
    features: FeatureChoice = "all"

    def __post_init__(self) -> None:
        if self.threshold is not None and not 0 < self.threshold <= 1:
            raise InputError(
                f"--threshold is a share of the best score, up to 1, not {self.threshold}."
            )
        for name, known in (("method", get_args(Method)), ("features", get_args(FeatureChoice))):
            if (value := getattr(self, name)) not in known:
                raise InputError(f"--{name} is one of {listing(known)}, not {value}.")
        if self.upstream is not None and self.upstream < 1:
            raise InputError(f"--upstream must be at least 1, not {self.upstream}.")
        if not 0 <= self.l1_ratio <= 1:
            raise InputError(f"--l1-ratio must be from 0 to 1, not {self.l1_ratio}.")
        if self.folds < 2 or self.seed < 0:
            raise InputError("--folds must be at least 2, and --seed at least 0.")


@dataclass(frozen=True)
class LineageOptions:
    """How modules are found and fitted.

    Parameters
    ----------
    genes
        Form modules from this many of the most variable genes.
    modules
        How many modules to find, or a table of genes and their modules.
    lam
        The penalty, as a share of the one that selects nothing. Chosen on held-out cell types.
    fusion
        The cost of changing a weight along the tree, as a multiple of lambda, from 0 to inf.
        Chosen on held-out cell types.
    log
        Take log2, after adding 1 if any value is below 1. The default is to do so if no value is
        negative and some are above 50.
    seed
        For the modules, the folds and the shuffled trees.
    """

    genes: int = 4000
    modules: int | str = 60
    lam: float | None = None
    fusion: float | None = None
    log: bool | None = None
    seed: int = 1

    def __post_init__(self) -> None:
        if self.genes < 2 or self.seed < 0:
            raise InputError("--genes must be at least 2, and --seed at least 0.")
        if not isinstance(self.modules, str) and not 1 <= self.modules <= MOST_MODULES:
            raise InputError(f"--modules must be from 1 to {MOST_MODULES:,}, or a file.")
        if self.lam is not None and not 0.001 <= self.lam < 1:
            raise InputError(
                f"--lambda is a share of the penalty that selects nothing: from 0.001 to below 1, "
                f"not {self.lam}."
            )
        if self.fusion is not None and not self.fusion >= 0:
            raise InputError(f"--fusion is a multiple of lambda: from 0 to inf, not {self.fusion}.")

    def recorded(self) -> dict[str, Any]:
        """The options as `run.json` has them. JSON has no infinity."""
        values = asdict(self) | ({"fusion": "inf"} if self.fusion == math.inf else {})
        return {"lambda" if name == "lam" else name: value for name, value in values.items()}
