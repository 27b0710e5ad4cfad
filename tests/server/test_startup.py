"""The `everdict` program defers imports, which the tests that run in pytest's process do not."""

import json

from tests.conftest import PROJECT_ROOT
from tests.support.factories import build_run_payload
from tests.support.servers import Site

SLOW_MODULES = {"numpy", "scipy", "psycopg", "mcp", "genai_prices", "httpx2", "django.test"}
REQUEST_RUN_LIST = """
import sys
from django.core.wsgi import get_wsgi_application
from wsgiref.util import setup_testing_defaults
import everdict.asgi
environ = {{"PATH_INFO": "/api/scorecards", "HTTP_AUTHORIZATION": "Bearer {key}"}}
setup_testing_defaults(environ)
get_wsgi_application()(environ, lambda status, headers: print(status))
print(*sys.modules)
"""
RESOLVE_ALL_IMPORTS = """
import importlib, pkgutil
for package in map(importlib.import_module, ["everdict", "scorecards", "leaderboard"]):
    for module_info in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
        module = importlib.import_module(module_info.name)
        for name in list(vars(module)):
            getattr(module, name)
        print(module_info.name)
"""


def test_first_request_imports_no_slow_module(tmp_path):
    site = Site(tmp_path / "home")
    (tmp_path / "run.json").write_text(json.dumps(build_run_payload()))
    site.run_command("ingest", "run.json")
    script = REQUEST_RUN_LIST.format(key=site.create_key())
    status, module_names = site.run_command("shell", "-v0", "--no-imports", "-c", script).splitlines()
    assert status == "200 OK"
    assert SLOW_MODULES.isdisjoint(module_names.split())


def test_every_deferred_import_resolves(tmp_path):
    module_names = Site(tmp_path / "home").run_command("shell", "-v0", "-c", RESOLVE_ALL_IMPORTS).split()
    assert {"everdict.mcp.server", "leaderboard.services.gate"} <= set(module_names)


def test_served_schema_matches_snapshot(http):
    assert http.get("schema").json() == json.loads((PROJECT_ROOT / "docs/openapi.json").read_text())
