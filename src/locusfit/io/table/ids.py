"""Which of a table's columns holds the IDs that another file has."""

from collections.abc import Collection, Mapping, Sequence
from itertools import count

from locusfit.errors import InputError
from locusfit.io.table import columns as names
from locusfit.io.table.cells import name_key


def is_counter(cells: Sequence[str]) -> bool:
    """Whether these only count the rows, from 0 or from 1."""
    return any(all(map(str.__eq__, cells, map(str, count(first)))) for first in (0, 1))


def best_id_column(
    header: Sequence[str], columns: Mapping[int, Sequence[str]], ids: Collection[str], where: str
) -> int | None:
    """The one of `columns` that holds most of `ids`. None if none has any, and a tie is an error.

    IDs such as 1, 2, 3 also turn up by chance, among row numbers and ages. So a column that is
    named like an ID counts double, and unnamed row numbers and numbers that repeat count less.
    """
    known, merits = set(ids), {}
    for j, cells in columns.items():
        if not (found := known.intersection(cells)):
            continue
        key, filled = name_key(header[j]), [cell for cell in cells if cell]
        if is_counter(cells):
            weight = 0.75 if key in names.ROW_NUMBER else 1.0
        elif key in names.SAMPLE:
            weight = 2.0
        else:
            by_chance = all(map(str.isdecimal, found)) and len(set(filled)) < len(filled)
            weight = 0.25 if by_chance else 1.0
        rank = names.SAMPLE.index(key) if key in names.SAMPLE else len(names.SAMPLE)
        merits[j] = len(found) * weight * (0.5 if key == "fid" else 1), -rank
    if not merits:
        return None
    best = max(merits, key=merits.__getitem__)
    rivals = [j for j in merits if merits[j] == merits[best]]
    # A first column with a name is the likeliest ID, so one that only just loses is a tie too.
    if 0 in merits and name_key(header[0]).isalpha() and name_key(header[best]) not in names.SAMPLE:
        is_close = merits[0][0] > merits[best][0] / 2 and not is_counter(columns[0])
        rivals += [0] * (is_close and all(map(str.isdecimal, known.intersection(columns[best]))))
    for j in rivals:
        if list(columns[j]) != list(columns[best]):
            one, other = (f"{k + 1} ({header[k]!r})" for k in sorted((j, best)))
            raise InputError(
                f"{where}: columns {one} and {other} could both hold the IDs. Put the heading "
                "'sample' over the one that does, or remove the other."
            )
    return best


def respelt(header: Sequence[str], ids: Collection[str]) -> tuple[str, ...]:
    """A header that has none of `ids` as they are spelt, in their letter case."""
    spelling = {name.casefold(): name for name in ids}
    is_clear = len(spelling) == len(set(ids)) and set(ids).isdisjoint(header)
    return tuple(spelling.get(name.casefold(), name) if is_clear else name for name in header)


def lies_in_rows(rows: Collection[str], columns: Collection[str], ids: Collection[str]) -> bool:
    """Whether `ids` name the rows. Both sides can match where IDs are numbers, so shares count."""
    known = set(ids)
    down, across = (len(known.intersection(side)) for side in (rows, columns))
    return down**2 * len(columns) > across**2 * len(rows)
