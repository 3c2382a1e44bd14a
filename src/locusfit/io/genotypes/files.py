"""From what the user typed to the files it means, and the format of each."""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from locusfit.errors import InputError
from locusfit.io.genotypes.plink import BED_MAGIC
from locusfit.io.genotypes.text import first_bytes

_COMPANIONS = {
    "bed": ((".bim", ".bim.gz", ".bim.zst"), (".fam",)),
    "pgen": ((".pvar", ".pvar.zst", ".pvar.gz", ".bim"), (".psam", ".fam")),
}
_MAIN_FILE = {
    ".bim": (".bed", ".pgen"),
    ".fam": (".bed", ".pgen"),
    ".pvar": (".pgen",),
    ".psam": (".pgen",),
    ".sample": (".bgen",),
}
_TO_CONVERT = {".ped": "--file PREFIX", ".tped": "--tfile PREFIX", ".gen": "--data PREFIX"}
_BYSTANDERS = (".tbi", ".csi", ".bgi", ".pgi", ".log", ".nosex", ".hh", ".md5")


@dataclass(frozen=True)
class FileSet:
    """`kind` is vcf, bed, pgen, bgen or table. The file with the values comes first."""

    kind: str
    paths: tuple[Path, ...]


def find_files(source: Any) -> list[FileSet]:
    """A frame has no files."""
    if hasattr(source, "columns"):
        return []
    names = (
        list(source) if isinstance(source, Iterable) and not isinstance(source, str) else [source]
    )
    if not names or not all(isinstance(name, str | os.PathLike) for name in names):
        raise InputError(
            "Give genotypes as a path, a list of paths or a data frame. For a NumPy array, use "
            "ArrayGenotypes(sites, values, samples)."
        )
    paths = [path for name in names for path in _matches(os.path.expanduser(name))]
    return [_file_set(path) for path in {path.resolve(): path for path in paths}.values()]


def _matches(name: str) -> list[Path]:
    if path := _main_file(name):
        return [path]
    if Path(name).exists():
        raise InputError(f"{name} is a folder or a pipe. Name a genotype file, or a pattern.")
    pattern = name.replace("{chrom}", "*")
    found = []
    if re.search(r"[*?\[]", pattern):
        found = glob.glob(pattern) or glob.glob(f"{pattern}.bed") or glob.glob(f"{pattern}.pgen")
    paths = [_main_file(match) for match in sorted(found) if not match.endswith(_BYSTANDERS)]
    if not any(paths):
        raise InputError(f"There is no file {name}, nor a PLINK file set with that prefix.")
    return [path for path in paths if path]


def _main_file(name: str) -> Path | None:
    """The file itself; or for a PLINK prefix or companion file, the one with the genotypes."""
    stem, suffix = os.path.splitext(re.sub(r"(?<=\.pvar)\.zst$", "", name))
    candidates = [stem + main for main in _MAIN_FILE.get(suffix, ())]
    candidates += [name, name + ".bed", name + ".pgen"]
    return next((Path(path) for path in candidates if os.path.isfile(path)), None)


def _file_set(path: Path) -> FileSet:
    try:
        head = first_bytes(path, 1 << 12)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    if not head:
        raise InputError(f"{path} is empty.")
    if head.startswith(BED_MAGIC):
        kind = "bed" if head[2:3] <= b"\x01" else "pgen"
        return FileSet(kind, (path, *(_companion(path, ends) for ends in _COMPANIONS[kind])))
    if path.suffix in _MAIN_FILE:
        raise InputError(f"{path} needs a {_MAIN_FILE[path.suffix][0]} file of the same name.")
    if path.suffix in _TO_CONVERT:
        raise InputError(f"Convert {path} first, with plink {_TO_CONVERT[path.suffix]} --make-bed.")
    if head[16:20] == b"bgen" or path.suffix == ".bgen":
        sample_file = path.with_suffix(".sample")
        return FileSet("bgen", (path, sample_file) if sample_file.is_file() else (path,))
    if re.match(rb"BCF\x02|(\xef\xbb\xbf)?\s*(##fileformat=VCF|#CHROM\tPOS\tID\tREF)", head) or (
        {".vcf", ".bcf"} & {suffix.lower() for suffix in path.suffixes[-2:]}
        and path.suffix.lower() not in (".tsv", ".csv", ".txt")
    ):
        return FileSet("vcf", (path,))
    return FileSet("table", (path,))


def _companion(path: Path, suffixes: Sequence[str]) -> Path:
    candidates = [path.with_suffix(suffix) for suffix in suffixes]
    for candidate in candidates:
        if candidate.is_file():
            return candidate
    raise InputError(f"{path} needs {candidates[0].name} in the same folder, but it is not there.")
