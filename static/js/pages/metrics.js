// The metrics page. The server aggregates and sorts; this module renders, and stores the controls' state in the URL.

import { fetchChartData, finishLoading } from "../charts/common.js";
import { DistributionChart } from "../charts/distribution_chart.js";
import { MAX_COLUMNS } from "../charts/pair_chart.js";
import { RatingsChart } from "../charts/ratings_chart.js";
import { attachDataTable, createTable } from "../lib/dom.js";
import { formatCount, formatValue, getUnit } from "../lib/format.js";

const container = document.querySelector("[data-source]");

function getQueryParam(name) {
  return new URLSearchParams(location.search).get(name);
}

function setQueryParam(name, value) {
  const url = new URL(location);
  url.searchParams.set(name, value);
  history.replaceState(null, "", url);
}

function getSortOrder() {
  return getQueryParam("order") === "best" ? "best" : "alphabetical";
}

/** One chart section, with its caption, display control and data table. */
class ChartPanel {
  /** The `shown`, `total` and `sampled` values of the data points, or null until those are loaded. */
  pointSample = null;
  pointsRequest = null;

  constructor(section, metrics) {
    const { series } = metrics;
    this.section = section;
    this.metrics = metrics;
    this.name = section.dataset.chart;
    this.unit = getUnit(this.name === "points" ? metrics.metric : this.name);
    this.pairsByKey = new Map(series.map((pair) => [pair.key, pair]));
    this.hasData = this.name === "ratings" || series.some((pair) => pair[this.name]);
    this.chart = this.createChart();
    this.invalidateTable = attachDataTable(section, () => this.chart.buildTable(this.listSortedPairs()));
    this.displayControl = section.querySelector("[data-display]");

    this.displayControl?.addEventListener("change", (event) => this.setDisplay(event.target.value));
    for (const element of section.querySelectorAll(".scroll-container, [data-table]")) element.hidden = !this.hasData;
    if (metrics.dots[this.name]) this.setPoints(metrics);
  }

  createChart() {
    if (this.name === "ratings") return new RatingsChart(this.section, this.metrics);
    return new DistributionChart(this.section, {
      field: this.name,
      unit: this.unit,
      series: this.metrics.series,
      runUrlPrefix: container.dataset.root,
    });
  }

  listSortedPairs() {
    const { orders } = this.metrics;
    const keys = getSortOrder() === "best" ? orders.best[this.name] : orders.alphabetical;
    return keys.map((key) => this.pairsByKey.get(key));
  }

  isScatterRequested() {
    return this.displayControl !== null && getQueryParam(`${this.name}Display`) === "scatter";
  }

  setPoints(response) {
    this.pointSample = response.dots[this.name];
    this.chart.setPoints(response.series);
  }

  /** Switch to "bar" or "scatter". The data points are fetched on first use. */
  async setDisplay(display) {
    setQueryParam(`${this.name}Display`, display);
    if (this.isScatterRequested() && !this.pointSample) {
      this.pointsRequest ??= fetchChartData(container, `&dots=${this.name}`, this.section);
      this.setPoints(await this.pointsRequest);
    }
    this.render();
  }

  describeValues() {
    const { metric, lowerIsBetter, rated, unit } = this.metrics;
    if (this.name === "ratings") return rated ? "Attempts by rating" : "Attempts by outcome (no attempt has a rating)";
    if (this.name === "points") return lowerIsBetter ? `Mean ${metric} (lower is better)` : `Mean ${metric}`;
    return unit === "attempt" ? "Per attempt" : "Per case";
  }

  buildCaption() {
    if (!this.hasData) return "No selected run has this metric";
    const { series } = this.metrics;
    const parts = [this.describeValues()];
    if (this.unit === "usd" && series.some((pair) => pair.estimated)) {
      parts.push("≈ is estimated from list prices");
    }
    if (this.chart.isScatter && this.pointSample.sampled) {
      const { shown, total } = this.pointSample;
      parts.push(`an evenly spaced sample of ${formatCount(shown)} of ${formatCount(total)} data points`);
    }
    if (this.chart.hasClippedValues) parts.push("outliers are above the axis (▲ in the scatter)");
    if (series.length > MAX_COLUMNS) {
      parts.push(`the first ${MAX_COLUMNS} of ${formatCount(series.length)} pairs; the data table lists all`);
    }
    return parts.join(" · ");
  }

  render() {
    const { section, chart } = this;
    chart.isScatter = this.isScatterRequested() && Boolean(this.pointSample);
    section.querySelector(`[data-order] [value=${getSortOrder()}]`).checked = true;
    if (chart.isScatter) this.displayControl.querySelector("[value=scatter]").checked = true;
    if (this.hasData) chart.render(this.listSortedPairs());
    section.querySelector("[data-note]").textContent = this.buildCaption();
    section.dataset.drawn = chart.isScatter ? "scatter" : "bar";
    this.invalidateTable();
  }
}

function renderCharts(metrics) {
  const panels = Array.from(container.querySelectorAll("[data-chart]"), (section) => new ChartPanel(section, metrics));
  for (const orderControl of container.querySelectorAll("[data-order]")) {
    orderControl.addEventListener("change", (event) => {
      setQueryParam("order", event.target.value);
      for (const panel of panels) panel.render();
    });
  }
  for (const panel of panels) panel.render();
}

function renderUsageByModel(series) {
  const rows = series.flatMap((pair) =>
    pair.byModel.map(({ model, usd, tokens }) => [
      pair.label,
      model ?? "unknown",
      formatValue(usd, "usd", pair.estimated),
      formatValue(tokens, "tokens"),
    ]),
  );
  const section = container.querySelector("[data-by-model]");
  section.hidden = rows.length === 0;
  section.append(createTable(["Pair", "Model", "Cost per attempt", "Tokens per attempt"], rows, 2));
}

const metricsResponse = await fetchChartData(container, container.dataset.pointsQuery);
finishLoading(container, metricsResponse);
if (metricsResponse.series.length > 0) {
  renderCharts(metricsResponse);
  renderUsageByModel(metricsResponse.series);
}
