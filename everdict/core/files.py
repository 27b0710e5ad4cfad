"""Writes a file that holds a workspace's or a database's content."""

import gzip
import os
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_GZIP_SIGNATURE = b"\x1f\x8b"
_HEADER_LENGTH = 32


@contextmanager
def replace_atomically(output_path: Path) -> Iterator[Path]:
    """Yield an empty file with mode 600, then rename it to `output_path`. An error leaves `output_path` unchanged."""
    with tempfile.TemporaryDirectory(dir=output_path.parent, prefix=".everdict-") as temporary_directory:
        temporary_path = Path(temporary_directory, output_path.name)
        temporary_path.touch(mode=0o600)
        yield temporary_path
        with temporary_path.open("r+b") as file:
            os.fsync(file.fileno())
        temporary_path.replace(output_path)
    if os.name == "posix":  # the rename is durable only when its directory is
        descriptor = os.open(output_path.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def read_header(path: Path, *, decompress: bool = False) -> bytes:
    """Return the first bytes of `path`. With `decompress`, a gzip file is decompressed, and a corrupt one gives b""."""
    with path.open("rb") as file:
        header = file.read(_HEADER_LENGTH)
    if not (decompress and header.startswith(_GZIP_SIGNATURE)):
        return header
    try:
        with gzip.open(path) as gzip_file:
            return gzip_file.read(_HEADER_LENGTH)
    except gzip.BadGzipFile, EOFError, zlib.error:
        return b""
