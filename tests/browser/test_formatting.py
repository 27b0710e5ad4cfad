"""static/js/lib/format.js must produce the same text as everdict/core/formatting.py."""

import math
from urllib.parse import quote

import pytest

from everdict.core import formatting
from tests.conftest import PROJECT_ROOT

# The values at which a format changes its precision, suffix or notation.
THRESHOLDS = [0.0001, 0.001, 1, 10, 100, 120, 1000, 7200, 1e4, 1e6, 1e15, 1e21]
MAGNITUDES = [
    0,
    *THRESHOLDS,
    *(math.nextafter(threshold, 0) for threshold in THRESHOLDS),
    # Exact ties, which Python rounds to even.
    *(0.03125, 0.0625, 0.25, 0.5, 1.5, 2.5, 10.125, 100.25, 135, 1000.5, 10_250, 1_125_000, 1.125e15),
    # Ties in decimal only: the float is slightly above or below.
    *(0.00015, 0.0001235, 0.15, 0.35, 0.1235, 1.0005, 10.005, 100.05, 10_050),
    # Trailing zeros, exponents and digit grouping.
    *(5e-324, 1e-9, 1.5e-7, 1.2e-5, 0.0005, 1 / 3, 12.5, 1234.5678, 4e6, 1_234_567_890.125, 1.5e30, 1e100),
]
VALUES = [None, *(sign * float(magnitude) for magnitude in MAGNITUDES for sign in (1, -1))]
METRICS_AND_SCALES = [("ok", "passRate"), ("quality", "mean"), ("usd", "mean"), ("tokens", "mean"), ("seconds", "mean")]


@pytest.fixture(scope="module")
def format_module(chromium):
    """A handle to format.js, imported into a blank page."""
    source = (PROJECT_ROOT / "static/js/lib/format.js").read_text()
    page = chromium.new_page()
    yield page.evaluate_handle("url => import(url)", f"data:text/javascript;charset=utf-8,{quote(source)}")
    page.close()


def format_in_browser(format_module, function_name, values, *arguments):
    """Return a (value, text) tuple for each of `values`."""
    script = "(module, [name, values, args]) => values.map((value) => module[name](value, ...args))"
    texts = format_module.evaluate(script, [function_name, values, list(arguments)])
    return list(zip(values, texts, strict=True))


@pytest.mark.parametrize(("metric", "scale"), METRICS_AND_SCALES)
@pytest.mark.parametrize(
    ("function_name", "format_in_python", "values"),
    [
        ("formatValue", formatting.format_metric_value, VALUES),
        ("formatDelta", formatting.format_delta, VALUES),
        ("formatInterval", formatting.format_interval, [None, [-0.0625, 1234.5]]),
    ],
    ids=["value", "delta", "interval"],
)
def test_metric_formats_match_python(format_module, function_name, format_in_python, values, metric, scale):
    unit = format_module.evaluate("(module, args) => module.getUnit(...args)", [metric, scale == "passRate"])
    expected = [(value, format_in_python(value, metric, scale)) for value in values]
    assert format_in_browser(format_module, function_name, values, unit) == expected


def test_estimated_costs_match_python(format_module):
    expected = [(value, formatting.format_usd(value, is_estimated=True)) for value in VALUES]
    assert format_in_browser(format_module, "formatValue", VALUES, "usd", True) == expected


def test_quantities_match_python(format_module):
    counts = [0, 1, 2, 999, 1000, 1_234_567]
    expected = [(count, formatting.format_quantity(count, "run")) for count in counts]
    assert format_in_browser(format_module, "formatQuantity", counts, "run") == expected
