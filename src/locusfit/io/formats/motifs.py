"""Motif matrices in the MEME, TRANSFAC, JASPAR, HOMER and YeTFaSCo formats."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise, takewhile
from pathlib import Path

import numpy as np

from locusfit.arrays import Floats
from locusfit.errors import InputError
from locusfit.io.table.text import iter_lines

BASES = "ACGT"
MAX_WIDTH = 200
_NOT_MOTIFS = re.compile(r"(?i)\.|readme|licen[cs]e|thumbs\.db|desktop\.ini")
_NUMBER_FIRST = re.compile(r"[-+]?\.?\d")
_BASE_FIRST = re.compile(r"(?i)[ACGTU](?![A-Z])")
_TRANSFAC_HEADER = re.compile(r"(?i)P[O0]\s")

Line = tuple[int, str]


@dataclass(frozen=True, eq=False)
class Motif:
    """`frequencies` is position by A, C, G, T, and each row sums to 1."""

    id: str
    name: str
    frequencies: Floats

    @property
    def consensus(self) -> str:
        """IUPAC letters for the bases that are at least half as frequent as the commonest."""
        likely = self.frequencies >= self.frequencies.max(axis=1, keepdims=True) / 2
        return "".join("-ACMGRSVTWYHKDBN"[code] for code in likely @ [1, 2, 4, 8])


def read_motifs(path: str | os.PathLike[str]) -> list[Motif]:
    """The motifs of a file, or of every file in a folder. A repeated ID becomes `ID#2`."""
    source = Path(path).expanduser()
    files = [source]
    if source.is_dir():
        files = sorted(f for f in source.iterdir() if f.is_file() and not _NOT_MOTIFS.match(f.name))
    motifs, seen = [], Counter[str]()
    for motif in chain.from_iterable(map(_read_file, files)):
        seen[motif.id] += 1
        count = seen[motif.id]
        motifs.append(motif if count == 1 else replace(motif, id=f"{motif.id}#{count}"))
    if not motifs:
        raise InputError(f"{source} holds no motif files.")
    return motifs


@dataclass(frozen=True)
class _Record:
    """Where a motif stands, for building it and for saying what is wrong with it."""

    file: Path
    line: int
    id: str
    name: str

    def error(self, cause: str, line: int | None = None) -> InputError:
        return InputError(f"{self.file}, line {line or self.line}: motif {self.id} {cause}.")

    def matrix(self, rows: Sequence[tuple[int, list[str]]], width: int | None = None) -> Floats:
        if not rows:
            raise self.error("has no matrix")
        width = width or len(rows[0][1])
        values = []
        for line, cells in rows:
            try:
                values.append([float(cell) for cell in cells])
            except ValueError:
                raise self.error(
                    f"has {' '.join(cells)[:60]!r} in place of numbers", line
                ) from None
            if len(cells) != width:
                raise self.error(f"has {len(cells)} numbers in this row, not {width}", line)
            if not all(0 <= value < np.inf for value in values[-1]):
                cause = "has a negative or missing value. Give counts or frequencies, not log-odds"
                raise self.error(cause, line)
        return np.array(values)

    def motif(self, counts: Floats, letters: Sequence[str] = BASES) -> Motif:
        order = [letter.upper().replace("U", "T") for letter in letters]
        if sorted(order) != list(BASES):
            raise self.error(f"has the letters {' '.join(letters)}, not one each of A, C, G and T")
        totals = counts.sum(axis=1, keepdims=True)
        if not 1 <= len(counts) <= MAX_WIDTH:
            raise self.error(f"has {len(counts):,} positions; from 1 to {MAX_WIDTH} are allowed")
        if not totals.all():
            raise self.error(f"has only zeros at position {totals.argmin() + 1}")
        return Motif(self.id, self.name, (counts / totals)[:, [order.index(b) for b in BASES]])


def _read_file(file: Path) -> list[Motif]:
    numbered = enumerate(map(str.strip, chain.from_iterable(iter_lines(file))), 1)
    lines = [(number, text) for number, text in numbered if text and text[0] != "#"]
    if any(text.startswith(("MOTIF", "MEME version")) for _, text in lines):
        motifs = list(_meme(file, lines))
    elif any(_TRANSFAC_HEADER.match(text) for _, text in lines):
        motifs = list(_transfac(file, lines))
    else:
        motifs = list(_plain(file, lines))
    if not motifs:
        raise InputError(f"{file} has no motifs in MEME, JASPAR, TRANSFAC, HOMER or YeTFaSCo form.")
    return motifs


def _stem(file: Path) -> str:
    return Path(re.sub(r"\.(gz|bz2|xz|zst)$", "", file.name)).stem


def _sections(lines: list[Line], opening: str) -> list[list[Line]]:
    starts = [i for i, (_, text) in enumerate(lines) if text.startswith(opening)]
    return [lines[start:stop] for start, stop in pairwise([*starts, len(lines)])]


def _numeric_rows(lines: Sequence[Line]) -> list[tuple[int, list[str]]]:
    return list(takewhile(lambda row: _is_row(row[1]), ((n, text.split()) for n, text in lines)))


def _is_row(cells: list[str]) -> bool:
    """A spoilt first cell must not end the matrix, or the motif would be cut short unnoticed."""
    numbers = [bool(_NUMBER_FIRST.match(cell)) or cell.upper() in ("NA", "NAN") for cell in cells]
    return numbers[0] or (sum(numbers) >= 3 and len(cells) == 4)


def _meme(file: Path, lines: list[Line]) -> Iterator[Motif]:
    for (number, title), *body in _sections(lines, "MOTIF"):
        words = re.split(r"\s+width\s*=", title)[0].split()[1:] or [_stem(file)]
        is_named = len(words) > 1 and not re.fullmatch(r"(MEME|STREME|DREME)(-\d+)?", words[1])
        record = _Record(file, number, words[0], words[is_named])
        start = next((i for i, line in enumerate(body) if line[1].startswith("letter-prob")), None)
        if start is None:
            raise record.error("has no letter-probability matrix")
        rows = _numeric_rows(body[start + 1 :])
        values = record.matrix(rows, 4)
        width = re.search(r"\bw\s*=\s*(\d+)", body[start][1])
        if width and int(width[1]) != len(rows):
            raise record.error(f"has {len(rows)} rows, but says w= {width[1]}")
        for total, (line, _) in zip(values.sum(axis=1), rows, strict=True):
            if abs(total - 1) > 0.05:
                raise record.error(f"has probabilities that sum to {total:.3g}, not 1", line)
        yield record.motif(values)


def _transfac(file: Path, lines: list[Line]) -> Iterator[Motif]:
    for (number, _), *body in _sections([(1, "//"), *lines], "//"):
        fields = {text[:2]: text[2:].split()[0] for _, text in body if text[2:].strip()}
        headers = [i for i, (_, text) in enumerate(body) if _TRANSFAC_HEADER.match(text)]
        if not headers and not {"AC", "ID"} & fields.keys():
            continue  # the block that gives the database's version
        key = fields.get("AC") or fields.get("ID") or fields.get("NA") or _stem(file)
        record = _Record(file, body[0][0], key, fields.get("NA") or fields.get("ID") or key)
        if len(headers) != 1:
            raise record.error("must have one matrix under a 'P0' line, and end with '//'")
        rows = _numeric_rows(body[headers[0] + 1 :])
        for position, (number, cells) in enumerate(rows):
            first = rows[0][1][0]
            if not (first + cells[0]).isdecimal() or int(cells[0]) != int(first) + position:
                raise record.error(f"has position {cells[0]} out of turn", number)
        counts = [(n, cells[1:-1] if cells[-1].isalpha() else cells[1:]) for n, cells in rows]
        yield record.motif(record.matrix(counts, 4), body[headers[0]][1].split()[1:])


def _plain(file: Path, lines: list[Line]) -> Iterator[Motif]:
    """Matrices under `>` titles, or one without a title, which takes the file's name."""
    if lines and not any(text.startswith(">") for _, text in lines):
        lines = [(lines[0][0], ">"), *lines]
    elif lines and (_NUMBER_FIRST.match(lines[0][1]) or _BASE_FIRST.match(lines[0][1])):
        raise InputError(f"{file}, line {lines[0][0]}: this motif lacks its '>' title.")
    for (number, title), *body in _sections(lines, ">"):
        rows = [(n, re.sub(r"[\[\]|:]", " ", text).split() or [text]) for n, text in body]
        fields, words = title[1:].split("\t"), title[1:].split() or [_stem(file)]
        if len(fields) > 2 and _NUMBER_FIRST.match(fields[2]):  # HOMER: consensus, name, threshold
            key = fields[1].split(",BestGuess:")[0]
            record = _Record(file, number, key, key.split("/")[0])
            yield record.motif(record.matrix(rows, 4))
        else:
            yield _grid(_Record(file, number, words[0], " ".join(words[1:]) or words[0]), rows)


def _grid(record: _Record, rows: list[tuple[int, list[str]]]) -> Motif:
    """Letters beside the rows or above the columns say which base is which; else it is ACGT."""
    header = rows[0][1] if rows else []
    if len(header) in (4, 5) and all(map(_BASE_FIRST.fullmatch, header[-4:])):
        counts = [(number, cells[len(header) - 4 :]) for number, cells in rows[1:]]
        return record.motif(record.matrix(counts, 4), header[-4:])
    if header and _BASE_FIRST.fullmatch(header[0]):
        values = record.matrix([(number, cells[1:]) for number, cells in rows])
        return record.motif(values.T, [cells[0] for _, cells in rows])
    values = record.matrix(rows)
    if values.shape == (4, 4):
        across, down = (
            np.ptp(values.sum(axis=axis)) / max(values.sum(), 1e-300) for axis in (1, 0)
        )
        if max(across, down) < 0.01 or min(across, down) > 0.01:
            raise record.error("is 4 by 4 and could lie either way. Label its rows A, C, G and T")
        return record.motif(values if across < down else values.T)
    if 4 not in values.shape:
        raise record.error(f"is {len(values)} by {values.shape[1]}, but DNA needs four rows")
    return record.motif(values.T if len(values) == 4 else values)
