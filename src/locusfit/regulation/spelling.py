"""One gene, as two files spell it."""

import re
from collections.abc import Iterable

# What bedtools getfasta adds to a name, and the version of an Ensembl ID.
_DECORATION = re.compile(r"::.*|\([-+.]\)$|(?<=\d{6})\.\d+(?=$|::|\()")


def plain(name: str) -> str:
    return _DECORATION.sub("", name).upper()


def respelling(names: Iterable[str], ids: Iterable[str]) -> dict[str, str]:
    """The ID for each name that differs in case or decoration alone, if no other could be meant."""
    ours, theirs = set(names), set(ids)
    sides: dict[str, tuple[list[str], list[str]]] = {}
    for side, words in enumerate((ours - theirs, theirs - ours)):
        for word in words:
            sides.setdefault(plain(word), ([], []))[side].append(word)
    return {left[0]: right[0] for left, right in sides.values() if len(left) == len(right) == 1}
