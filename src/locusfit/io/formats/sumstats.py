"""Association summary statistics, as any program wrote them, streamed as z-scores."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain

import numpy as np
import polars as pl

from locusfit.arrays import Bools, Floats, Ints
from locusfit.errors import InputError, listing
from locusfit.io.formats.sumstat_columns import find_sumstat_columns
from locusfit.io.formats.sumstat_values import Statistics
from locusfit.io.table.blocks import Block
from locusfit.io.table.cells import MISSING, decimal_mark, parse_numbers, why_not_a_number
from locusfit.io.table.sheets import Sheet, Source, open_sheet

_TEXT = ("chrom", "variant_id", "effect_allele", "other_allele", "test", "phenotype_id")
_SIGNED = {"beta", "odds_ratio", "z"}
_MISSING = [*MISSING, "#NA", "NR", "-nan"]
_VCF_FIELDS = ("ES", "SE", "LP", "AF", "SS", "EZ", "NC")
_VCF_SITE = 5  # CHROM to ALT
_PLACE = r"^((?i:chr)?(?:\d{1,2}|[XY]|MT?))[:_](\d+)(?:[:_]([ACGT]+)[:_/]([ACGT]+))?(?:[:_].*)?$"
_MAIN_EFFECT = r"(?i)^(ADD|DOM|REC)(-WGR.*|-CONDTL)?$"  # the other rows test covariates
_MOST_CHECKED = 5_000


class SumstatReader:
    """Iterating yields frames of the usable rows, and counts the others in `dropped`.

    A frame has `z`, which is infinite where only a p-value of 0 is given, and those of `chrom`,
    `pos`, `variant_id`, `effect_allele`, `other_allele`, `beta`, `se`, `af`, `maf`, `n`, `cases`
    and `phenotype_id` that the file gives. `log_p` is the file's own p-value where it has one.
    """

    def __init__(self, sheet: Sheet, given: Mapping[str, str], with_log_p: bool) -> None:
        self.name, self.rows, self.dropped = sheet.name, 0, Counter[str]()
        self._sheet, self._with_log_p, self._mark = sheet, with_log_p, ""
        self._is_vcf = sheet.header[0] == "#CHROM" and "FORMAT" in sheet.header
        if self._is_vcf and len(sheet.header) != 10:
            raise InputError(
                f"{self.name} is a VCF with {len(sheet.header) - 9:,} sample columns, where "
                "GWAS-VCF of one study has one. Keep one study, with bcftools view -s."
            )
        self._header = (*sheet.header[:_VCF_SITE], *_VCF_FIELDS) if self._is_vcf else sheet.header
        self._columns = find_sumstat_columns(self._header, self.name, given)
        first = next(sheet.blocks, None)
        if first is None:
            raise InputError(f"{self.name} has a header but no rows.")
        self._blocks = chain([first], sheet.blocks)
        self._place_in_id = self._alleles_in_id = self._has_main_test = False
        self._inspect(self._text(first.take(slice(_MOST_CHECKED))), first.lines)
        # Only the user can tell sizes from effects of whichever allele raises the trait.
        self._sizes_alone &= "effect_allele" not in given

    @property
    def columns(self) -> dict[str, str]:
        """The file's name for each role."""
        return {role: self._header[j] for role, j in self._columns.place.items()}

    @property
    def has_positions(self) -> bool:
        return {"chrom", "pos"} <= self._columns.place.keys() or self._place_in_id

    @property
    def is_signed(self) -> bool:
        """Whether z has a sign and an allele, even if that allele is in `doubt`."""
        roles = self._columns.place.keys()
        has_allele = "effect_allele" in roles or self._alleles_in_id
        return has_allele and bool(_SIGNED & roles) and not self._sizes_alone

    @property
    def doubt(self) -> str | None:
        """Why the direction of the effects is not known, if it is not."""
        if not _SIGNED & self._columns.place.keys():
            return "it has p-values, but no beta, odds ratio or z, and so no signs"
        if self._sizes_alone:
            return (
                "none of its effects is negative, so they may be absolute values. If each row "
                "names the allele that raises the trait, give --effect-allele COLUMN"
            )
        if not self.is_signed:
            return "it names no effect allele. If a column holds it, give --effect-allele COLUMN"
        return self._columns.doubt

    def __iter__(self) -> Iterator[pl.DataFrame]:
        for block in self._blocks:
            self.rows += len(block)
            yield self._frame(self._text(block), block.lines)

    def _text(self, block: Block) -> dict[str, pl.Series]:
        """The cells of each role."""
        cells, width = block.cells(), len(self._sheet.header)
        fields = _vcf_fields(cells, width) if self._is_vcf else []

        def column(j: int) -> pl.Series:
            if fields and j >= _VCF_SITE:
                return fields[j - _VCF_SITE]
            return cells.gather_every(width, j)

        text = {role: column(j) for role, j in self._columns.place.items()}
        if self._columns.either:
            alt, ref = map(column, self._columns.either)
            is_ref = text["effect_allele"].str.to_uppercase() == ref.str.to_uppercase()
            text["other_allele"] = alt.zip_with(is_ref, ref)
        return text

    def _inspect(self, text: dict[str, pl.Series], lines: Ints) -> None:
        """Learn from the first rows what the header cannot tell."""
        empty = {role for role, cells in text.items() if cells.is_in(_MISSING).all()}
        if {"pval", "mlog10p"} & text.keys() - empty and empty >= _SIGNED & text.keys():
            # The GWAS Catalog has these columns even for a study that gave p-values alone.
            self._ignore(_SIGNED, text)
        numeric = [cells for role, cells in text.items() if role not in _TEXT]
        self._mark = decimal_mark(pl.concat(c.alias("") for c in numeric), self._sheet.separator)
        if "variant_id" in text:
            parts = text["variant_id"].str.extract_groups(_PLACE).struct.unnest()
            has_place, has_alleles = (parts[k].null_count() < len(parts) / 2 for k in "24")
            self._place_in_id = has_place and not self.has_positions
            # Under these headings an ID is chrom_pos_REF_ALT, and effects count ALT.
            reference_first = self.columns["variant_id"].lower() in ("variant", "variant_id")
            self._alleles_in_id = has_alleles and reference_first and "effect_allele" not in text
        numbers = self._numbers(text, lines)
        if Statistics(numbers, text).has_chi_square():
            self._ignore({"z"}, text)
            del numbers["z"]
        statistics = Statistics(numbers, text)
        self._sizes_alone = statistics.never_negative()
        self.is_case_control = any(
            np.isfinite(numbers[role]).any() for role in ("odds_ratio", "cases") if role in numbers
        )
        self.samples: float | None = None
        self.cases: float | None = None
        stated = " ".join(row[0] for row in self._sheet.titles if row[0].startswith("##SAMPLE"))
        if totals := dict(re.findall(r"Total(Cases|Controls)=([\d.]+)", stated)):
            self.samples = sum(map(float, totals.values()))
            self.cases = float(totals.get("Cases", 0)) or None
        self.is_case_control |= "StudyType=CaseControl" in stated
        statistics.check_scale(self.name, self.columns)

    def _ignore(self, roles: set[str], text: dict[str, pl.Series]) -> None:
        place = {role: j for role, j in self._columns.place.items() if role not in roles}
        self._columns = replace(self._columns, place=place)
        for role in roles:
            text.pop(role, None)

    def _numbers(self, text: dict[str, pl.Series], lines: Ints) -> dict[str, Floats]:
        numbers = {}
        for role, cells in text.items():
            if role not in _TEXT:
                numbers[role], words = parse_numbers(cells, self._mark)
                if words.any() and (words := words & ~cells.is_in(_MISSING).to_numpy()).any():
                    self._refuse(role, words, lines, why_not_a_number(cells[int(words.argmax())]))
        for role, most in (("pval", 1), ("af", 1), ("maf", 1), ("odds_ratio", np.inf)):
            if role in numbers and (wrong := (numbers[role] < 0) | (numbers[role] > most)).any():
                cause = (
                    f"{text[role][int(wrong.argmax())]} cannot be its {role}. Correct it, or say "
                    "what the column holds, as in --column mlog10p=NAME."
                )
                self._refuse(role, wrong, lines, cause)
        return numbers

    def _refuse(self, role: str, wrong: Bools, lines: Ints, cause: str) -> None:
        where = self._sheet.place(int(lines[wrong.argmax()]))
        raise InputError(f"{where}, column {self.columns[role]!r}: {cause}")

    def _frame(self, text: dict[str, pl.Series], lines: Ints) -> pl.DataFrame:
        numbers = self._numbers(text, lines)
        values = Statistics(numbers, text).effects(self.is_signed, self._with_log_p)
        if "n" not in numbers and {"cases", "controls"} <= numbers.keys():
            numbers["n"] = numbers["cases"] + numbers["controls"]
        values |= {k: numbers[k] for k in ("pos", "af", "maf", "n", "cases") if k in numbers}
        labels = {role: cells for role, cells in text.items() if role in _TEXT}
        frame = pl.DataFrame(values | labels, nan_to_null=True).with_columns(
            pl.when(~pl.col(role).is_in(_MISSING)).then(role) for role in labels
        )
        if self._place_in_id or self._alleles_in_id:
            part = frame["variant_id"].str.extract_groups(_PLACE).struct.unnest()
            if self._place_in_id:
                frame = frame.with_columns(chrom=part["1"], pos=part["2"])
            if self._alleles_in_id:
                frame = frame.with_columns(other_allele=part["3"], effect_allele=part["4"])
        unusable = {"no usable statistic": pl.col("z").is_null()}
        if "test" in labels:
            main = frame["test"].str.contains(_MAIN_EFFECT).fill_null(False)
            self._has_main_test |= main.any()  # the last block may hold covariates' rows alone
            if self._has_main_test:
                unusable = {"not the variant's own test": ~pl.lit(main), **unusable}
        if self.has_positions:
            # pandas writes whole numbers as 22.0 in a column with a missing value.
            chrom = pl.col("chrom").str.strip_suffix(".0")
            frame = frame.with_columns(chrom, pl.col("pos").cast(pl.Int64, strict=False))
            unusable["no position"] = pl.col("chrom").is_null() | pl.col("pos").is_null()
        lost = np.zeros(len(frame), bool)
        for reason, rows in frame.select(**unusable).to_dict().items():
            if count := int(np.count_nonzero(rows.to_numpy() & ~lost)):
                self.dropped[reason] += count
                lost |= rows.to_numpy()
        return (frame.filter(~lost) if lost.any() else frame).drop("test", strict=False)


@contextmanager
def open_sumstats(
    source: Source, columns: Mapping[str, str] | None = None, *, with_log_p: bool = False
) -> Iterator[SumstatReader]:
    """`columns` names the columns of any roles that the header does not make plain."""
    with open_sheet(source) as sheet:
        yield SumstatReader(sheet, columns or {}, with_log_p)


def no_usable_rows(reader: SumstatReader) -> InputError:
    reasons = listing(f"{count:,} with {reason}" for reason, count in reader.dropped.items())
    return InputError(f"{reader.name} has no usable row: {reasons}.")


def _vcf_fields(cells: pl.Series, width: int) -> list[pl.Series]:
    """GWAS-VCF's statistics, which each record lists in the order of its own FORMAT."""
    formats, values = (cells.gather_every(width, width - k) for k in (2, 1))
    values = values.str.split(":")
    layouts = {each: each.split(":") for each in formats.unique()}
    fields = []
    for name in _VCF_FIELDS:
        index = {each: keys.index(name) for each, keys in layouts.items() if name in keys}
        at = formats.replace_strict(index, default=None, return_dtype=pl.Int64)
        fields.append(values.list.get(at, null_on_oob=True).fill_null(""))
    return fields
