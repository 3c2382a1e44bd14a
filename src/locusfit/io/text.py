"""A text file as chunks of whole lines, whatever its compression and encoding."""

import io
import os
import unicodedata
from collections.abc import Generator
from pathlib import Path

from locusfit.errors import InputError

MAX_LINE = 50_000_000  # characters; a row of a million samples at full precision has 20 million
CHUNK = 2_000_000

_SNIFFED_BYTES = 1 << 20
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]  # the first that fits is used
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")


def existing_file(path: str | os.PathLike[str]) -> Path:
    file = Path(path).expanduser()
    if file.is_dir():
        raise InputError(f"{file} is a folder. Name a file.")
    if not file.exists():
        raise InputError(f"{file}: no such file.")
    return file


def iter_lines(path: str | os.PathLike[str]) -> Generator[list[str], None, None]:
    """The file's lines without their endings, about `CHUNK` characters at a time."""
    from xopen import xopen

    file = existing_file(path)
    with file.open("rb") as raw:
        _check_bgzf_end(raw, file)
        try:
            with xopen(raw, "rb", threads=0) as stream:
                buffer = io.BufferedReader(stream, _SNIFFED_BYTES)  # type: ignore[type-var]
                with io.TextIOWrapper(buffer, _encoding(buffer.peek())) as text:
                    yield from _chunks(text, file)
        except (InputError, MemoryError):
            raise
        except UnicodeError as error:
            raise InputError(
                f"{file} has text in an unknown encoding. Save it as UTF-8."
            ) from error
        except Exception as error:  # each decompressor has exceptions of its own
            raise InputError(
                f"{file} is truncated or damaged ({error}). Copy or download it again."
            ) from error


def _encoding(head: bytes) -> str:
    from charset_normalizer import from_bytes

    if len(head) >= 4096:
        head = head.rstrip(bytes(range(128, 256)))  # the cut may have split a character
    matches = from_bytes(
        head, steps=1, threshold=1e9, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    )
    fitting = {name for match in matches for name in match.could_be_from_charset}
    best = next((name for name in _ENCODINGS if name in fitting), "utf_8")
    return "utf_8_sig" if best == "utf_8" else best


def _chunks(text: io.TextIOWrapper, file: Path) -> Generator[list[str], None, None]:
    seen = 0
    while chunk := text.read(CHUNK):
        if "\0" in chunk:
            raise InputError(f"{file} is not a text file. Save it as tab-separated UTF-8 text.")
        if not chunk.endswith("\n"):
            chunk += text.readline(MAX_LINE + 1)
        chunk = unicodedata.normalize("NFC", chunk)  # an accent is spelt one way in every file
        lines = chunk.removesuffix("\n").split("\n")
        seen += len(lines)
        if len(lines[-1]) > MAX_LINE:
            raise InputError(
                f"{file}, line {seen:,}: longer than the limit of {MAX_LINE:,} characters. "
                "Check that the file is a table with one row on each line."
            )
        yield lines


def _check_bgzf_end(raw: io.BufferedReader, file: Path) -> None:
    """A bgzip file cut between two blocks is valid gzip: only its last block shows the loss."""
    head = raw.peek(16)
    if raw.seekable() and head[:4] == _BGZF_END[:4] and head[12:14] == b"BC":
        raw.seek(max(0, file.stat().st_size - len(_BGZF_END)))
        if raw.read() != _BGZF_END:
            raise InputError(
                f"{file} is truncated (bgzip's end marker is missing). Copy or download it again."
            )
        raw.seek(0)
