"""Runs `everdict`, with a middleware that lets a test hold worker threads for as long as it needs."""

import os
import sys
import time
from pathlib import Path
from uuid import uuid4

from django.http import StreamingHttpResponse

STREAM_BYTES = 2**25  # more than the socket buffers hold


def create_middleware(get_response):
    directory = Path(os.environ["BLOCK_DIRECTORY"])

    def iterate_chunks():
        yield from (bytes(2**16) for _ in range(STREAM_BYTES // 2**16))
        (directory / f"streamed-{uuid4()}").touch()

    def handle_request(request):
        if "Test-Stream" in request.headers:
            return StreamingHttpResponse(iterate_chunks())
        if "Test-Block" in request.headers:
            marker = directory / f"blocked-{uuid4()}"
            marker.touch()
            while marker.exists():
                time.sleep(0.01)
        return get_response(request)

    return handle_request


if __name__ == "__main__":
    from everdict import settings
    from everdict.cli import main

    sys.modules["blocking_server"] = sys.modules[__name__]
    settings.MIDDLEWARE.append("blocking_server.create_middleware")
    main()
