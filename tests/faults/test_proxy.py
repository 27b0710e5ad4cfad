"""The nginx configuration from docs/deployment.md, in front of two instances."""

import json
import re
import shutil
import ssl
import subprocess
import time
from contextlib import ExitStack

import httpx2
import pytest

from tests.conftest import PROJECT_ROOT, require_dependency
from tests.server.mcp_client import run_mcp_session
from tests.support.factories import build_attempt, build_run_payload
from tests.support.postgres import find_free_port
from tests.support.servers import Site, kill_process_group

pytestmark = pytest.mark.long

PASSWORD = "correct horse battery"
TRACE_TEXT = "private words"


def create_certificate(directory):
    arguments = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        ["openssl", *arguments.split(), "-out", "cert.pem", "-keyout", "key.pem"],
        cwd=directory,
        check=True,
        capture_output=True,
    )


def build_nginx_config(directory, port, upstream_ports):
    server_config = re.search(r"```nginx\n(.*?)```", (PROJECT_ROOT / "docs/deployment.md").read_text(), re.DOTALL)[1]
    replacements = {
        "listen 443": f"listen 127.0.0.1:{port}",
        "/etc/everdict": str(directory),
        ":8001": f":{upstream_ports[0]}",
        ":8002": f":{upstream_ports[1]}",
    }
    for documented_text, test_text in replacements.items():
        assert documented_text in server_config
        server_config = server_config.replace(documented_text, test_text)
    temp_paths = "".join(
        f"{module}_temp_path {directory};" for module in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    http_config = f"access_log off; {temp_paths} {server_config}"
    return f"daemon off; master_process off; pid nginx.pid; events {{}} http {{ {http_config} }}"


def start_nginx(directory, port, upstream_ports):
    nginx_path = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")
    require_dependency(nginx_path, "nginx is not installed")
    create_certificate(directory)
    (directory / "nginx.conf").write_text(build_nginx_config(directory, port, upstream_ports))
    return subprocess.Popen([nginx_path, "-p", directory, "-c", "nginx.conf", "-e", "stderr"], start_new_session=True)


def submit_form(browser, path, files=None, **fields):
    browser.get(path)
    return browser.post(path, data=fields | {"csrfmiddlewaretoken": browser.cookies["csrftoken"]}, files=files)


def test_login_upload_and_mcp_work_behind_tls_proxy_without_logging_secrets(cluster, tmp_path):
    port, upstream_ports = find_free_port(), [find_free_port(), find_free_port()]
    url = f"https://127.0.0.1:{port}"
    sites = [
        Site(tmp_path / name, cluster.url, EVERDICT_PUBLIC_URL=url, EVERDICT_SECRET_KEY="0123456789" * 6)
        for name in "ab"
    ]
    key = sites[0].create_key()
    assert "no issues" in sites[0].run_command("check", "--deploy", "--fail-level", "WARNING")

    with ExitStack() as stack:
        stack.callback(kill_process_group, start_nginx(tmp_path, port, upstream_ports))
        servers = [
            stack.enter_context(site.run_server(port=upstream_port))
            for site, upstream_port in zip(sites, upstream_ports, strict=True)
        ]
        ssl_context = ssl.create_default_context(cafile=tmp_path / "cert.pem")
        browser = stack.enter_context(
            httpx2.Client(base_url=url, verify=ssl_context, follow_redirects=True, headers={"Origin": url}, timeout=60)
        )
        time.sleep(0.2)

        submit_form(browser, servers[0].join_url, username="owner", password1=PASSWORD, password2=PASSWORD)
        browser.cookies.clear()
        login_response = submit_form(browser, "/accounts/login/", login="owner", password=PASSWORD)
        assert login_response.url.path == "/default/scorecards/overview"
        assert all(cookie.secure for cookie in browser.cookies.jar)

        trace = [{"kind": "message", "text": f"{TRACE_TEXT} " * 200_000}]
        files = {"files": ("run.json", json.dumps(build_run_payload(traces=[build_attempt("a", trace=trace)])))}
        assert 'data-outcome="imported"' in submit_form(browser, "/default/scorecards/upload", files).text

        result = run_mcp_session(url, key, lambda client: client.call_tool("list_scorecards", {}), verify=ssl_context)
        assert len(result.structured_content["results"]) == 1

    log_text = "".join(server.log_path.read_text() for server in servers)
    for secret in (key, PASSWORD, TRACE_TEXT):
        assert secret not in log_text
