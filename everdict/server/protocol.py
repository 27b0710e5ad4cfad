"""Reports a request that the HTTP parser rejects in the API's error format."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from everdict.core.errors import InvalidInputError
from everdict.core.serialization import encode_json

MAX_URL_BYTES = 65_535  # the limit of httptools


class HttpProtocol(HttpToolsProtocol):
    def send_400_response(self, msg: str) -> None:
        if len(getattr(self, "url", b"")) > MAX_URL_BYTES:
            msg = f"the URL is longer than {MAX_URL_BYTES:,} bytes; send fewer or shorter parameters"
        body = encode_json(InvalidInputError(msg).to_dict())
        headers = b"content-type: application/json\r\ncontent-length: %d\r\nconnection: close" % len(body)
        self.transport.write(b"HTTP/1.1 400 Bad Request\r\n%s\r\n\r\n%s" % (headers, body))
        self.transport.close()
