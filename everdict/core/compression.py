"""Zstandard compression of stored traces and blobs."""

import threading
from compression.zstd import ZstdCompressor


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.compressor = ZstdCompressor(level=1)


_thread_state = _ThreadState()


def compress_bytes(data: bytes) -> bytes:
    # Reuse one compressor per thread: creating one costs more than compressing a short trace.
    return _thread_state.compressor.compress(data, ZstdCompressor.FLUSH_FRAME)
