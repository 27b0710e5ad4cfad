"""An OTLP/HTTP endpoint on the loopback interface. Each attempt has its own URL, which identifies its spans."""

import gzip
import io
import secrets
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any

lazy from google.protobuf.json_format import MessageToDict
lazy from google.protobuf.message import DecodeError
lazy from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from everdict.core.errors import InvalidInputError, Problem
from everdict.core.serialization import parse_json
from scorecards.importers.otlp.spans import SpanCollector

MAX_TRACE_BYTES = 16 * 2**20  # for each attempt
_SIZE_ERROR = f"the trace exceeds {MAX_TRACE_BYTES:,} bytes"


@dataclass
class SpanInbox:
    url: str
    collector: SpanCollector = field(default_factory=SpanCollector)
    byte_count: int = 0
    error: str | None = None  # why a request was rejected, which leaves the trace incomplete


class OtlpReceiver(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _ExportHandler)
        self.inboxes: dict[str, SpanInbox] = {}
        self.lock = threading.Lock()

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # without HTTPServer's reverse DNS lookup

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A harness that is killed during an export resets its connection."""

    @contextmanager
    def open_inbox(self) -> Iterator[SpanInbox]:
        token = secrets.token_hex(16)
        inbox = self.inboxes[token] = SpanInbox(f"http://127.0.0.1:{self.server_address[1]}/{token}")
        try:
            yield inbox
        finally:
            with self.lock:
                del self.inboxes[token]


@contextmanager
def run_otlp_receiver() -> Iterator[OtlpReceiver]:
    with OtlpReceiver() as receiver:
        threading.Thread(target=receiver.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield receiver
        finally:
            receiver.shutdown()


class _ExportHandler(BaseHTTPRequestHandler):
    server: OtlpReceiver
    timeout = 30

    def do_POST(self) -> None:
        token, _, signal_path = self.path.removeprefix("/").partition("/")
        inbox = self.server.inboxes.get(token)
        if inbox is None:
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        has_spans, is_json = signal_path in ("", "v1/traces"), self.headers.get_content_type() == "application/json"
        try:
            body = self._read_body()
            if has_spans:  # logs and metrics are accepted and discarded, so that exporters do not retry them
                self._add_spans(token, inbox, body, is_json=is_json)
        except (Problem, ValueError, OSError, EOFError, zlib.error, DecodeError) as error:
            if has_spans:
                inbox.error = str(error)
            self.send_error(HTTPStatus.BAD_REQUEST)
            return
        response = b"{}" if is_json else b""
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "application/json" if is_json else "application/x-protobuf")
        self.send_header("Content-Length", str(len(response)))
        self.end_headers()
        self.wfile.write(response)

    def _add_spans(self, token: str, inbox: SpanInbox, body: bytes, *, is_json: bool) -> None:
        document = parse_json(body) if is_json else MessageToDict(ExportTraceServiceRequest.FromString(body))
        with self.server.lock:
            if token in self.server.inboxes:
                inbox.byte_count += len(body)
                _validate_size(inbox.byte_count)
                inbox.collector.add_document(document)

    def _read_body(self) -> bytes:
        body = bytearray()
        if self.headers.get("Transfer-Encoding", "").lower() == "chunked":  # as the JavaScript exporter sends it
            while chunk_size := int(self.rfile.readline(100).partition(b";")[0], 16):
                _validate_size(chunk_size)
                _validate_size(len(body) + chunk_size)
                body += self.rfile.read(chunk_size)
                self.rfile.readline(2)
            self.rfile.readline(2)
        else:
            body += self.rfile.read(_validate_size(int(self.headers.get("Content-Length", 0))))
        if self.headers.get("Content-Encoding") != "gzip":
            return bytes(body)
        content = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_TRACE_BYTES + 1)
        _validate_size(len(content))
        return content

    def log_message(self, format: str, *args: Any) -> None:
        pass


def _validate_size(byte_count: int) -> int:
    if not 0 <= byte_count <= MAX_TRACE_BYTES:
        raise InvalidInputError(_SIZE_ERROR)
    return byte_count
