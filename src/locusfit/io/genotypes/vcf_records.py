"""VCF and BCF files as blocks of records, whose FORMAT fields are parsed on request."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from locusfit.arrays import Array, Ints
from locusfit.errors import InputError
from locusfit.io.genotypes import text as files
from locusfit.io.table.compression import damaged
from locusfit.io.table.text import decoded
from locusfit.kernels import vcf_text
from locusfit.parallel import read_ahead

BCF_MAGIC = b"BCF"
_COLUMNS = ("chrom", "pos", "variant_id", "other_allele", "alt", "qual", "filter", "info", "format")
_FAULTS = {
    vcf_text.BAD_CALL: "is not a genotype such as 0/1",
    vcf_text.NO_SUCH_ALLELE: "names an allele that ALT does not list",
    vcf_text.BAD_NUMBER: "is not a number",
    vcf_text.WRONG_COUNT: "has the wrong number of values",
}


def info_field(key: str) -> pl.Expr:
    return pl.col("info").str.extract(f"(?:^|;){key}=([^;]*)")


def structural_end() -> pl.Expr:
    """The last base of a record: END, or else from SVLEN, or else from the length of REF."""
    lengths = (
        info_field("SVLEN")
        .str.split(",")
        .list.eval(pl.element().cast(pl.Int64, strict=False).abs())
    )
    return pl.coalesce(
        info_field("END").cast(pl.Int64, strict=False),
        pl.col("pos") + lengths.list.max(),
        pl.col("pos") + pl.col("other_allele").str.len_bytes() - 1,
    )


def format_place(table: pl.DataFrame, key: str) -> Ints:
    """Where `key` stands in each row's FORMAT, or -1."""
    layouts = {layout: layout.split(":") for layout in table["format"].unique()}
    places = {layout: keys.index(key) if key in keys else -1 for layout, keys in layouts.items()}
    return table["format"].replace_strict(places, return_dtype=pl.Int64).to_numpy()


@dataclass(frozen=True)
class Records:
    """`table` has each record's fixed columns, its `line`, and its samples' `start` and `stop`.

    The methods take any selection of its rows.
    """

    path: Path
    samples: list[str]
    text: Array
    table: pl.DataFrame

    def calls(self, rows: pl.DataFrame, allele: Ints, alleles: Ints) -> tuple[Array, Array]:
        """Copies of each row's `allele` of `alleles` in GT, and the ploidy of each call."""
        counts = np.empty((rows.height, len(self.samples)), np.int8)
        ploidy = np.empty_like(counts)
        plan = self._plan(rows, "GT", allele, alleles)
        self._check(rows, "GT", *vcf_text.count_alleles(self.text, plan, counts, ploidy))
        return counts, ploidy

    def numbers(
        self, rows: pl.DataFrame, key: str, item: Ints | int = 1, items: Ints | int = 1
    ) -> Array:
        numbers = np.empty((rows.height, len(self.samples)), np.float32)
        plan = self._plan(rows, key, item, items)
        self._check(rows, key, *vcf_text.parse_numbers(self.text, plan, numbers))
        return numbers

    def _plan(self, rows: pl.DataFrame, key: str, item: Ints | int, items: Ints | int) -> Ints:
        columns = (rows["start"], rows["stop"], format_place(rows, key), item, items)
        return np.stack(np.broadcast_arrays(*map(np.asarray, columns)), axis=1).astype(np.int64)

    def _check(self, rows: pl.DataFrame, key: str, fault: int, row: int, sample: int) -> None:
        if fault == vcf_text.FINE:
            return
        record = rows.row(row, named=True)
        cells = self.text[record["start"] : record["stop"]].tobytes().split(b"\t")
        where = f"{self.path}, line {record['line']:,} ({record['chrom']}:{record['pos']})"
        if len(cells) != len(self.samples):
            raise InputError(
                f"{where}: {len(cells):,} sample columns, but the header names "
                f"{len(self.samples):,}. The file is truncated or was edited."
            )
        cell = cells[sample][:60].decode(errors="replace")
        raise InputError(
            f"{where}: {key} of sample {self.samples[sample]}, in {cell!r}, {_FAULTS[fault]}. "
            "Correct or remove this record."
        )


def open_records(path: Path, *, all_info: bool) -> tuple[str, list[str], Iterator[Records]]:
    """The format's name, the samples and the records."""
    is_bcf = files.first_bytes(path, len(BCF_MAGIC)) == BCF_MAGIC
    header, lines, blocks = files.split_header(
        _bcf_as_text(path) if is_bcf else files.line_blocks(path), path
    )
    names = decoded(header).split("\t")
    if [name.strip().upper() for name in names[:5]] != ["#CHROM", "POS", "ID", "REF", "ALT"]:
        raise InputError(
            f"{path} has no tab-separated header line that starts #CHROM, POS, ID, REF, ALT. "
            "The file is truncated, or was not saved as VCF."
        )
    samples = [name.strip() for name in names[vcf_text.FIXED_COLUMNS :]]

    def records(lines: int) -> Iterator[Records]:
        for block in read_ahead(blocks):
            text = np.frombuffer(_with_last_newline(block, path), np.uint8)
            stops = np.flatnonzero(text == ord("\n"))
            table = _fixed_columns(path, text, stops, lines, all_info)
            lines += len(stops)
            if table is not None:
                yield Records(path, samples, text, table)

    return "BCF" if is_bcf else "VCF", samples, records(lines)


def _with_last_newline(block: bytes, path: Path) -> bytes:
    """Without a line break, only a last call like `0/1` is certain to be whole."""
    if block.endswith(b"\n"):
        return block
    last = block[block.rfind(b"\n") + 1 :]
    if last.strip() and not re.search(rb"\tGT\t(.*\t)?[\d.][/|][\d.]\s*$", last):
        raise InputError(
            f"{path} ends in the middle of a line, so it looks truncated. Copy it again or, if "
            "it is complete, end it with a line break."
        )
    return block + b"\n"


def _fixed_columns(
    path: Path, text: Array, stops: Ints, lines_before: int, all_info: bool
) -> pl.DataFrame | None:
    starts = np.append(0, stops[:-1] + 1)
    if (headers := text[starts] == ord("#")).any():
        raise InputError(
            f"{path}, line {lines_before + 1 + headers.argmax():,}: a header line among the "
            "records. Join VCF files with bcftools concat, or give them as separate files."
        )
    fixed = np.empty(len(text), np.uint8)
    size = vcf_text.copy_fixed_columns(text, starts, stops, all_info, fixed)
    if (short := starts == -2).any():
        raise InputError(
            f"{path}, line {lines_before + 1 + short.argmax():,}: fewer than ten tab-separated "
            "columns. The file is truncated or was edited."
        )
    kept = np.flatnonzero(starts >= 0)
    if not len(kept):
        return None
    position = pl.col("pos").str.strip_chars().cast(pl.Int64, strict=False)
    table = pl.read_csv(
        "\t".join(_COLUMNS).encode() + b"\n" + fixed[:size].tobytes(),
        separator="\t",
        infer_schema=False,
        quote_char=None,
        encoding="utf8-lossy",
    ).with_columns(
        pl.col("alt", "format").fill_null("."),
        pos=pl.when(position >= 0).then(position),
        line=lines_before + 1 + kept,
        start=starts[kept],
        stop=stops[kept],
    )
    if table["pos"].has_nulls():
        line = table.filter(pl.col("pos").is_null())["line"][0]
        raise InputError(f"{path}, line {line:,}: POS is not a whole number. Correct this record.")
    return table


def _bcf_as_text(path: Path) -> Iterator[bytes]:
    """htslib prints each record, so that BCF and VCF are read by the same rules."""
    from cyvcf2 import VCF
    from cyvcf2.cyvcf2 import set_htslib_log_level

    set_htslib_log_level(0)
    try:
        reader = VCF(str(path.resolve()), lazy=True)  # an absolute path is never taken for a URL
        try:
            lines, size = [reader.raw_header], 0
            for record in reader:
                lines.append(str(record))
                size += len(lines[-1])
                if size >= files.BLOCK_BYTES:
                    yield "".join(lines).encode()
                    lines, size = [], 0
            if lines:
                yield "".join(lines).encode()
        finally:
            reader.close()
    except Exception as error:  # cyvcf2 raises plain Exception
        raise damaged(path, error) from error
