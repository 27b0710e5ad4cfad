// The leaderboard's cost view: score against cost, with the Pareto frontier.

import {
  applyAlpha,
  buildAxis,
  enablePointInteraction,
  getColor,
  getPixelPosition,
  getProviderColor,
} from "../charts/common.js";
import { getUnit, truncateText } from "../lib/format.js";

const MAX_LINEAR_COST_RATIO = 20;
const LOG_AXIS_PADDING_FACTOR = 1.25;
const MAX_LABEL_LENGTH = 44;
// Beyond either limit, only the frontier is labeled.
const MAX_FULLY_LABELED_POINTS = 25;
const MIN_FULLY_LABELED_WIDTH = 600; // pixels

function hasLabelOverlap(label, other) {
  const overlapsHorizontally = label.x < other.x + other.width + 6 && other.x < label.x + label.width + 6;
  return overlapsHorizontally && Math.abs(other.y - label.y) < 15;
}

function hasPointOverlap(label, position) {
  const overlapsHorizontally = position.x > label.x - 5 && position.x < label.x + label.width + 5;
  return overlapsHorizontally && Math.abs(position.y - label.y + 4) < 11;
}

/** Create a Chart.js plugin that labels the points, the frontier first, and skips labels that would overlap. */
function createLabelPlugin(points, frontierPoints) {
  const hasSingleHarness = new Set(points.map((point) => point.harness)).size === 1;
  return {
    id: "labels",
    afterDatasetsDraw({ ctx: context, scales, chartArea }) {
      const positions = points.map((point) => getPixelPosition(scales, point));
      const labeledPoints = frontierPoints.toReversed();
      if (points.length <= MAX_FULLY_LABELED_POINTS && chartArea.width > MIN_FULLY_LABELED_WIDTH) {
        labeledPoints.push(...points.filter((point) => !point.frontier));
      }

      const drawnLabels = [];
      context.save();
      context.font = `12px ${Chart.defaults.font.family}`;
      for (const point of labeledPoints) {
        const text = truncateText(hasSingleHarness ? point.model : point.label, MAX_LABEL_LENGTH);
        const { width } = context.measureText(text);
        const anchor = getPixelPosition(scales, point);
        const x = Math.max(chartArea.left + 4, Math.min(anchor.x - width / 2, chartArea.right - width));
        const label = { x, y: anchor.y - 11, width };
        if (drawnLabels.some((other) => hasLabelOverlap(label, other))) continue;
        if (!point.frontier && positions.some((position) => hasPointOverlap(label, position))) continue;
        drawnLabels.push(label);
        context.fillStyle = getColor(point.frontier ? "--color-text" : "--color-text-muted");
        context.fillText(text, label.x, label.y);
      }
      context.restore();
    },
  };
}

/** Return whether the tick's value is 1, 2 or 5 times a power of ten. */
function isRoundTick({ value }) {
  return /^[125]e/.test(Number(value.toPrecision(6)).toExponential());
}

function buildCostAxis(minCost, maxCost) {
  const isLogarithmic = minCost > 0 && maxCost / minCost > MAX_LINEAR_COST_RATIO;
  if (!isLogarithmic) {
    return buildAxis("usd", { title: { display: true, text: "Cost per case" }, beginAtZero: true, grace: "5%" });
  }
  return buildAxis("usd", {
    title: { display: true, text: "Cost per case (log scale)" },
    type: "logarithmic",
    min: minCost / LOG_AXIS_PADDING_FACTOR,
    max: maxCost * LOG_AXIS_PADDING_FACTOR,
    afterBuildTicks(scale) {
      scale.ticks = scale.ticks.filter(isRoundTick);
    },
  });
}

function buildTooltip(point) {
  return { title: point.label, fields: { Version: point.detail || null, ...point.fields } };
}

function renderCostChart(canvas, chartData) {
  const points = chartData.points.toSorted((a, b) => a.x - b.x); // Chart.js requires unparsed data to be sorted
  const frontierPoints = points.filter((point) => point.frontier);
  const pointDataset = {
    data: points,
    pointRadius: points.map((point) => (point.frontier ? 6 : 4.5)),
    pointHoverRadius: 7,
    pointHitRadius: 6,
    borderWidth: 0,
    clip: false,
    backgroundColor: points.map((point) => applyAlpha(getProviderColor(point), point.frontier ? 1 : 0.65)),
  };
  const frontierDataset = {
    data: frontierPoints,
    showLine: true,
    pointRadius: 0,
    borderWidth: 1.5,
    borderDash: [5, 4],
    borderColor: getColor("--color-text-muted"),
  };
  new Chart(canvas, {
    type: "scatter",
    data: { datasets: [pointDataset, frontierDataset] },
    options: {
      ...enablePointInteraction(canvas, buildTooltip),
      layout: { padding: { top: 20, right: 8 } },
      scales: {
        x: buildCostAxis(points[0]?.x, points.at(-1)?.x),
        y: buildAxis(getUnit(chartData.metric, chartData.rate), { title: { display: true, text: chartData.metric } }),
      },
    },
    plugins: [createLabelPlugin(points, frontierPoints)],
  });
}

const costCanvas = document.querySelector("[data-cost]");
if (costCanvas) renderCostChart(costCanvas, JSON.parse(document.getElementById("cost-points").textContent));
