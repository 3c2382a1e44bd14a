"""A text file as chunks of whole lines, whatever its compression and encoding."""

import io
import os
import unicodedata
from collections.abc import Generator
from pathlib import Path
from typing import Any

from locusfit.errors import InputError
from locusfit.io.table.compression import decompressed

MAX_LINE = 50_000_000  # characters; a row of a million samples at full precision has 20 million
CHUNK = 2_000_000

_SNIFFED_BYTES = 1 << 20
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


class _HeldPipe(type(Path())):  # type: ignore[misc]
    content: bytes

    def open(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(io.BytesIO(self.content))


def rereadable(source: Any) -> Any:
    """For a reader that needs a second look: a pipe is read once, and kept under its name."""
    if isinstance(source, _HeldPipe) or not isinstance(source, str | os.PathLike):
        return source
    if (file := existing_file(source)).is_file():
        return source
    held = _HeldPipe(file)
    held.content = file.read_bytes()
    return held


def existing_file(path: str | os.PathLike[str]) -> Path:
    file = path if isinstance(path, _HeldPipe) else Path(path).expanduser()
    if file.is_dir():
        raise InputError(f"{file} is a folder. Name a file.")
    if not file.exists():
        hint = " For standard input, write /dev/stdin." if str(file) == "-" else ""
        raise InputError(f"{file}: no such file.{hint}")
    return file


def iter_lines(path: str | os.PathLike[str]) -> Generator[list[str], None, None]:
    """The file's lines without their endings, about `CHUNK` characters at a time."""
    file = existing_file(path)
    with decompressed(file, limited=True) as stream:
        buffer = io.BufferedReader(stream, _SNIFFED_BYTES)
        try:
            with io.TextIOWrapper(buffer, _encoding(buffer.peek())) as text:
                yield from _chunks(text, file)
        except UnicodeError as error:
            raise InputError(
                f"{file} is not a text file in a known encoding. Save it as UTF-8 text."
            ) from error


def decoded(line: bytes) -> str:
    """A line from a file that is otherwise read as bytes, as `iter_lines` would give it."""
    try:
        return unicodedata.normalize("NFC", line.decode(_encoding(line + b"\n")))
    except UnicodeError:
        return line.decode(errors="replace")


def _encoding(head: bytes) -> str:
    from charset_normalizer import from_bytes

    if len(head) >= 4096:
        head = head.rstrip(bytes(range(128, 256)))  # the cut may have split a character
    # A table is not prose: judged by how its text looks, UTF-8's `°C` would pass for Windows-1252.
    # With next to nothing to judge, the encoding that decodes all of `head` wins.
    match = from_bytes(
        head,
        steps=1,
        chunk_size=1,
        threshold=1e9,
        cp_isolation=_ENCODINGS,
        preemptive_behaviour=False,
    ).best()
    if match is None:
        raise UnicodeError
    return match.encoding


def _chunks(text: io.TextIOWrapper, file: Path) -> Generator[list[str], None, None]:
    seen = 0
    while chunk := text.read(CHUNK):
        if "\0" in chunk:
            raise InputError(f"{file} is not a text file. Save it as tab-separated UTF-8 text.")
        if not chunk.endswith("\n"):
            chunk += text.readline(MAX_LINE + 1)
        chunk = unicodedata.normalize("NFC", chunk)  # an accent is spelt one way in every file
        lines = chunk.removeprefix("\ufeff").removesuffix("\n").split("\n")
        seen += len(lines)
        if len(lines[-1]) > MAX_LINE:
            raise InputError(
                f"{file}, line {seen:,}: longer than the limit of {MAX_LINE:,} characters. "
                "Check that the file is a table with one row on each line."
            )
        yield lines
