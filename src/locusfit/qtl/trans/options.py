"""The options of a trans scan."""

from dataclasses import dataclass

from locusfit.qtl.options import ScanOptions

_WIDEST = 10**12
_MOST_JOINT_PERMUTATIONS = 10_000


@dataclass(frozen=True, kw_only=True)
class TransOptions(ScanOptions):
    """What a trans scan adds.

    Parameters
    ----------
    pval
        Write the pairs with a nominal p-value of at most this to pairs/*.parquet. A gene counts
        towards a hotspot if its lead is among them.
    exclude_cis
        Leave out the variants within this many base pairs of a phenotype. 0 keeps every pair.
    hotspot_bin
        The width of a hotspot in base pairs. The default suits the genome and its markers.
    hotspot_permutations
        Joint permutations behind the hotspots' p-values, each as costly as the nominal scan. The
        default is from 20 to 1000, by the size of the study.
    """

    pval: float = 1e-5
    exclude_cis: int = 5_000_000
    hotspot_bin: int | None = None
    hotspot_permutations: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._number("pval", 0, 1, "(")
        self._whole("exclude_cis", _WIDEST)
        if self.hotspot_bin is not None:
            self._whole("hotspot_bin", _WIDEST)
            if not self.hotspot_bin:
                self._refuse("hotspot_bin", "at least 1")
        if self.hotspot_permutations is not None:
            self._whole("hotspot_permutations", _MOST_JOINT_PERMUTATIONS)
