import re
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.browser.helpers import open_url, wait_until_rendered

CHART_NAMES = ["ratings", "points", "tokens", "usd", "seconds"]


@pytest.fixture
def metrics_page(demo_page):
    open_url(demo_page, "/demo/scorecards/metrics?unit=scorecard")
    return demo_page


def get_canvas(page, chart_name):
    return page.locator(f"[data-chart={chart_name}] canvas")


def evaluate_chart(canvas, expression):
    """Evaluate a JavaScript expression in which `chart` is the canvas's Chart.js instance."""
    return canvas.evaluate(f"canvas => {{ const chart = Chart.getChart(canvas); return {expression} }}")


def capture_image(page, chart_name):
    return get_canvas(page, chart_name).evaluate("canvas => canvas.toDataURL()")


def fetch_metrics(page):
    return page.request.get("/api/scorecards/metrics?dataset=made-up-repairs&unit=scorecard&dots=usd").json()


def is_chart_data_url(url):
    return "/api/scorecards/" in url


def respond_with_html(route):
    route.fulfill(content_type="text/html", body="<p>A proxy's sign-in page")


def assert_column_order(page, chart_name, metrics, expected_keys):
    labels_by_key = {series["key"]: series["label"] for series in metrics["series"]}
    labels = evaluate_chart(get_canvas(page, chart_name), "chart.data.labels")
    assert labels == [labels_by_key[key] for key in expected_keys]


def assert_charts_sorted_by_best(page, metrics):
    for chart_name in CHART_NAMES:
        expect(page.locator(f"[data-chart={chart_name}]").get_by_label("Best")).to_be_checked()
        assert_column_order(page, chart_name, metrics, metrics["orders"]["best"][chart_name])


def test_order_control_sorts_every_chart_and_persists_in_url(metrics_page):
    metrics = fetch_metrics(metrics_page)
    assert_column_order(metrics_page, "usd", metrics, metrics["orders"]["alphabetical"])

    metrics_page.locator("[data-chart=tokens]").get_by_label("Best").check()
    assert_charts_sorted_by_best(metrics_page, metrics)

    metrics_page.reload()
    wait_until_rendered(metrics_page)
    assert_charts_sorted_by_best(metrics_page, metrics)

    metrics_page.get_by_label("Newest runs").select_option("3")
    expect(metrics_page).to_have_url(re.compile(r"(?=.*order=best)(?=.*last=3)"))


def test_display_control_changes_only_its_chart_and_keeps_axis(metrics_page):
    canvas = get_canvas(metrics_page, "usd")
    axis_expression = "[chart.scales.y.ticks.map(tick => tick.value), chart.chartArea]"
    initial_axis = evaluate_chart(canvas, axis_expression)
    initial_images = {name: capture_image(metrics_page, name) for name in CHART_NAMES}

    metrics_page.locator("[data-chart=usd]").get_by_label("Scatter").check()

    expect(metrics_page.locator("[data-chart=usd]")).to_have_attribute("data-drawn", "scatter")
    assert [name for name in CHART_NAMES if capture_image(metrics_page, name) != initial_images[name]] == ["usd"]
    assert evaluate_chart(canvas, axis_expression) == initial_axis
    assert "usdDisplay=scatter" in metrics_page.url


@pytest.mark.parametrize("input_method", ["hover", "keyboard"])
def test_active_bar_shows_box_plot_and_statistics(metrics_page, input_method):
    section = metrics_page.locator("[data-chart=usd]")
    canvas = get_canvas(metrics_page, "usd")
    initial_image = capture_image(metrics_page, "usd")
    stats = fetch_metrics(metrics_page)["series"][0]["usd"]
    expected_values = [f"${stats[name]:.4f}" for name in ("mean", "min", "q1", "median", "q3", "max")]
    expected_values.append(str(stats["n"]))

    if input_method == "hover":
        canvas.hover(position={"x": evaluate_chart(canvas, "chart.scales.x.getPixelForValue(0)"), "y": 100})
    else:
        section.get_by_label("Alphabetical").focus()
        while not canvas.evaluate("canvas => canvas === document.activeElement"):
            metrics_page.keyboard.press("Tab")

    expect(metrics_page.locator(".tooltip dd")).to_have_text(expected_values)
    assert capture_image(metrics_page, "usd") != initial_image
    section.locator("summary").click()
    expect(section.locator("tbody tr").first.locator("td.num")).to_have_text(expected_values)


def test_clicking_data_point_opens_its_run(metrics_page):
    column_index, point = next(
        (index, series["dots"]["usd"][0])
        for index, series in enumerate(fetch_metrics(metrics_page)["series"])
        if len(series["dots"]["usd"]) == 1
    )
    open_url(metrics_page, metrics_page.url + "&usdDisplay=scatter")
    canvas = get_canvas(metrics_page, "usd")
    position = {
        "x": evaluate_chart(canvas, f"chart.scales.x.getPixelForValue({column_index})"),
        "y": evaluate_chart(canvas, f"chart.scales.y.getPixelForValue({point['value']})"),
    }
    canvas.hover(position=position)
    expect(metrics_page.locator(".tooltip")).to_contain_text(point["scorecardId"])
    canvas.click(position=position)
    expect(metrics_page).to_have_url(re.compile(f"/demo/scorecards/{point['scorecardId']}$"))


def test_ratings_are_drawn_as_shares(metrics_page):
    shares_by_tier = evaluate_chart(get_canvas(metrics_page, "ratings"), "chart.data.datasets.map(({data}) => data)")
    totals = [sum(shares) for shares in zip(*shares_by_tier, strict=True) if None not in shares]
    assert {round(total, 9) for total in totals} == {1}


def test_click_in_dense_scatter_opens_attempt_in_tooltip(demo_page):
    open_url(demo_page, "/demo/scorecards/metrics?unit=attempt&usdDisplay=scatter")
    demo_page.route("**/attempt?*", lambda route: route.fulfill(status=204))  # the browser stays on the page
    canvas = get_canvas(demo_page, "usd")
    canvas.scroll_into_view_if_needed()
    box = canvas.bounding_box()
    x = box["x"] + evaluate_chart(canvas, "chart.scales.x.getPixelForValue(0)")
    y = box["y"] + evaluate_chart(canvas, "chart.getDatasetMeta(0).data[0].y")
    for step in range(-20, 20):
        demo_page.mouse.move(x + 0.9 * step, y + 0.45)
        _, case_id, *_, run_id = demo_page.locator(".tooltip dd").all_inner_texts()
        with demo_page.expect_request("**/attempt?*") as request:
            demo_page.mouse.down()
            demo_page.mouse.up()
        assert f"/{run_id}/attempt?{urlencode({'caseId': case_id})}&" in request.value.url


def test_outlier_is_clipped_and_stays_clickable(demo_page):
    def add_outlier(route):
        metrics = route.fetch().json()
        pair = metrics["series"][0]
        pair["usd"]["max"] = 1000
        pair["dots"]["usd"] = [pair["dots"]["usd"][0] | {"value": 1000}]
        route.fulfill(json=metrics)

    demo_page.route(is_chart_data_url, add_outlier)
    open_url(demo_page, "/demo/scorecards/metrics?usdDisplay=scatter")
    canvas = get_canvas(demo_page, "usd")
    assert evaluate_chart(canvas, "chart.scales.y.max") < 10
    expect(demo_page.locator("[data-chart=usd] [data-note]")).to_contain_text("outliers are above the axis")
    canvas.hover(position=evaluate_chart(canvas, "{x: chart.scales.x.getPixelForValue(0), y: chart.chartArea.top}"))
    expect(demo_page.locator(".tooltip dd").first).to_contain_text("$1,000")


def test_failed_scatter_request_keeps_charts_and_can_be_retried(metrics_page):
    metrics_page.route(is_chart_data_url, respond_with_html, times=1)
    section = metrics_page.locator("[data-chart=usd]")
    section.get_by_label("Scatter").check()
    expect(section.get_by_role("alert")).to_contain_text("the server sent no data")
    expect(metrics_page.locator("canvas:visible")).to_have_count(len(CHART_NAMES))

    section.get_by_role("button", name="Retry").click()
    expect(section).to_have_attribute("data-drawn", "scatter")
    expect(metrics_page.get_by_role("alert")).to_have_count(0)


@pytest.mark.parametrize("path", ["metrics", "trend"])
def test_failed_first_request_can_be_retried(demo_page, path):
    demo_page.route(is_chart_data_url, respond_with_html, times=1)
    open_url(demo_page, f"/demo/scorecards/{path}")
    expect(demo_page.locator("canvas:visible")).to_have_count(0)

    demo_page.get_by_role("button", name="Retry").click()
    wait_until_rendered(demo_page)
    assert evaluate_chart(demo_page.locator("canvas:visible").first, "chart.data.datasets.length") > 0


@pytest.mark.parametrize("path", ["trend", "leaderboard?view=cost"])
def test_data_points_are_inside_chart_area_and_link_to_runs(demo_page, path):
    open_url(demo_page, f"/demo/scorecards/{path}")
    canvas = demo_page.locator("canvas")
    assert evaluate_chart(
        canvas,
        "chart.getSortedVisibleDatasetMetas().every(({data}) => data.every(point => chart.isPointInArea(point)))",
    )
    position = evaluate_chart(canvas, "chart.getDatasetMeta(0).data.at(-1).getCenterPoint()")
    run_url = evaluate_chart(canvas, "chart.data.datasets[0].data.at(-1).href")
    canvas.click(position=position)
    expect(demo_page).to_have_url(re.compile(f"{run_url}$"))


def test_overview_leads_from_regression_to_comparison(demo_page):
    open_url(demo_page, "/demo/scorecards/overview?suite=release")
    point_count = evaluate_chart(demo_page.locator("canvas"), "chart.data.datasets[0].data.length")
    expect(demo_page.locator("td.usd", has_text="$")).to_have_count(point_count)
    demo_page.locator(".regressions a").first.click()
    expect(demo_page.get_by_label("Gate")).to_contain_text("Gate blocked")


def test_trend_lists_regression_and_model_change(demo_page):
    demo_page.goto("/demo/scorecards/trend")
    rows = demo_page.locator("[data-events] tr")
    expect(rows.filter(has_text="1.3")).to_contain_text("regressed")
    expect(rows.filter(has_text="mini · plover")).to_contain_text("model was lumen/aurora-2-large")


def test_api_docs_render_without_external_requests(demo_page):
    demo_page.goto("/api/docs")
    demo_page.get_by_text("/api/scorecards/ingest").click()
    expect(demo_page.get_by_text("Idempotency-Key")).to_be_visible()
