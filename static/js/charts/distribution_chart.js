import { createTable, showTooltip } from "../lib/dom.js";
import { formatCount, formatTimestamp, formatValue } from "../lib/format.js";
import { applyAlpha, drawLine, fillCircle, getColor, getProviderColor } from "./common.js";
import { PairChart } from "./pair_chart.js";

const STATISTIC_LABELS = {
  mean: "Mean",
  min: "Minimum",
  q1: "Lower quartile",
  median: "Median",
  q3: "Upper quartile",
  max: "Maximum",
};
const POINT_STEPS_BY_KEY = { ArrowUp: 1, ArrowDown: -1 };
const HIT_RADIUS = 10; // pixels
const MAX_CIRCLES_PER_COLUMN = 60;
const GOLDEN_RATIO_CONJUGATE = 0.618034;

/** Return an offset in [-0.5, 0.5). Multiples of the golden ratio are evenly distributed, and deterministic. */
function computeJitter(index) {
  return ((index * GOLDEN_RATIO_CONJUGATE + 0.5) % 1) - 0.5;
}

/** Return the largest value. With `canClip`, it is at most twice the largest mean or upper Tukey fence. */
function computeAxisMax(allStats, canClip) {
  const maxValue = Math.max(0, ...allStats.map((stats) => stats.max));
  const fences = allStats.map(({ mean, q1, q3, max }) => Math.max(mean, Math.min(max, q3 + 1.5 * (q3 - q1))));
  return canClip ? Math.min(maxValue, 2 * Math.max(0, ...fences)) : maxValue;
}

/** Mark a value above the axis with a triangle that points up. */
function fillClipMarker(context, x, y) {
  context.beginPath();
  context.moveTo(x, y - 5);
  context.lineTo(x + 4, y + 2);
  context.lineTo(x - 4, y + 2);
  context.fill();
}

/**
 * The distribution of one metric for each pair. It is drawn either as a bar at the mean, which becomes a box plot
 * while its column is active, or as a scatter plot of the data points.
 */
export class DistributionChart extends PairChart {
  isScatter = false;
  /** Each pair's data points, in ascending order of value. */
  pointsByPairKey = new Map();
  selectedPoint = null;

  /**
   * @param {HTMLElement} section
   * @param {object} options
   * @param {string} options.field The property of each series that holds the box plot statistics.
   * @param {import("../lib/format.js").Unit} options.unit
   * @param {object[]} options.series
   * @param {string} options.runUrlPrefix Empty on shared pages, which do not link to runs.
   */
  constructor(section, { field, unit, series, runUrlPrefix }) {
    // The axis is the same for bars, box plots and data points. Only usage has outliers; scores are never clipped.
    const allStats = series.map((pair) => pair[field]).filter(Boolean);
    super(section, unit, {
      suggestedMin: Math.min(0, ...allStats.map((stats) => stats.min)),
      suggestedMax: computeAxisMax(allStats, field !== "points"),
    });
    this.field = field;
    this.unit = unit;
    this.runUrlPrefix = runUrlPrefix;
    // A click's coordinates are rounded, so picking again could select another point than the tooltip's.
    this.canvas.addEventListener("click", () => this.openSelectedPoint());
  }

  isClipped(value) {
    return value > this.chart.scales.y.max;
  }

  getValueY(value) {
    return super.getValueY(Math.min(value, this.chart.scales.y.max));
  }

  get hasClippedValues() {
    return this.pairs.some((pair) => this.isClipped(pair[this.field]?.max));
  }

  setPoints(series) {
    for (const pair of series) {
      const points = pair.dots[this.field].toSorted((a, b) => a.value - b.value);
      for (const [index, point] of points.entries()) point.jitter = computeJitter(index);
      this.pointsByPairKey.set(pair.key, points);
    }
  }

  listVisiblePoints(columnIndex) {
    if (!this.isScatter) return [];
    return this.pointsByPairKey.get(this.pairs[columnIndex]?.key) ?? [];
  }

  getPointPosition(columnIndex, point) {
    return { x: this.getColumnX(columnIndex) + point.jitter * this.barWidth, y: this.getValueY(point.value) };
  }

  buildDatasets() {
    const getBarColor = ({ dataIndex }) => {
      const pair = this.pairs[dataIndex];
      return pair && dataIndex !== this.activeIndex ? getProviderColor(pair) : "transparent";
    };
    const data = this.pairs.map((pair) => pair[this.field]?.mean ?? null);
    return [{ data, backgroundColor: this.isScatter ? "transparent" : getBarColor, borderRadius: 3 }];
  }

  onActiveColumnChange() {
    if (!this.isScatter) this.chart.update();
  }

  drawOverlay(context) {
    if (this.isScatter) {
      for (const columnIndex of this.pairs.keys()) this.drawPoints(context, columnIndex);
    } else if (this.activeIndex !== null) {
      this.drawBoxPlot(context, this.activeIndex);
    }
  }

  drawHorizontalLine(context, columnIndex, value, width, dashPattern = []) {
    const x = this.getColumnX(columnIndex);
    const y = this.getValueY(value);
    drawLine(context, x - width / 2, y, x + width / 2, y, dashPattern);
  }

  drawBoxPlot(context, columnIndex) {
    const pair = this.pairs[columnIndex];
    const stats = pair[this.field];
    if (!stats) return;
    const x = this.getColumnX(columnIndex);
    const width = this.barWidth;
    const color = getProviderColor(pair);
    if (stats.n === 1) {
      context.fillStyle = color;
      fillCircle(context, x, this.getValueY(stats.mean), 4);
      return;
    }

    const boxTop = this.getValueY(stats.q3);
    const boxBottom = this.getValueY(stats.q1);
    context.strokeStyle = color;
    context.lineWidth = 1.5;
    drawLine(context, x, this.getValueY(stats.min), x, boxBottom);
    drawLine(context, x, boxTop, x, this.getValueY(stats.max));
    this.drawHorizontalLine(context, columnIndex, stats.min, width / 2);
    context.fillStyle = color;
    if (this.isClipped(stats.max)) fillClipMarker(context, x, this.getValueY(stats.max));
    else this.drawHorizontalLine(context, columnIndex, stats.max, width / 2);

    context.fillStyle = applyAlpha(color, 0.25);
    context.fillRect(x - width / 2, boxTop, width, boxBottom - boxTop);
    context.strokeRect(x - width / 2, boxTop, width, boxBottom - boxTop);

    context.lineWidth = 3;
    this.drawHorizontalLine(context, columnIndex, stats.median, width);

    context.lineWidth = 1.5;
    context.strokeStyle = getColor("--color-text");
    this.drawHorizontalLine(context, columnIndex, stats.mean, width, [3, 3]);
  }

  drawPoints(context, columnIndex) {
    const pair = this.pairs[columnIndex];
    const stats = pair[this.field];
    if (!stats) return;
    const points = this.listVisiblePoints(columnIndex);
    const isDense = points.length > MAX_CIRCLES_PER_COLUMN;
    context.fillStyle = applyAlpha(getProviderColor(pair), isDense ? 0.45 : 0.8);
    for (const point of points) {
      const { x, y } = this.getPointPosition(columnIndex, point);
      // A 3 px square looks round, and is much faster to draw than a circle.
      if (this.isClipped(point.value)) fillClipMarker(context, x, y);
      else if (isDense) context.fillRect(x - 1.5, y - 1.5, 3, 3);
      else fillCircle(context, x, y, 3.5);
    }

    context.strokeStyle = getColor("--color-text");
    context.lineWidth = 2;
    this.drawHorizontalLine(context, columnIndex, stats.mean, this.barWidth + 4);
  }

  /** Return the column's data point nearest to (x, y), or null if none is within HIT_RADIUS. */
  findNearestPoint(columnIndex, x, y) {
    let nearestPoint = null;
    let minDistance = HIT_RADIUS;
    for (const point of this.listVisiblePoints(columnIndex)) {
      const position = this.getPointPosition(columnIndex, point);
      const distance = Math.hypot(position.x - x, position.y - y);
      if (distance < minDistance) {
        nearestPoint = point;
        minDistance = distance;
      }
    }
    return nearestPoint;
  }

  handlePointer(x, y) {
    super.handlePointer(x, y);
    this.selectPoint(this.findNearestPoint(this.activeIndex, x, y));
  }

  handleKeyDown(event) {
    const points = this.listVisiblePoints(this.activeIndex);
    const step = POINT_STEPS_BY_KEY[event.key];
    if (step && points.length > 0) {
      event.preventDefault();
      this.moveSelectedPoint(points, step);
    } else if (event.key === "Enter") {
      event.preventDefault();
      this.openSelectedPoint();
    } else {
      this.selectedPoint = null;
      super.handleKeyDown(event);
    }
  }

  /** Select the next (`step` 1) or previous (`step` -1) of `points`, wrapping around at either end. */
  moveSelectedPoint(points, step) {
    const index = points.indexOf(this.selectedPoint);
    if (index === -1) this.selectPoint(step > 0 ? points[0] : points.at(-1));
    else this.selectPoint(points.at((index + step) % points.length));
  }

  selectPoint(point) {
    this.selectedPoint = point;
    this.canvas.style.cursor = point && this.runUrlPrefix ? "pointer" : "";
    if (!point) return;
    const pair = this.pairs[this.activeIndex];
    showTooltip(this.canvas, this.getPointPosition(this.activeIndex, point), {
      title: pair.label,
      fields: {
        Value: this.formatPairValue(pair, point.value),
        Case: point.caseId,
        Started: formatTimestamp(point.createdAt),
        "Pair mean": this.formatPairValue(pair, pair[this.field].mean),
        Run: point.scorecardId,
      },
    });
  }

  /** Navigate to the selected data point's attempt, or to its run if the data point is a run's mean. */
  openSelectedPoint() {
    if (!this.selectedPoint || !this.runUrlPrefix) return;
    const { scorecardId, caseId, trial } = this.selectedPoint;
    const runUrl = this.runUrlPrefix + scorecardId;
    location.assign(trial === null ? runUrl : `${runUrl}/attempt?${new URLSearchParams({ caseId, trial })}`);
  }

  formatPairValue(pair, value) {
    return formatValue(value, this.unit, this.unit === "usd" && pair.estimated);
  }

  buildFields(pair) {
    const stats = pair[this.field];
    const fields = {};
    for (const [name, label] of Object.entries(STATISTIC_LABELS)) {
      fields[label] = this.formatPairValue(pair, stats?.[name]);
    }
    fields.n = formatCount(stats?.n ?? 0);
    return fields;
  }

  buildTable(pairs) {
    const rows = pairs.map((pair) => [
      pair.partial ? `${pair.label} (partial)` : pair.label,
      ...Object.values(this.buildFields(pair)),
    ]);
    return createTable(["Pair", ...Object.values(STATISTIC_LABELS), "n"], rows);
  }
}
