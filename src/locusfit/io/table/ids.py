"""Which of a table's columns holds the IDs that another file has."""

from collections.abc import Collection, Mapping, Sequence
from itertools import count

from locusfit.errors import InputError
from locusfit.io.table import columns as names
from locusfit.io.table.cells import name_key

_VAGUE = ("id", "ids")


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
    known, keys = set(ids), {j: name_key(header[j]) for j in columns}
    found = {j: both for j, cells in columns.items() if (both := known.intersection(cells))}
    if not found:
        return None
    counters = {j for j in found if is_counter(columns[j])}
    distinct = {j for j in found if _is_distinct(columns[j])} - counters
    numbers = {j for j in found if all(map(str.isdecimal, found[j]))}
    named = {j for j in found if keys[j] in names.SAMPLE}
    named |= {j for j in distinct if keys[j] in names.SUBJECT}

    def merit(j: int) -> tuple[float, int]:
        if j in counters:
            weight = 0.75 if keys[j] in names.ROW_NUMBER else 1.0
        else:
            weight = 2.0 if j in named else 0.25 if j in numbers - distinct else 1.0
        rank = (*names.SAMPLE, keys[j]).index(keys[j])
        return len(found[j]) * weight * (0.5 if keys[j] == "fid" else 1), -rank

    best = max(found, key=merit)
    rivals = [j for j in found if merit(j) == merit(best)]
    if best in numbers and (keys[best] in _VAGUE or best not in named):
        # Row numbers match every ID up to their last, and keep their heading when rows are dropped.
        close = {j for j in distinct if 4 * len(found[j]) > max(len(found[best]), 4)}
        rivals += sorted(close if best in counters else close & named)
    # A first column with a name is the likeliest ID, so one that only just loses is a tie too.
    if 0 in found and keys[0].isalpha() and best in numbers - named:
        rivals += [0] * (merit(0)[0] > merit(best)[0] / 2 and 0 not in counters)
    for j in rivals:
        if list(columns[j]) != list(columns[best]):
            one, other = (f"{k + 1} ({header[k]!r})" for k in sorted((j, best)))
            raise InputError(
                f"{where}: columns {one} and {other} could both hold the IDs. Put the heading "
                "'sample' over the one that does, or remove the other."
            )
    return best


def _is_distinct(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return len(set(filled)) == len(filled)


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
