import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.conftest import require_dependency
from tests.support.servers import Site

DEFAULT_CONTEXT_OPTIONS = {"viewport": {"width": 1440, "height": 900}}


@pytest.fixture(scope="package")
def chromium():
    executable_path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    require_dependency(executable_path, "Chromium is not on PATH")
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        # Playwright runs an event loop in this thread, so Django would otherwise reject synchronous queries.
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")
        yield playwright.chromium.launch(executable_path=executable_path, args=["--disable-quic"])


@pytest.fixture
def create_page(chromium):
    """Create pages with separate cookies. The test fails on any console error, and on any request to another host."""
    errors = []
    contexts = []

    def create_monitored_page(base_url, **context_options):
        context = chromium.new_context(base_url=base_url, **DEFAULT_CONTEXT_OPTIONS | context_options)
        contexts.append(context)
        page = context.new_page()
        page.set_default_timeout(20_000)

        def record_console_error(message):
            if message.type == "error":
                errors.append(f"{page.url}: {message.text}")

        def record_external_request(request):
            if not request.url.startswith((base_url, "data:")):
                errors.append(f"{page.url}: external request to {request.url}")

        page.on("console", record_console_error)
        page.on("pageerror", lambda error: errors.append(f"{page.url}: {error}"))
        page.on("request", record_external_request)
        return page

    yield create_monitored_page
    for context in contexts:
        context.close()
    assert errors == []


@pytest.fixture(scope="package")
def demo_server(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("demo") / "home").run_server(command="demo") as server:
        yield server


@pytest.fixture(scope="package")
def demo_storage_state(chromium, demo_server):
    """The cookies of a signed-in session, which tests share because the sign-in link works once."""
    with chromium.new_context() as context:
        context.request.get(demo_server.join_url)
        return context.storage_state()


@pytest.fixture
def demo_page(demo_server, demo_storage_state, create_page):
    """A page that is signed in to the demo workspace."""
    page = create_page(demo_server.url, storage_state=demo_storage_state)
    page.goto("/")
    return page
