"""DNA sequences from a FASTA file."""

import os
import re
from collections.abc import Iterator
from itertools import chain

from locusfit.errors import InputError
from locusfit.io.table.text import iter_lines

_NOT_DNA = re.compile(r"[^ACGTUNRYSWKMBDHVXacgtunryswkmbdhvx.*-]")


def iter_fasta(path: str | os.PathLike[str]) -> Iterator[tuple[str, str]]:
    """Each record's ID, which is its title's first word, and its letters, one record at a time."""
    from Bio.SeqIO.FastaIO import SimpleFastaParser

    stripped = map(str.strip, chain.from_iterable(iter_lines(path)))
    lines = (line for line in stripped if line and line[0] not in ";#")
    first = next(lines, "")
    if not first.startswith(">"):
        raise InputError(f"{path} is not FASTA, which starts with a line such as '>YAL001C'.")
    seen: set[str] = set()
    for title, letters in SimpleFastaParser(chain([first], lines)):
        if not title.split():
            raise InputError(f"{path}: sequence {len(seen) + 1:,} has no name after its '>'.")
        name = title.split()[0]
        if name in seen:
            raise InputError(f"{path}: there are two sequences named {name}. Keep one.")
        seen.add(name)
        yield name, checked_dna(letters, f"{path}: {name}")


def checked_dna(letters: str, place: str) -> str:
    if wrong := _NOT_DNA.search(letters):
        raise InputError(
            f"{place} has {wrong[0]!r} at position {wrong.start() + 1:,}, which is not a DNA "
            "letter. Give nucleotide sequences."
        )
    return letters
