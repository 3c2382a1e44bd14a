"""PLINK 1 file sets, and the variant and sample lists that PLINK 2 shares with them."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from locusfit.errors import InputError
from locusfit.io.genotypes.reading import Reading
from locusfit.io.genotypes.rows import BED_HEADER_BYTES
from locusfit.io.genotypes.source import VariantBlock
from locusfit.io.genotypes.text import line_blocks, split_header
from locusfit.io.table.text import decoded, iter_lines
from locusfit.parallel import read_ahead

BED_MAGIC = b"\x6c\x1b"
_BIM_COLUMNS = {6: "CHROM ID CM POS ALT REF", 5: "CHROM ID POS ALT REF"}
_SURPLUS = "surplus"  # a column after the last, which must stay empty
_SITE_NAMES = {
    "ID": "variant_id",
    "CHROM": "chrom",
    "POS": "pos",
    "ALT": "effect_allele",
    "REF": "other_allele",
}


def read_bed(bed: Path, bim: Path, fam: Path) -> Reading:
    """The calls stay where they are. A1, the fifth column of the .bim file, is counted."""
    with bed.open("rb") as file:
        if file.read(BED_HEADER_BYTES) != BED_MAGIC + b"\x01":
            raise InputError(
                f"{bed} is damaged, or in the sample-major layout of early PLINK versions. "
                "Write it again with plink --make-bed."
            )
    samples, males = read_samples(fam)

    def batches() -> Iterator[VariantBlock]:
        variants = 0
        for sites in read_variants(bim):
            variants += sites.height
            yield VariantBlock(sites, np.empty((sites.height, 0)))
        size, needed = bed.stat().st_size, BED_HEADER_BYTES + variants * -(-len(samples) // 4)
        if size != needed:
            raise InputError(
                f"{bed} has {size:,} bytes, but the {variants:,} variants in {bim.name} and "
                f"{len(samples):,} samples in {fam.name} need {needed:,}. One of the three files "
                "is truncated, or they do not belong together."
            )
        _check_padding(bed, fam, len(samples))

    return Reading("PLINK", samples, read_ahead(batches()), packed_file=bed, males=males)


def _check_padding(bed: Path, fam: Path, samples: int) -> None:
    """A .fam file that lost up to three lines fits the size, but leaves calls in the padding."""
    if samples % 4:
        width = samples // 4 + 1
        with bed.open("rb") as file:
            last_bytes = file.read(1 << 20)[BED_HEADER_BYTES + width - 1 :: width]
        if len({byte >> 2 * (samples % 4) for byte in last_bytes}) > 1:
            raise InputError(
                f"{bed} holds calls for more than the {samples:,} samples in {fam.name}, which "
                "is truncated or belongs to another file set."
            )


def read_samples(path: Path) -> tuple[list[str], list[str]]:
    """The individual IDs in a .fam or .psam file, and those of the males."""
    columns = ["FID", "IID", "PAT", "MAT", "SEX"]
    samples, males = [], []
    for number, line in enumerate(chain.from_iterable(iter_lines(path)), 1):
        fields = line.split()
        if line.upper().startswith(("#FID", "#IID")):
            columns = line[1:].upper().split()
        elif fields and not line.startswith("#"):
            if len(fields) < len(columns) or "IID" not in columns:
                raise InputError(
                    f"{path}, line {number:,}: expected the columns {' '.join(columns)}, with an "
                    f"IID, but found {len(fields)}. The file is truncated or not a sample list."
                )
            record = dict(zip(columns, fields, strict=False))
            samples.append(record["IID"])
            if record.get("SEX", "").upper() in ("1", "M", "MALE"):
                males.append(record["IID"])
    return samples, males


def read_variants(path: Path) -> Iterator[pl.DataFrame]:
    """The sites in a .bim or .pvar file, in slices."""
    header, lines, blocks = split_header(line_blocks(path), path)
    names = decoded(header[1:]).upper().split() if header[:6].upper() == b"#CHROM" else []
    for block in blocks:
        if b" " in block:
            block = re.sub(rb"(?m)^\t|\t(?=\r?$)", b"", re.sub(rb"[ \t]+", b"\t", block))
        if not names:
            width = block.partition(b"\n")[0].rstrip().count(b"\t") + 1
            names = f"{_BIM_COLUMNS.get(width, '')} {_SURPLUS}".split()
        if not set(_SITE_NAMES) <= set(names) or len(set(names)) < len(names):
            raise InputError(
                f"{path} is not a PLINK variant list: it needs the columns chromosome, ID, "
                "centimorgans, position and two alleles, or a #CHROM header."
            )
        sites = _table(names, block, pl.Int64)
        rows = sites.height
        if any(c.null_count() != (rows if c.name == _SURPLUS else 0) for c in sites):
            sites = _irregular_sites(_table(names, block, pl.String), path, lines)
        if sites["chrom"].str.ends_with(".0").any():  # pandas writes 1 as 1.0
            sites = sites.with_columns(pl.col("chrom").str.replace(r"^(\d+)\.0$", "$1"))
        yield sites.select(*_SITE_NAMES.values())
        lines += rows


def _table(names: list[str], block: bytes, position: type[pl.DataType]) -> pl.DataFrame:
    """A position that is not of the given type is null."""
    return pl.read_csv(
        "\t".join(names).encode() + b"\n" + block,
        separator="\t",
        infer_schema=False,
        schema_overrides={"POS": position},
        ignore_errors=True,
        quote_char=None,
        columns=[name for name in names if name in (*_SITE_NAMES, _SURPLUS)],
        truncate_ragged_lines=True,  # INFO may hold spaces, but comes after what is read
        encoding="utf8" if block.isascii() else "utf8-lossy",  # the first is a third faster
    ).rename(_SITE_NAMES)


def _irregular_sites(table: pl.DataFrame, path: Path, lines_before: int) -> pl.DataFrame:
    """Drop empty lines, read positions in any notation, and refuse what is still incomplete."""
    number = pl.col("pos").cast(pl.Float64, strict=False)  # R writes 100000 as 1e+05
    whole = pl.when(number == number.floor()).then(number.cast(pl.Int64, strict=False))
    sites = (
        table.with_row_index("line", lines_before + 1)
        .filter(pl.col("chrom").is_not_null() | pl.col("pos").is_not_null())
        .with_columns(pos=whole)
    )
    wrong = pl.any_horizontal(pl.exclude("variant_id", _SURPLUS).is_null())
    if _SURPLUS in sites.columns:
        wrong |= pl.col(_SURPLUS).is_not_null()
    if (faults := sites.filter(wrong)).height:
        raise InputError(
            f"{path}, line {faults['line'][0]:,}: the wrong number of columns, or a position that "
            "is not a whole number. The file is truncated or was edited."
        )
    return sites
