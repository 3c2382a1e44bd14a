"""Association summary statistics, as any program wrote them, streamed as z-scores."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain

import numpy as np
import polars as pl
from scipy import special

from locusfit.arrays import Bools, Floats, Ints
from locusfit.errors import InputError, listing
from locusfit.io.formats.sumstat_columns import find_sumstat_columns
from locusfit.io.table.cells import MISSING, decimal_mark, parse_numbers, why_not_a_number
from locusfit.io.table.sheets import Block, Sheet, Source, open_sheet
from locusfit.stats.tails import log_p_of_z

_TEXT = ("chrom", "variant_id", "effect_allele", "other_allele", "test", "phenotype_id")
_SIGNED = {"beta", "odds_ratio", "z"}
_MISSING = [*MISSING, "#NA", "NR", "-nan"]
_VCF_FIELDS = ("ES", "SE", "LP", "AF", "SS", "EZ", "NC")
_VCF_SITE = 5  # CHROM to ALT
_PLACE = r"^((?i:chr)?(?:\d{1,2}|[XY]|MT?))[:_](\d+)(?:[:_]([ACGT]+)[:_/]([ACGT]+))?(?:[:_].*)?$"
_MAIN_EFFECT = r"(?i)^(ADD|DOM|REC)(-WGR.*|-CONDTL)?$"  # the other rows test covariates
_Z_95 = float(special.ndtri(0.975))
_LEAST_CHECKED, _MOST_CHECKED = 50, 5_000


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
        if "z" in numbers and _is_chi_square(numbers["z"], self._log_p(text, numbers, None)):
            self._ignore({"z"}, text)
            del numbers["z"]
        self._sizes_alone = _never_negative(numbers)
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
        self._check_scale(text, numbers)

    def _ignore(self, roles: set[str], text: dict[str, pl.Series]) -> None:
        place = {role: j for role, j in self._columns.place.items() if role not in roles}
        self._columns = replace(self._columns, place=place)
        for role in roles:
            text.pop(role, None)

    def _check_scale(self, text: dict[str, pl.Series], numbers: dict[str, Floats]) -> None:
        """Effects must agree with their p-values, as they do not if a column is misnamed."""
        beta = _beta(numbers)
        if beta is None or np.isfinite(beta).sum() < _LEAST_CHECKED:
            return
        used = self.columns.get("beta") or self.columns["odds_ratio"]
        if "beta" in numbers and np.nanmin(beta) > 0 and abs(np.nanmedian(beta) - 1) < 0.1:
            raise InputError(
                f"{self.name}: every {used} is positive and they centre on 1, as odds ratios do. "
                f"If they are, give --column odds_ratio={used}."
            )
        log_p = self._log_p(text, numbers, None)
        if log_p is None or "se" not in numbers:
            return
        with np.errstate(all="ignore"):
            ratio = np.abs(beta / numbers["se"]) / _z_of_log_p(log_p)
        ratio = ratio[np.isfinite(ratio) & (log_p < np.log(0.5))]
        if len(ratio) >= _LEAST_CHECKED and not 0.5 < np.median(ratio) < 2:
            raise InputError(
                f"{self.name}: {used} / {self.columns['se']} is typically {np.median(ratio):.2g} "
                "times the z of the p-value, so one of those columns is not what its name says. "
                "Name the right ones with --column, as in --column se=NAME."
            )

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

    def _log_p(
        self, text: dict[str, pl.Series], numbers: dict[str, Floats], rows: Ints | None
    ) -> Floats | None:
        """The natural logarithm, read from the digits where p is too small for a float."""
        chosen = slice(None) if rows is None else rows
        log_p = -np.abs(numbers["mlog10p"][chosen]) * np.log(10) if "mlog10p" in numbers else None
        if "pval" not in numbers:
            return log_p
        p = numbers["pval"][chosen]
        with np.errstate(divide="ignore"):
            own = np.log(p)
            if len(tiny := np.flatnonzero(p < 1e-300)):
                cells = text["pval"].gather(tiny if rows is None else rows[tiny])
                parts = cells.str.replace(",", ".").str.extract_groups(r"^([\d.]+)[eE](-\d+)$")
                digits, power = parts.struct.unnest().cast(pl.Float64).to_numpy().T
                own[tiny] = np.where(
                    np.isnan(power), own[tiny], np.log(digits) + power * np.log(10)
                )
        return own if log_p is None else np.where(np.isfinite(log_p), log_p, own)

    def _frame(self, text: dict[str, pl.Series], lines: Ints) -> pl.DataFrame:
        numbers = self._numbers(text, lines)
        values = self._effects(text, numbers, len(lines))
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

    def _effects(
        self, text: dict[str, pl.Series], numbers: dict[str, Floats], rows: int
    ) -> dict[str, Floats]:
        """Each row's z is from the first that it has of: effect and SE, z, p, an interval."""
        nothing, beta = np.full(rows, np.nan), _beta(numbers)
        effect, se = nothing if beta is None else beta, numbers.get("se", nothing)
        with np.errstate(all="ignore"):
            z = np.where(np.isfinite(se) & (se > 0), effect / se, np.nan)
            if "z" in numbers:  # some programs write |z| beside a signed effect
                stated = numbers["z"]
                stated = np.where(np.abs(effect) > 0, np.copysign(stated, effect), stated)
                z = np.where(np.isfinite(z), z, stated)
            # An SE of 0 marks an effect that was rounded away, or a fit that failed.
            lacking = np.flatnonzero(np.isnan(z) & ~(se <= 0))
            if len(lacking) and (log_p := self._log_p(text, numbers, lacking)) is not None:
                size = _z_of_log_p(log_p)
                if beta is not None and self.is_signed:
                    size *= np.where(
                        (beta[lacking] == 0) & (size > 1), np.nan, np.sign(beta[lacking])
                    )
                z[lacking] = np.nan if beta is None and "z" in numbers else size
            if {"odds_ratio", "ci_lower", "ci_upper"} <= numbers.keys():
                width = np.log(numbers["ci_upper"] / numbers["ci_lower"]) / (2 * _Z_95)
                z = np.where(~np.isfinite(z) & (width > 0) & ~(se <= 0), effect / width, z)
            values = {"z": z}
            if beta is not None:
                beta = np.where(np.isfinite(beta), beta, np.nan)  # as from an odds ratio of 0
                se = np.where(se > 0, se, np.abs(beta / z))
                values |= {"beta": beta, "se": np.where(np.isfinite(se) & (se > 0), se, np.nan)}
        if self._with_log_p:
            own = self._log_p(text, numbers, None)
            own = nothing if own is None else own
            values["log_p"] = np.where(np.isfinite(own), own, log_p_of_z(z))
        return values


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


def _beta(numbers: dict[str, Floats]) -> Floats | None:
    beta = numbers.get("beta")
    if "odds_ratio" not in numbers:
        return beta
    with np.errstate(divide="ignore"):
        logged = np.log(numbers["odds_ratio"])
    return logged if beta is None else np.where(np.isnan(beta), logged, beta)


def _is_chi_square(statistic: Floats, log_p: Floats | None) -> bool:
    """Whether a column such as STAT holds the square of its p-value's z."""
    if log_p is None or (statistic < 0).any():
        return False
    with np.errstate(all="ignore"):
        given, z = np.log(statistic), np.log(_z_of_log_p(log_p))
    usable = np.isfinite(given) & np.isfinite(z)
    given, z = given[usable], z[usable]
    return bool(len(z) and np.median(np.abs(given - 2 * z)) < np.median(np.abs(given - z)) / 4)


def _never_negative(numbers: dict[str, Floats]) -> bool:
    """Whether the column that gives the signs has too many positive values for chance, alone."""
    for values in (_beta(numbers), numbers.get("z")):
        if values is not None and np.isfinite(values).any():
            return bool((values > 0).sum() >= _LEAST_CHECKED and not (values < 0).any())
    return False


def _z_of_log_p(log_p: Floats) -> Floats:
    return np.abs(special.ndtri_exp(log_p - np.log(2)))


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
