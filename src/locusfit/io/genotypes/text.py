"""Large text files, compressed or not, as blocks of whole lines."""

import io
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from locusfit.errors import InputError
from locusfit.io.table.compression import decompressed

BLOCK_BYTES = 1 << 22
MAX_LINE_BYTES, MAX_HEADER_LINES = 1 << 28, 20_000_000
# The line end of old Macs. A stray CR at the end of a cell, as after a sample's name, is not one.
_BARE_RETURN = re.compile(rb"\r(?= *[\w#]|\Z)")


def first_bytes(path: Path, size: int) -> bytes:
    with decompressed(path) as file:
        return file.read(size)


def line_blocks(path: Path) -> Iterator[bytes]:
    with decompressed(path) as file:
        mark = b"\xef\xbb\xbf"
        while block := file.read(BLOCK_BYTES):
            rest = file.readline(MAX_LINE_BYTES)
            if len(rest) == MAX_LINE_BYTES:
                cause = " Its lines end in CR alone: change that to LF." * (b"\r" in rest)
                raise InputError(
                    f"{path} has a line over the limit of {MAX_LINE_BYTES >> 20} MB.{cause}"
                )
            block = (block + rest).removeprefix(mark)
            yield _BARE_RETURN.sub(b"\n", block) if b"\r" in block else block
            mark = b""


def split_header(blocks: Iterator[bytes], path: Path) -> tuple[bytes, int, Iterator[bytes]]:
    """The last of the leading `#` lines, the number of lines up to the body, and the body."""
    last, lines = b"", 0
    for block in blocks:
        file = io.BytesIO(block)
        for line in file:
            named = last.upper().startswith(b"#CHROM")
            # A second header is for the body to refuse.
            if line.lstrip() and (line[:1] != b"#" or (named and line[:6].upper() == b"#CHROM")):
                # An iterator lets go of the first block once it has been read.
                return last, lines, chain(iter([block[file.tell() - len(line) :]]), blocks)
            last = last if named else line.strip() or last
            lines += 1
        if lines > MAX_HEADER_LINES:
            raise InputError(f"{path} has over {MAX_HEADER_LINES:,} lines ahead of its records.")
    return last, lines, iter(())
