// Shared by all charts: Chart.js defaults, colors, drawing helpers and data loading.

import { createElement, createLink, hideTooltip, showTooltip } from "../lib/dom.js";
import { formatQuantity, formatTick } from "../lib/format.js";

const colorCache = new Map();

/** Resolve a CSS custom property to an `rgb()` string, because a canvas does not accept `var()` or `light-dark()`. */
export function getColor(property) {
  if (!colorCache.has(property)) {
    const probe = createElement("span");
    probe.style.color = `var(${property})`;
    document.body.append(probe);
    colorCache.set(property, getComputedStyle(probe).color);
    probe.remove();
  }
  return colorCache.get(property);
}

export function getProviderColor({ hue }) {
  return getColor(`--hue-${hue ?? "none"}`);
}

export function applyAlpha(rgb, alpha) {
  return rgb.replace("rgb(", "rgba(").replace(")", `, ${alpha})`);
}

// Colors are resolved only once, so a change of color scheme requires a reload.
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => location.reload());

Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
Chart.defaults.color = getColor("--color-text-muted");
Chart.defaults.borderColor = getColor("--color-border");
Chart.defaults.animation = false;
Chart.defaults.maintainAspectRatio = false;
Chart.defaults.plugins.legend.display = false;
Chart.defaults.plugins.tooltip.enabled = false;

/** Build the Chart.js options of an axis whose ticks are formatted in `unit`. */
export function buildAxis(unit, overrides = {}) {
  return {
    border: { display: false },
    ticks: { maxTicksLimit: 7, callback: (value) => formatTick(value, unit) },
    ...overrides,
  };
}

/** Convert a data point to canvas coordinates. */
export function getPixelPosition(scales, point) {
  return { x: scales.x.getPixelForValue(point.x), y: scales.y.getPixelForValue(point.y) };
}

export function drawLine(context, x1, y1, x2, y2, dashPattern = []) {
  context.beginPath();
  context.setLineDash(dashPattern);
  context.moveTo(x1, y1);
  context.lineTo(x2, y2);
  context.stroke();
}

export function fillCircle(context, x, y, radius) {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  context.fill();
}

function findHitPoint(chart, [hit]) {
  return hit ? chart.data.datasets[hit.datasetIndex].data[hit.index] : null;
}

/** Return Chart.js options that show `buildTooltip(point)` on hover, and open the point's `href`, if any, on click. */
export function enablePointInteraction(canvas, buildTooltip) {
  canvas.addEventListener("pointerleave", hideTooltip);
  return {
    parsing: false,
    interaction: { mode: "nearest", intersect: true },
    onHover(event, hits, chart) {
      const point = findHitPoint(chart, hits);
      canvas.style.cursor = point?.href ? "pointer" : "";
      if (point) showTooltip(canvas, event, buildTooltip(point));
      else hideTooltip();
    },
    onClick(_event, hits, chart) {
      const href = findHitPoint(chart, hits)?.href;
      if (href) location.assign(href);
    },
  };
}

async function fetchJson(url) {
  const response = await fetch(url);
  if (!response.headers.get("Content-Type")?.startsWith("application/json")) {
    const cause = response.status === 404 ? "the link was revoked, or its data deleted" : "the server sent no data";
    throw new Error(`${cause} (HTTP ${response.status})`);
  }
  const body = await response.json();
  if (!response.ok) throw new Error(body.message);
  return body;
}

/** Show `error` at the top of `parent`, until the user asks for a retry. */
async function waitForRetry(parent, error) {
  const { promise, resolve } = Promise.withResolvers();
  const button = createElement("button", { type: "button", className: "button", onclick: resolve }, "Retry");
  const message = `Could not load the chart data: ${error.message} `;
  const notice = createElement("p", { className: "notice error load-error", role: "alert" }, message, button);
  const wasBusy = parent.ariaBusy;
  parent.prepend(notice);
  parent.ariaBusy = "false";
  await promise;
  notice.remove();
  parent.ariaBusy = wasBusy;
}

/** Fetch the JSON at the container's `data-source`. A failure is shown in `errorParent`, with a Retry button. */
export async function fetchChartData(container, querySuffix = "", errorParent = container) {
  while (true) {
    try {
      return await fetchJson(container.dataset.source + querySuffix);
    } catch (error) {
      await waitForRetry(errorParent, error);
    }
  }
}

/** Return the current query string with the parameter `name` set to `value`. */
function buildQueryString(name, value) {
  const params = new URLSearchParams(location.search);
  params.set(name, value);
  return `?${params}`;
}

/** List the numbers of excluded runs, each linking to a view that includes them. */
function renderExclusions({ dataset, datasetVersion, excluded, excludedCases }, runListUrl) {
  const { systems, otherVersions, summaryOnly, partial, hidden } = excluded;
  const links = [];
  if (systems) {
    links.push(createLink(buildQueryString("systems", "only"), formatQuantity(systems, "multi-model run")));
  }
  if (otherVersions) {
    const text = `${formatQuantity(otherVersions, "run")} on other versions`;
    links.push(createLink(buildQueryString("datasetVersion", "all"), text));
  }
  if (summaryOnly) {
    links.push(createLink(buildQueryString("unit", "scorecard"), formatQuantity(summaryOnly, "summary-only run")));
  }
  if (partial) {
    const url = `leaderboard${buildQueryString("partial", "include")}`;
    links.push(createLink(url, formatQuantity(partial, "partial run")));
  }
  if (hidden) {
    const params = new URLSearchParams({ dataset, hidden: true });
    if (datasetVersion && datasetVersion !== "all") params.set("datasetVersion", datasetVersion);
    const text = formatQuantity(hidden, "hidden run");
    // A shared page has no run list.
    links.push(runListUrl ? createLink(`${runListUrl}?${params}`, text) : createElement("span", {}, text));
  }
  if (excludedCases) links.push(createElement("span", {}, formatQuantity(excludedCases, "case")));
  if (links.length > 0) document.querySelector("[data-exclusions]").append("Excluded:", ...links);
}

/** End the loading state: list the excluded runs, and show the chart sections or, without series, the empty state. */
export function finishLoading(container, response) {
  const { emptyReason, series } = response;
  const isEmpty = series.length === 0;
  renderExclusions(response, container.dataset.root);
  container.querySelector("[data-empty]").hidden = !isEmpty;
  if (emptyReason) container.querySelector("[data-empty-reason]").textContent = emptyReason;
  for (const element of container.querySelectorAll("[data-chart], [data-chart-note]")) element.hidden = isEmpty;
  container.ariaBusy = "false";
}
