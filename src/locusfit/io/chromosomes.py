"""One spelling for each chromosome, so that files meet, and the units of positions on them."""

import re
from collections.abc import Iterable

from locusfit.errors import InputError

# On a map, each unit is stored as a million positions. Markers with none are numbered in order.
BASE_PAIRS, CENTIMORGANS, UNKNOWN_UNIT, NO_POSITIONS = "bp", "cM", "unknown", "none"
_NOT_BASE_PAIRS = {
    CENTIMORGANS: "are in centimorgans, and this needs base pairs. Give a physical map",
    UNKNOWN_UNIT: "have decimals, so their unit is unknown. Name that column Mb, kb or cM",
    NO_POSITIONS: "are not given. For a plain genotype matrix (not VCF, PLINK or BGEN), give its "
    "variants' chromosomes and positions with --variant-positions",
}
_HUMAN_ALIASES = {"23": "X", "24": "Y", "25": "X", "26": "MT"}  # PLINK's codes; 25 is X's PAR
_ALIASES = {"M": "MT", "MITO": "MT", "XY": "X", "PAR1": "X", "PAR2": "X"}
_ROMAN = {
    tens + units: str(10 * i + j)
    for i, tens in enumerate(("", "X", "XX", "XXX", "XL", "L", "LX", "LXX", "LXXX", "XC"))
    for j, units in enumerate(("", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX"))
    if i or j
}


def chromosome_key(name: str) -> str:
    """`chr22`, `Chr22` and `22` share a key, as do `chrM` and `MT`, and `chr01` and `1`."""
    key = re.sub(r"^(CHROMOSOME|CHROM|CHR)[_ ]?(?=.)", "", name.strip().upper())
    return str(int(key)) if key.isdecimal() else _ALIASES.get(key, key)


def require_base_pairs(unit: str, what: object) -> None:
    if unit != BASE_PAIRS:
        raise InputError(f"The positions of {what} {_NOT_BASE_PAIRS[unit]}.")


def is_plain_name(name: str) -> bool:
    """A number, X or Y, and not an accession or a scaffold."""
    key = chromosome_key(name)
    return key.isdecimal() or key in ("X", "Y")


def chromosome_order(name: str) -> tuple[int, int, str]:
    """Sorts numbered chromosomes by number, ahead of the named ones."""
    key = chromosome_key(name)
    return (0, int(key), "") if key.isdecimal() else (1, 0, key)


def match_chromosomes(names: Iterable[str], known: Iterable[str]) -> dict[str, list[str]]:
    """For each of `names`, the entries of `known` that are the same chromosome.

    Numbers stand for X, Y and MT only where neither side rules that out: chromosome 23 of a
    cow is an autosome. Roman numerals meet Arabic ones where just one side uses them.
    """
    ours, theirs = ({name: chromosome_key(name) for name in side} for side in (names, known))
    roman = [bool(set(side.values()) & set(_ROMAN) - {"X", "L"}) for side in (ours, theirs)]
    for side, other, is_roman in ((ours, theirs, roman[0]), (theirs, ours, roman[1])):
        keys, other_keys = set(side.values()), set(other.values())
        if is_roman and not all(roman) and any(key.isdecimal() for key in other_keys):
            # A worm's X follows V, and is not ten.
            is_ten = "10" in other_keys and (keys & {"IX", "XI"} or "X" not in other_keys)
            aliases = _ROMAN if is_ten else _ROMAN | {"X": "X"}
        elif any(key.isdecimal() and int(key) > 26 for key in keys) or keys & {"X", "Y"}:
            aliases = {}
        else:
            aliases = {} if other_keys & set(_HUMAN_ALIASES) else _HUMAN_ALIASES
        side.update({name: aliases.get(key, key) for name, key in side.items()})
    by_key: dict[str, list[str]] = {}
    for name, key in theirs.items():
        by_key.setdefault(key, []).append(name)
    return {name: by_key.get(key, []) for name, key in ours.items()}
