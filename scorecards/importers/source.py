"""Access to untrusted input: files, directories and zip archives."""

import gzip
import io
import shutil
import zipfile
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import IO, Any

from everdict.core.errors import InvalidInputError, prefix_errors
from everdict.core.limits import LIMITS
from everdict.core.serialization import InvalidJSONError, decode_json, parse_json
from everdict.core.utils import compute_digest

_HEAD_BYTES = 64 * 1024
_EXPORT_MARKER_BYTES = 40
_GZIP_SIGNATURE = b"\x1f\x8b"
_ZIP_SIGNATURE = b"PK"
_ZIP_ENCRYPTED_FLAG = 0x1
# Byte-order marks, the zero bytes of UTF-16 and UTF-32, and whitespace.
_JSON_PADDING = b"\xef\xbb\xbf\xff\xfe\0 \t\r\n"


class Source:
    """A file or directory that may contain results. Content is read on first use, and shared by all importers."""

    def __init__(self, path: Path, *, is_local: bool = False) -> None:
        """`is_local` means that the file came from the user's own disk, and not from an upload or an archive."""
        self.path = path
        self.is_local = is_local
        self.is_dir = path.is_dir()

    def open(self) -> IO[bytes]:
        """Open the file for reading, and decompress it if it is gzip."""
        return io.BufferedReader(gzip.GzipFile(self.path)) if self._is_gzip else self.path.open("rb")

    @cached_property
    def _is_gzip(self) -> bool:
        if read_prefix(self.path, len(_GZIP_SIGNATURE)) != _GZIP_SIGNATURE:
            return False
        # Check the size before keeping any content, because a small file can decompress to an unbounded size.
        with gzip.GzipFile(self.path) as file:
            if self.is_local and _has_export_marker(file.read(_EXPORT_MARKER_BYTES)):
                return True  # an export is only read as a stream, with a limit per line
            while file.read(2**20):
                LIMITS.enforce_limit("archive_bytes", file.tell(), "the file's uncompressed size")
        return True

    @cached_property
    def head(self) -> bytes:
        """The first bytes of the file, for format detection. Empty for a directory."""
        if self.is_dir:
            return b""
        with self.open() as file:
            return file.read(_HEAD_BYTES)

    @cached_property
    def data(self) -> bytes:
        with self.open() as file:
            return _read_whole_file(file)

    @cached_property
    def digest(self) -> str:
        return compute_digest(self.data)

    @property
    def is_export(self) -> bool:
        return _has_export_marker(self.head)

    @property
    def is_zip(self) -> bool:
        return self.head.startswith(_ZIP_SIGNATURE)

    @cached_property
    def is_json(self) -> bool:
        """Whether the file starts like a JSON object or array. A CSV title such as `[draft] Scores` does not."""
        start = self.head.translate(None, _JSON_PADDING)
        return start.startswith((b"{", b"[{", b"[[", b'["', b"[]")) or start == b"["

    @cached_property
    def first_record(self) -> Any:
        """The first record if the file is JSON Lines with at least two records, otherwise None."""
        if not self.is_json:
            return None
        with self.open() as file:
            lines = (line for line in _iterate_lines(file) if line.strip())
            first_line, second_line = next(lines), next(lines, None)
        try:
            return parse_json(first_line) if second_line else None
        except InvalidInputError:
            return None

    @cached_property
    def json(self) -> Any:
        """The parsed content if the file is one JSON document, otherwise None. Raises InvalidJSONError."""
        return parse_json(self.data) if self.is_json and self.first_record is None else None

    def has_keys(self, *keys: str) -> bool:
        return isinstance(self.json, dict) and all(key in self.json for key in keys)

    def read_json_lines(self) -> Iterator[tuple[int, Any]]:
        """Yield the line number and the parsed value of each non-blank line."""
        with self.open() as file:
            for line_number, line in enumerate(_iterate_lines(file), 1):
                if line.strip():
                    try:
                        yield line_number, parse_json(line)
                    except InvalidJSONError as error:
                        raise InvalidInputError(f"line {line_number}: {error.reason}") from None


def _read_whole_file(file: IO[bytes]) -> bytes:
    size = file.seek(0, io.SEEK_END)
    LIMITS.enforce_limit("file_bytes", size, "the size of a file that is read whole")
    file.seek(0)
    return file.read()


def _iterate_lines(file: IO[bytes]) -> Iterator[bytes]:
    for line in iter(lambda: file.readline(LIMITS.file_bytes + 1), b""):
        LIMITS.enforce_limit("file_bytes", len(line), "the size of a line")
        yield line


def _has_export_marker(head: bytes) -> bool:
    return b'"everdictExport"' in head[:_EXPORT_MARKER_BYTES]


def read_prefix(path: Path, byte_count: int = 4096) -> bytes:
    with path.open("rb") as file:
        return file.read(byte_count)


def read_json_file[T](path: Path, schema: type[T], *, relative_to: Path | None = None) -> T:
    """Decode a JSON file as `schema`. An error starts with the file's name, or its path from `relative_to`."""
    with prefix_errors(path.relative_to(relative_to) if relative_to else path.name), path.open("rb") as file:
        return decode_json(_read_whole_file(file), schema)


def parse_case_ids(data: bytes) -> list[str]:
    """Parse a roster: one case id per line, or a JSON array."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidInputError("the list of cases is not UTF-8 text") from None
    if text.lstrip().startswith("["):
        return [str(case_id) for case_id in decode_json(text, list[str | int])]
    return [line.strip() for line in text.splitlines() if line.strip()]


def resolve_upload_path(directory: Path, name: str) -> Path:
    """Return the path of the untrusted `name` inside `directory`, and create its parent directories."""
    relative = PurePosixPath(name.replace("\\", "/"))
    target = directory.joinpath(relative)
    if "\0" in name or ".." in relative.parts or not relative.parts or not target.is_relative_to(directory):
        raise InvalidInputError(f"the file name {name!r} points outside its directory")
    target.parent.mkdir(parents=True, exist_ok=True)
    return target


def validate_archive_size(archive: zipfile.ZipFile) -> None:
    # The declared sizes are safe to use: `zipfile` never reads more of a member than its declared size.
    members = archive.infolist()
    total_bytes = sum(member.file_size for member in members)
    LIMITS.enforce_limit("archive_files", len(members), "the archive's number of files")
    LIMITS.enforce_limit("archive_bytes", total_bytes, "the archive's uncompressed size")


def validate_unencrypted(member: zipfile.ZipInfo) -> None:
    if member.flag_bits & _ZIP_ENCRYPTED_FLAG:
        raise InvalidInputError("the archive is encrypted")


def extract_archive(path: Path, output_directory: Path) -> None:
    """Extract every member as a regular file, so that a symbolic link cannot point outside `output_directory`."""
    with zipfile.ZipFile(path) as archive:
        validate_archive_size(archive)
        for member in archive.infolist():
            validate_unencrypted(member)
            if member.is_dir():
                continue
            with (
                archive.open(member) as content,
                resolve_upload_path(output_directory, member.filename).open("wb") as file,
            ):
                shutil.copyfileobj(content, file)
