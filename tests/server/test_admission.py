"""A tenant's share of the server, checked by counts. With 4 threads, a workspace has 2, and queues 2 more requests."""

import json
import os
import select
import socket
import sys
import time
from contextlib import ExitStack, contextmanager
from http.client import HTTPResponse
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import psutil
import pytest

from tests.server.blocking_server import STREAM_BYTES
from tests.support.factories import build_run_payload
from tests.support.postgres import create_database
from tests.support.servers import Site

MIB = 2**20
UPLOAD_PATH = "/a/scorecards/upload"
INGEST_PATH = "/api/scorecards/ingest"
CSRF_TOKEN = "t" * 32
SETUP_SCRIPT = """
import json
from django.test import Client
from everdict.workspaces.models import User, Workspace
from everdict.workspaces.services.access import get_operator_actor
from everdict.workspaces.services.api_keys import create_api_key
a, b = (Workspace.objects.create(slug=slug) for slug in "ab")
secrets = {name: create_api_key(get_operator_actor(w), "admin") for name, w in (("a", a), ("b", b), ("revoked", a))}
for role in ("admin", "viewer"):
    client = Client()
    client.force_login(a.members.create(user=User.objects.create_user(role), role=role).user)
    secrets[role] = client.cookies["sessionid"].value
secrets["share"] = a.shares.create(dataset=a.datasets.create(name="shared")).secret
print(json.dumps(secrets))
"""


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def read_response(connection):
    response = HTTPResponse(connection)
    response.begin()
    return httpx2.Response(response.status, headers=response.getheaders(), content=response.read())


class BlockingServer:
    def __init__(self, server, directory, secrets):
        self.server, self.directory, self.secrets = server, directory, secrets

    def build_headers(self, caller):
        """`caller` names an API key or the role of a signed-in user, or is None for an anonymous request."""
        if caller in ("admin", "viewer"):
            return {"Cookie": f"sessionid={self.secrets[caller]}; csrftoken={CSRF_TOKEN}", "X-CSRFToken": CSRF_TOKEN}
        return {"Authorization": f"Bearer {self.secrets.get(caller, caller)}"} if caller else {}

    def send_request(self, caller, path, method="GET", **options):
        return httpx2.request(method, self.server.url + path, headers=self.build_headers(caller), timeout=60, **options)

    def open_request(self, caller, path, method="GET", body=b"", **extra_headers):
        """Return a socket on which the headers and `body` were sent."""
        connection = socket.create_connection(("127.0.0.1", urlsplit(self.server.url).port), timeout=60)
        headers = {"Host": "127.0.0.1"} | self.build_headers(caller) | extra_headers
        header_lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
        connection.sendall(f"{method} {path} HTTP/1.1\r\n{header_lines}\r\n".encode() + body)
        return connection

    def list_markers(self, prefix):
        return list(self.directory.glob(f"{prefix}-*"))

    def count_temporary_files(self):
        links = Path(f"/proc/{self.server.process.pid}/fd").iterdir()
        return sum(os.path.realpath(link).startswith(str(self.directory)) for link in links)

    @contextmanager
    def hold_threads(self, caller, count):
        expected_count = len(self.list_markers("blocked")) + count
        with ExitStack() as stack:
            connections = [
                stack.enter_context(self.open_request(caller, "/api/scorecards", Test_Block=1)) for _ in range(count)
            ]
            try:
                wait_until(lambda: len(self.list_markers("blocked")) == expected_count)
                yield
            finally:
                for marker in self.list_markers("blocked"):
                    marker.unlink()
            assert [read_response(connection).status_code for connection in connections] == [200] * count

    def fill_queue(self, stack, caller, path):
        """Send one request more than the queue holds. Return the queued connections, and the other's response."""
        connections = [stack.enter_context(self.open_request(caller, path)) for _ in range(3)]
        (rejected,), _, _ = select.select(connections, [], [], 60)
        connections.remove(rejected)
        return connections, read_response(rejected)


@contextmanager
def run_blocking_server(directory, **environment):
    (block_directory := directory / "tmp").mkdir()
    environment = {
        "BLOCK_DIRECTORY": str(block_directory),
        "TMPDIR": str(block_directory),
        "EVERDICT_THREADS": "4",
        "EVERDICT_QUEUE_SIZE": "2",
        "EVERDICT_QUEUE_TIMEOUT": "120",
        "EVERDICT_TRANSFER_TIMEOUT": "120",
        "EVERDICT_MAX_BODY_BYTES": str(4 * MIB),
        "EVERDICT_MAX_ARCHIVE_BYTES": str(256 * MIB),
    } | environment
    with create_database(os.environ.get("TEST_DATABASE_URL")) as database_url:
        site = Site(directory / "home", database_url, **environment)
        site.program = [sys.executable, "-P", str(Path(__file__).with_name("blocking_server.py"))]
        with site.run_server() as server:
            secrets = json.loads(site.run_command("shell", "-v0", "-c", SETUP_SCRIPT))
            yield BlockingServer(server, block_directory, secrets)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with run_blocking_server(tmp_path_factory.mktemp("admission")) as blocking_server:
        yield blocking_server
    assert "Traceback" not in blocking_server.server.log_path.read_text()


@pytest.fixture(scope="module")
def short_timeout_server(tmp_path_factory):
    timeouts = {"EVERDICT_QUEUE_TIMEOUT": "0.2", "EVERDICT_TRANSFER_TIMEOUT": "1"}
    with run_blocking_server(tmp_path_factory.mktemp("timeouts"), **timeouts) as blocking_server:
        yield blocking_server


requires_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def test_full_workspace_gets_429_on_every_interface_while_others_are_served(server):
    share_path = f"/share/{server.secrets['share']}/leaderboard"
    with ExitStack() as stack:
        with server.hold_threads("a", 2):
            queued, rest_response = server.fill_queue(stack, "a", "/api/scorecards")
            # Visitors wait for the same threads, in a queue of their own.
            queued_visitors, share_response = server.fill_queue(stack, None, share_path)
            json_responses = [
                rest_response,
                server.send_request("a", "/mcp", "POST", json={}),
                server.send_request("admin", "/api/scorecards?workspace=a"),
                read_response(server.open_request("a", INGEST_PATH, "POST", Content_Length=MIB)),
            ]
            page_responses = [share_response, server.send_request("admin", "/a/scorecards/")]
            for response in json_responses + page_responses:
                assert (response.status_code, response.headers["Retry-After"]) == (429, "2")
            assert {response.json()["code"] for response in json_responses} == {"too_many_requests"}
            assert all("Server busy" in response.text for response in page_responses)

            assert server.send_request("b", INGEST_PATH, "POST", json=build_run_payload()).status_code == 201
            for path in ("/healthz", "/accounts/login/", "/static/icon.svg"):
                assert server.send_request(None, path).status_code == 200
        assert [read_response(connection).status_code for connection in queued + queued_visitors] == [200] * 4


def test_health_check_needs_no_worker_thread(server):
    with server.hold_threads("a", 2), server.hold_threads("b", 1), ExitStack() as stack:
        stack.enter_context(server.open_request(None, "/accounts/login/", Test_Block=1))
        wait_until(lambda: len(server.list_markers("blocked")) == 4)
        assert server.send_request(None, "/healthz").status_code == 200


def test_disconnect_frees_queue_slot(server):
    with ExitStack() as stack:
        with server.hold_threads("a", 2):
            for connection in server.fill_queue(stack, "a", "/api/scorecards")[0]:
                connection.shutdown(socket.SHUT_WR)
                assert connection.recv(1) == b""
            queued, _ = server.fill_queue(stack, "a", "/api/scorecards")
        assert [read_response(connection).status_code for connection in queued] == [200, 200]


@pytest.mark.parametrize(
    ("caller", "path", "size", "status", "message"),
    [
        (None, INGEST_PATH, MIB, 401, "valid API key"),
        ("evd_unknown", INGEST_PATH, MIB, 401, "valid API key"),
        ("admin", "/mcp", MIB, 401, "valid API key"),
        (None, "/accounts/login/", MIB, 401, "sign in again"),
        (None, "/static/icon.svg", MIB, 401, "sign in again"),
        ("a", UPLOAD_PATH, MIB, 401, "sign in again"),
        ("a", INGEST_PATH, 4 * MIB + 1, 413, "EVERDICT_MAX_BODY_BYTES"),
        ("a", "/mcp", 4 * MIB + 1, 413, "EVERDICT_MAX_BODY_BYTES"),
        ("admin", "/a/settings/datasets", 4 * MIB + 1, 413, "EVERDICT_MAX_BODY_BYTES"),
        ("admin", UPLOAD_PATH, 256 * MIB + 1, 413, "EVERDICT_MAX_ARCHIVE_BYTES"),
        ("viewer", UPLOAD_PATH, 5 * MIB, 403, "member role"),
        ("admin", "/b/scorecards/upload", 5 * MIB, 403, "member role"),
    ],
)
def test_large_body_is_rejected_unread(server, caller, path, size, status, message):
    with server.open_request(caller, path, "POST", Content_Length=size) as connection:
        response = read_response(connection)
    assert response.status_code == status
    assert message in response.text


def test_url_over_parser_limit_gets_json_error_that_names_limit(server):
    with server.open_request("a", "/api/attempts?tag=" + "x" * 2**16, "GET") as connection:
        response = read_response(connection)
    assert response.status_code == 400
    assert "the URL is longer than 65,535 bytes" in response.json()["message"]


def test_anonymous_chunked_body_is_rejected_before_its_end(server):
    chunk = b"%x\r\n%s\r\n" % (2**19, bytes(2**19))
    with server.open_request(None, INGEST_PATH, "POST", chunk, Transfer_Encoding="chunked") as connection:
        assert read_response(connection).status_code == 401


def test_cached_tenant_grants_no_access_to_revoked_key(server):
    assert server.send_request("revoked", "/api/scorecards").status_code == 200
    revoke_path = f"/a/settings/keys/{server.secrets['revoked'][:12]}/revoke"
    assert server.send_request("admin", revoke_path, "POST").status_code == 302
    assert server.send_request("revoked", "/api/scorecards").status_code == 401
    with server.open_request("revoked", INGEST_PATH, "POST", Content_Length=MIB) as connection:
        assert read_response(connection).status_code == 401


@requires_proc
def test_unfinished_bodies_hold_no_thread_and_disconnect_frees_their_files(server):
    body = json.dumps(build_run_payload()).encode().ljust(3 * MIB)
    with ExitStack() as stack:
        for _ in range(2):
            stack.enter_context(server.open_request("a", INGEST_PATH, "POST", body[:-1], Content_Length=len(body)))
        wait_until(lambda: server.count_temporary_files() == 2)
        assert server.send_request("a", "/api/scorecards").status_code == 200
        assert server.send_request("a", INGEST_PATH, "POST", content=body).status_code == 429
        assert server.send_request("b", INGEST_PATH, "POST", content=body).is_success
    wait_until(lambda: server.count_temporary_files() == 0)
    assert server.send_request("a", INGEST_PATH, "POST", content=body).status_code == 201


def test_slow_readers_of_streamed_responses_hold_no_thread(server):
    with ExitStack() as stack:
        connections = [
            stack.enter_context(server.open_request("a", "/api/scorecards", Test_Stream=1)) for _ in range(3)
        ]
        wait_until(lambda: len(server.list_markers("streamed")) == 3)
        assert server.send_request("a", "/api/scorecards").status_code == 200
        assert len(read_response(connections[0]).content) == STREAM_BYTES


def test_mcp_event_stream_is_not_offered(server):
    assert server.send_request("a", "/mcp").status_code == 405


@requires_proc
def test_upload_over_body_limit_uses_few_file_descriptors(server):
    process = psutil.Process(server.server.process.pid)
    original_limit = process.rlimit(psutil.RLIMIT_NOFILE)
    process.rlimit(psutil.RLIMIT_NOFILE, (100, original_limit[1]))
    files = [("files", (f"{index}.bin", bytes(2**15))) for index in range(200)]
    files.insert(100, ("files", ("run.json", json.dumps(build_run_payload("0", "uploaded")))))
    response = server.send_request("admin", UPLOAD_PATH, "POST", files=files)
    process.rlimit(psutil.RLIMIT_NOFILE, original_limit)
    assert response.text.count('data-outcome="imported"') == 1
    assert 'data-outcome="refused"' not in response.text
    wait_until(lambda: server.count_temporary_files() == 0)


@pytest.mark.long
def test_upload_is_not_held_in_memory(server, tmp_path):
    with (tmp_path / "large.bin").open("wb") as file:
        file.truncate(250 * MIB)
    run_file = ("files", ("run.json", json.dumps(build_run_payload("0", "large"))))
    server.send_request("admin", UPLOAD_PATH, "POST", files=[run_file, ("files", ("small.bin", b"\0"))])
    process = psutil.Process(server.server.process.pid)
    status_path = Path(f"/proc/{process.pid}/status")
    initial_bytes = process.memory_info().rss
    with (tmp_path / "large.bin").open("rb") as file:
        response = server.send_request("admin", UPLOAD_PATH, "POST", files=[("files", ("large.bin", file)), run_file])
    assert 'data-outcome="unchanged"' in response.text
    peak_bytes = 1024 * int(status_path.read_text().partition("VmHWM:")[2].split()[0])
    assert peak_bytes - initial_bytes < 100 * MIB


@pytest.mark.long
@pytest.mark.parametrize("caller", ["a", None])
def test_stalled_body_times_out(short_timeout_server, caller):
    with short_timeout_server.open_request(caller, INGEST_PATH, "POST", b"{", Content_Length=100) as connection:
        response = read_response(connection)
        assert (response.status_code, response.json()["code"]) == (408, "request_timeout")
        assert connection.recv(1) == b""


@pytest.mark.long
def test_body_below_minimum_rate_times_out(short_timeout_server):
    with short_timeout_server.open_request("a", INGEST_PATH, "POST", Content_Length=1000) as connection:
        while not select.select([connection], [], [], 0.3)[0]:
            connection.sendall(b" ")
        assert read_response(connection).status_code == 408


@pytest.mark.long
def test_queued_request_times_out(short_timeout_server):
    with short_timeout_server.hold_threads("a", 2):
        assert short_timeout_server.send_request("a", "/api/scorecards").status_code == 429
    assert short_timeout_server.send_request("a", "/api/scorecards").status_code == 200


@pytest.mark.long
@requires_proc
def test_stalled_reader_times_out_and_frees_its_file(short_timeout_server):
    with short_timeout_server.open_request("a", "/api/scorecards", Test_Stream=1):
        wait_until(lambda: short_timeout_server.list_markers("streamed"))
        wait_until(lambda: short_timeout_server.count_temporary_files() == 0)
