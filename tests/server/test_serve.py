import json
import socket
import stat
import subprocess
import sys
import zipfile

import httpx2
import psutil
import pytest

from tests.conftest import PROJECT_ROOT
from tests.support.factories import build_attempt, build_llm_call, build_run_payload
from tests.support.servers import Site


@pytest.fixture
def wheel_site(tmp_path):
    """A site that runs from an unpacked wheel, which shadows the checkout."""
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=PROJECT_ROOT, check=True
    )
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "installed")
    return Site(tmp_path / "home", PYTHONPATH=str(tmp_path / "installed"))


def get_file_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_default_configuration_is_secure(tmp_path):
    site = Site(tmp_path / "home")
    with site.run_server() as server:
        assert httpx2.get(server.join_url).status_code == 200
        connections = psutil.Process(server.process.pid).net_connections()
        assert {connection.laddr.ip for connection in connections if connection.status == "LISTEN"} == {"127.0.0.1"}

        not_found_response = httpx2.get(f"{server.url}/no/such/page")
        assert "URLconf" not in not_found_response.text  # Django's debug page
        assert "default-src 'self'" in not_found_response.headers["Content-Security-Policy"]

        httpx2.post(f"{server.url}/accounts/login/")
        used_port = server.url.rpartition(":")[2]
        assert "--port" in site.run_command("serve", "--port", used_port, exit_code=1)

    site.run_command("shell", "-c", "from django.core import signing; signing.dumps(1)")  # generates the secret key
    assert get_file_mode(site.home) == 0o700
    assert get_file_mode(site.home / "secret_key") == 0o600
    assert get_file_mode(site.home / "everdict.sqlite3") == 0o600


def test_chunked_request_body_is_ingested(http):
    body = json.dumps(build_run_payload(traces=[build_attempt("a", trace=[build_llm_call("observed-1")])])).encode()
    assert http.post("scorecards/ingest", content=iter([body[:9], body[9:]])).status_code == 201
    assert http.get("scorecards/leaderboard", params={"dataset": "pinch"}).json()["rows"][0]["model"] == "observed-1"


def test_concurrent_commands_on_new_database_all_succeed(site):
    processes = [site.start_command("key", "create", stdout=subprocess.PIPE) for _ in range(3)]
    key_prefixes = {process.communicate()[0][:12] for process in processes}
    assert len(key_prefixes) == 3
    assert site.run_command("key", "list").count("evd_") == 3


def test_unreachable_database_is_reported_in_one_line(tmp_path):
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))  # bound but not listening, so connections are refused
        site = Site(tmp_path / "home", f"postgres://u@127.0.0.1:{reserved_socket.getsockname()[1]}/d")
        output = site.run_command("leaderboard", "x", exit_code=1)
    assert output.count("\n") == 1
    assert "database" in output


def test_deploy_check_passes_with_https_public_url(tmp_path):
    site = Site(tmp_path / "home", EVERDICT_PUBLIC_URL="https://evals.example.com")
    assert "no issues" in site.run_command("check", "--deploy", "--fail-level", "WARNING")


def test_hsts_covers_only_own_host(tmp_path):
    site = Site(tmp_path / "home", EVERDICT_PUBLIC_URL="https://evals.example.com")
    script = (
        "from django.test import Client; "
        "print(Client().get('/api/docs', secure=True, HTTP_HOST='localhost')['Strict-Transport-Security'])"
    )
    assert site.run_command("shell", "-v0", "-c", script) == "max-age=31536000\n"


def test_wheel_can_import_runs_and_serve_demo(wheel_site, tmp_path):
    script = "from django.conf import settings; print(*settings.STATICFILES_DIRS)"
    assert wheel_site.run_command("shell", "-v0", "-c", script).strip() == str(tmp_path / "installed/everdict/static")

    (tmp_path / "run.json").write_text(json.dumps(build_run_payload()))
    assert wheel_site.run_command("ingest", tmp_path / "run.json").endswith("1 imported\n")

    with wheel_site.run_server(command="demo") as server, httpx2.Client(follow_redirects=True) as browser:
        assert "made-up-repairs" in browser.get(server.join_url).text
        assert httpx2.get(server.join_url).status_code == 404  # the link works once
        assert browser.get(f"{server.url}/static/js/pages/page.js").status_code == 200
    assert wheel_site.run_command("workspace", "list") == "default\n"  # the demo has its own database
