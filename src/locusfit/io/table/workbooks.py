"""The table in an Excel workbook, as the text that saving it as CSV would give."""

import io
import re
import zipfile
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from xml.etree import ElementTree

import polars as pl

from locusfit.errors import InputError
from locusfit.io.table.cells import UNCALCULATED, looks_numeric, name_key
from locusfit.io.table.columns import FEATURE, SAMPLE
from locusfit.io.table.compression import refuse_expansion
from locusfit.io.table.ids import is_counter

MAX_CELLS = 100_000_000
_NOTES = re.compile(
    r"(?i)\W*(read.?me.*|notes?( .*)?|legend|about|contents|cover|instructions|(data.?)?dictionary"
    r"|code.?book|glossary|change.?log)\W*"
)
_PROSE, _WIDEST_NOTES = r"\w\S* \S+ \w", 7
_FACT = (
    r"(?i):$|^n$|\b(version|release|build|year|date|created|updated|exported|authors?|contact"
    r"|number of|total|samples|donors|genes|variants|rows|columns)\b"
)
_TERM = re.compile(r"(column|variable|field|key|item|parameter|property|sheet|tab)s?(name)?")
_MEANING = re.compile(r"(description|meaning|definition|unit|value|content|detail|note)s?")
_CELL = rb'<(?:\w+:)?c r="([A-Z]+)(\d+)"'
_ERROR = re.compile(_CELL + rb'[^>]* t="e"[^>]*(?<!/)>.*?<(?:\w+:)?v>([^<]*)', re.DOTALL)
# A formula whose result is empty text has the type `str`.
_NO_RESULT = re.compile(
    _CELL + rb'(?![^>]* t="str")[^>]*><f\b(?:[^>]*/>|[^<]*</f>)(?:<v ?/>|<v></v>)?</c>()'
)


def read_workbook(path: Path) -> pl.DataFrame:
    """Every cell of the first visible sheet that holds more than notes."""
    import fastexcel

    content, sheets = path.read_bytes(), []
    try:
        faults = dict(_faulty_cells(content, path))
        book = fastexcel.read_excel(content)
        for name in book.sheet_names:
            sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            if sheet.visible == "visible" and sheet.width:
                exact = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float")
                places = [column.absolute_index for column in sheet.selected_columns]
                cells = _all_digits(sheet.to_polars(), exact.to_polars())
                columns = dict(zip(places, cells, strict=True))
                sheets.append(_with_faults(columns, faults.get(name, [])))
                if not _NOTES.fullmatch(name) and not _is_notes(sheets[-1]):
                    return sheets[-1]
    except (InputError, MemoryError):
        raise
    except Exception as error:  # fastexcel, zipfile, zlib and the XML parser each have their own
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path} is not a readable Excel workbook ({cause}).") from error
    if not sheets:
        raise InputError(f"{path} is empty.")
    return max(sheets, key=lambda cells: sum(cells.count().row(0)))


def _all_digits(text: pl.DataFrame, numbers: pl.DataFrame) -> list[pl.Series]:
    """fastexcel rounds the numbers that it turns into text."""
    shown, exact = (pl.concat(frame.get_columns(), rechunk=True) for frame in (text, numbers))
    rounded = (shown.cast(pl.Float64, strict=False) != exact).arg_true()
    if len(rounded):
        shown = shown.scatter(rounded, exact.gather(rounded).cast(pl.String))
    return [shown.slice(j * text.height, text.height) for j in range(text.width)]


def _is_notes(cells: pl.DataFrame) -> bool:
    """A list of facts about the data; or no measurements, and few rows or mostly rows of prose."""
    columns = [column.drop_nulls() for column in cells if column.count()]
    top, is_prose = [column[0] for column in columns], pl.all().str.contains(_PROSE)
    numeric = [c for c in columns if 2 * c.cast(pl.Float64, strict=False).count() >= len(c) > 1]
    if not columns or _lists_facts(columns, numeric):
        return True
    if not all(is_counter(column[not looks_numeric(column[0]) :].to_list()) for column in numeric):
        return False
    if len(top) > 1:
        if any(name_key(cell) in SAMPLE for cell in top) and not re.search(_PROSE, "\n".join(top)):
            return False
        is_prose &= pl.all().is_unique()  # a phrase that repeats is a category
    rows = max(map(len, columns))
    prose = cells.select(pl.any_horizontal(is_prose).sum()).item()
    return (rows < 4 and len(top) <= _WIDEST_NOTES and not numeric) or 2 * prose > rows


def _lists_facts(columns: list[pl.Series], numeric: list[pl.Series]) -> bool:
    """Rows such as `Samples: 358`, or a dictionary of the columns under any sheet name."""
    labels = columns[0]
    if len(columns) > _WIDEST_NOTES or not labels.is_unique().all():
        return False
    for heading in labels.head(3):  # there may be a title above it
        if _TERM.fullmatch(name_key(heading)):
            return any(_MEANING.fullmatch(name_key(column[0])) for column in columns[1:])
    if not numeric or (name_key(labels[0]) in (*SAMPLE, *FEATURE) and len(columns) > 2):
        return False
    has_header = not looks_numeric(numeric[0][0])
    pattern = _FACT if has_header else rf"{_FACT}|[a-z] [a-z]"
    return 2 * labels.str.contains(pattern).sum() >= len(labels)


def _faulty_cells(content: bytes, path: Path) -> Iterator[tuple[str, list[tuple[bytes, ...]]]]:
    """Each sheet's errors and formulas with no result, which fastexcel gives as empty cells."""
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        refuse_expansion(path, sum(part.file_size for part in archive.infolist()), len(content))
        if "xl/workbook.xml" not in archive.namelist():
            return
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        parts = {link.attrib["Id"]: link.attrib["Target"].split("xl/")[-1] for link in links}
        for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(
            ".//{*}sheet"
        ):
            link = next((v for key, v in sheet.attrib.items() if key.endswith("}id")), "")
            xml = archive.read(f"xl/{parts[link]}") if link else b""
            # One stray cell far from the table makes the library hold all those in between.
            last = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', xml[:4096])
            if last and (_column(last[1]) + 1) * int(last[2]) > MAX_CELLS:
                raise InputError(
                    f"{path}: a sheet reaches cell {(last[1] + last[2]).decode()}, "
                    f"past the limit of {MAX_CELLS:,} cells. Save the table as text."
                )
            errors = _ERROR.findall(xml) if b' t="e"' in xml else []
            yield sheet.attrib["name"], errors + (_NO_RESULT.findall(xml) if b"<f" in xml else [])


def _column(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter - ord("@"), letters, 0) - 1


def _with_faults(columns: dict[int, pl.Series], faults: list[tuple[bytes, ...]]) -> pl.DataFrame:
    found: dict[int, dict[int, str]] = {}
    for letters, row, value in faults:
        found.setdefault(_column(letters), {})[int(row) - 1] = value.decode() or UNCALCULATED
    height = max([*map(len, columns.values()), *(max(rows) + 1 for rows in found.values())])
    whole = {}
    for j in sorted({*columns, *found}):
        cells = columns.get(j, pl.Series(dtype=pl.String))
        cells = cells.extend_constant(None, height - len(cells)) if found else cells
        whole[str(j)] = cells.scatter([*found[j]], [*found[j].values()]) if j in found else cells
    return pl.DataFrame(whole)
