// The trend page: scores over time, with one line per pair.

import {
  applyAlpha,
  buildAxis,
  drawLine,
  enablePointInteraction,
  fetchChartData,
  finishLoading,
  getColor,
  getPixelPosition,
  getProviderColor,
} from "../charts/common.js";
import { attachDataTable, createElement, createLink, createTable } from "../lib/dom.js";
import { formatCount, formatDelta, formatInterval, formatTimestamp, formatValue, getUnit } from "../lib/format.js";

const MINUTE_MS = 60_000;
const HOUR_MS = 60 * MINUTE_MS;
const DAY_MS = 24 * HOUR_MS;
const TICK_STEPS_MS = [
  10 * MINUTE_MS,
  HOUR_MS,
  6 * HOUR_MS,
  ...[1, 2, 7, 14, 28, 56, 91, 182, 365, 1826, 3652].map((days) => days * DAY_MS),
];
const MIN_TICK_SPACING = 100; // pixels
const DASH_PATTERNS = [[], [6, 3], [2, 3], [10, 3, 2, 3]]; // distinguish the pairs that share a provider's color
const MAX_TABLE_ROWS = 500;
const MAX_ERROR_BARS = 1500;
const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

const container = document.querySelector("[data-source]");

function buildDatasets(trend) {
  const seriesCountsByHue = new Map();
  return trend.series.map((series) => {
    const indexInHue = seriesCountsByHue.get(series.hue) ?? 0;
    seriesCountsByHue.set(series.hue, indexInHue + 1);
    const color = getProviderColor(series);
    const data = series.points.map((point) => ({
      ...point,
      x: Date.parse(point.createdAt),
      y: point.score,
      href: container.dataset.root + point.scorecardId,
      series,
    }));
    return {
      label: series.label,
      data,
      borderColor: color,
      backgroundColor: color,
      borderDash: DASH_PATTERNS[indexInHue % DASH_PATTERNS.length],
      borderWidth: 1.75,
      showLine: true,
      pointRadius: data.length > 40 ? 1.5 : 3,
      pointHitRadius: 7,
      clip: false,
    };
  });
}

function drawErrorBar(context, x, [lowY, highY], color) {
  context.strokeStyle = applyAlpha(color, 0.35);
  drawLine(context, x, lowY, x, highY);
  drawLine(context, x - 3, lowY, x + 3, lowY);
  drawLine(context, x - 3, highY, x + 3, highY);
}

function drawModelChangeMarker(context, x, y) {
  context.strokeStyle = getColor("--color-warning");
  context.beginPath();
  context.arc(x, y, 9, 0, 2 * Math.PI);
  context.stroke();
}

function drawRegressionMarker(context, x, y) {
  context.fillStyle = getColor("--color-danger");
  context.fill(new Path2D(`M${x - 7} ${y - 5}h14l-7 12z`)); // a triangle that points down
}

const markerPlugin = {
  id: "markers",
  afterDatasetsDraw(chart) {
    const { ctx: context, scales } = chart;
    const visibleDatasets = chart.data.datasets.filter((_dataset, index) => chart.isDatasetVisible(index));
    const pointCount = visibleDatasets.reduce((sum, { data }) => sum + data.length, 0);
    context.save();
    context.lineWidth = 1.5;
    for (const { data, borderColor } of visibleDatasets) {
      for (const point of data) {
        const { x, y } = getPixelPosition(scales, point);
        if (point.interval && pointCount <= MAX_ERROR_BARS) {
          const pixelBounds = point.interval.map((bound) => scales.y.getPixelForValue(bound));
          drawErrorBar(context, x, pixelBounds, borderColor);
        }
        if (point.modelChangedFrom) drawModelChangeMarker(context, x, y);
        if (point.regressed) drawRegressionMarker(context, x, y);
      }
    }
    context.restore();
  },
};

/** Format as a UTC date, followed by the time unless it is midnight. */
function formatTimeTick(milliseconds) {
  const timestamp = new Date(milliseconds).toISOString();
  return milliseconds % DAY_MS === 0 ? timestamp.slice(0, 10) : timestamp.slice(0, 16).replace("T", " ");
}

/** Build a linear axis of epoch milliseconds, which unlike Chart.js's time scale needs no date adapter. */
function buildTimeAxis(minTime, maxTime) {
  const padding = Math.max((maxTime - minTime) * 0.02, minTime === maxTime ? DAY_MS : MINUTE_MS);
  return {
    min: minTime - padding,
    max: maxTime + padding,
    grid: { display: false },
    afterBuildTicks(scale) {
      const maxTickCount = Math.max(2, scale.chart.width / MIN_TICK_SPACING);
      const range = scale.max - scale.min;
      const step = TICK_STEPS_MS.find((candidate) => range / candidate <= maxTickCount) ?? TICK_STEPS_MS.at(-1);
      scale.ticks = [];
      for (let value = Math.ceil(scale.min / step) * step; value <= scale.max; value += step) {
        scale.ticks.push({ value });
      }
    },
    ticks: { maxRotation: 0, callback: formatTimeTick },
  };
}

function buildScoreAxis(points, unit) {
  const values = points.flatMap((point) => point.interval ?? [point.y]);
  // Spreading `values` into Math.min could exceed the engine's limit on arguments.
  return buildAxis(unit, {
    suggestedMin: values.reduce((a, b) => Math.min(a, b)),
    suggestedMax: values.reduce((a, b) => Math.max(a, b)),
  });
}

function createLineSwatch({ borderColor, borderDash }) {
  const path = document.createElementNS(SVG_NAMESPACE, "path");
  path.setAttribute("d", "M0 4h24");
  path.setAttribute("stroke", borderColor);
  path.setAttribute("stroke-width", 2.5);
  path.setAttribute("stroke-dasharray", borderDash.join(" "));
  const svg = document.createElementNS(SVG_NAMESPACE, "svg");
  svg.append(path);
  return svg;
}

function createLegendButton(chart, dataset, index) {
  const swatch = createLineSwatch(dataset);
  const button = createElement("button", { type: "button", ariaPressed: "true" }, swatch, dataset.label);
  button.addEventListener("click", () => {
    const isVisible = !chart.isDatasetVisible(index);
    chart.setDatasetVisibility(index, isVisible);
    button.ariaPressed = String(isVisible);
    chart.update();
  });
  return button;
}

function formatNotes(point) {
  const notes = [];
  if (point.regressed) notes.push("regressed");
  if (point.modelChangedFrom) notes.push(`model was ${point.modelChangedFrom}`);
  if (point.partial) notes.push("partial");
  return notes.join(", ");
}

function buildTooltip(point, unit) {
  return {
    title: point.series.label,
    fields: {
      Version: point.harness.version,
      Started: formatTimestamp(point.createdAt),
      Score: formatValue(point.y, unit, point.estimated),
      "95% interval": point.interval ? formatInterval(point.interval, unit) : null,
      "Change from baseline": point.baselineId ? formatDelta(point.deltaVsBaseline, unit) : "No baseline",
      Note: formatNotes(point) || null,
    },
  };
}

/** Create a table of the first MAX_TABLE_ROWS of `points`, which are sorted newest first. */
function createRunTable(points, metric, unit) {
  const rows = points.slice(0, MAX_TABLE_ROWS).map((point) => {
    const compareParams = new URLSearchParams({ baseline: point.baselineId, candidate: point.scorecardId, metric });
    const delta = formatDelta(point.deltaVsBaseline, unit);
    return [
      createLink(point.href, point.series.label),
      point.harness.version,
      formatNotes(point),
      formatTimestamp(point.createdAt),
      formatValue(point.y, unit, point.estimated),
      formatInterval(point.interval, unit),
      point.baselineId ? createLink(`compare?${compareParams}`, delta) : "No baseline",
    ];
  });
  const headings = ["Run", "Version", "Note", "Started", "Score", "95% interval", "Change from baseline"];
  const wrapper = createTable(headings, rows, 3);
  if (points.length > MAX_TABLE_ROWS) {
    const caption = wrapper.querySelector("table").createCaption();
    caption.textContent = `The newest ${MAX_TABLE_ROWS} of ${formatCount(points.length)} runs`;
  }
  return wrapper;
}

function renderTrend(trend) {
  const section = container.querySelector("[data-chart]");
  const canvas = section.querySelector("canvas");
  const unit = getUnit(trend.metric, trend.scale === "passRate");
  const datasets = buildDatasets(trend);
  const points = datasets.flatMap(({ data }) => data).sort((a, b) => b.x - a.x);

  const chart = new Chart(canvas, {
    type: "scatter",
    data: { datasets },
    options: {
      ...enablePointInteraction(canvas, (point) => buildTooltip(point, unit)),
      layout: { padding: { top: 10, right: 10 } },
      scales: { x: buildTimeAxis(points.at(-1).x, points[0].x), y: buildScoreAxis(points, unit) },
    },
    plugins: [markerPlugin],
  });
  const title = `${trend.metric} over time`;
  section.querySelector("[data-title]").textContent = trend.lowerIsBetter ? `${title} (lower is better)` : title;
  const legendButtons = datasets.map((dataset, index) => createLegendButton(chart, dataset, index));
  section.querySelector("[data-legend]").append(...legendButtons);
  attachDataTable(section, () => createRunTable(points, trend.metric, unit));

  const markedPoints = points.filter((point) => point.regressed || point.modelChangedFrom);
  const eventsSection = container.querySelector("[data-events]");
  eventsSection.hidden = markedPoints.length === 0;
  eventsSection.append(createRunTable(markedPoints, trend.metric, unit));
}

const trendResponse = await fetchChartData(container);
finishLoading(container, trendResponse);
if (trendResponse.series.length > 0) renderTrend(trendResponse);
