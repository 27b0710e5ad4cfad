"""Stores all the files of a multipart request in one temporary file.

Django's handlers keep them in memory, or hold a file descriptor for each, and an uploaded directory has thousands.
"""

import io
from functools import cached_property
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from django.conf import settings
from django.core.files.uploadedfile import UploadedFile
from django.core.files.uploadhandler import FileUploadHandler


class SharedFileUploadHandler(FileUploadHandler):
    @cached_property
    def _spool(self) -> IO[bytes]:
        return SpooledTemporaryFile(settings.FILE_UPLOAD_MAX_MEMORY_SIZE)

    def receive_data_chunk(self, raw_data: bytes, start: int) -> None:
        self._spool.write(raw_data)

    def file_complete(self, file_size: int) -> UploadedFile[bytes]:
        end = self._spool.tell()
        file_range: Any = _FileRange(self._spool, end - file_size, end)
        return UploadedFile(file_range, self.file_name, self.content_type, file_size, self.charset)


class _FileRange(io.RawIOBase):
    """Reads `file` once, from offset `start` to `end`."""

    def __init__(self, file: IO[bytes], start: int, end: int) -> None:
        self._file, self._offset, self._end = file, start, end

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._offset)
        data = self._file.read(min(len(buffer), self._end - self._offset))
        buffer[: len(data)] = data
        self._offset += len(data)
        return len(data)

    def close(self) -> None:
        """Django closes all of a request's files together, after the response."""
        self._file.close()
        super().close()

    def __del__(self) -> None:
        """Do not close `file`: Django discards an upload that has no name, while the others are in use."""
