"""The options of `train`."""

from dataclasses import dataclass

from locusfit.qtl.options import CisOptions, PreparationOptions


@dataclass(frozen=True, kw_only=True)
class TrainOptions(PreparationOptions):
    """How each gene's model is fitted.

    Parameters
    ----------
    l1_ratio
        The elastic net's mix, from above 0 (near ridge) to 1 (lasso).
    infer_populations
        Cluster the samples' genotypes into this many populations, in place of --populations.
    """

    l1_ratio: float = 0.5
    infer_populations: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._number("l1_ratio", 0, 1, "(")
        self._whole("infer_populations", 100)
        if self.infer_populations == 1:
            self._refuse("infer_populations", "at least 2")

    @property
    def as_scan(self) -> CisOptions:
        """The scan that has the same phenotypes, windows and variants."""
        return CisOptions.among(vars(self) | {"permutations": 0})
