import { hideTooltip, showTooltip } from "../lib/dom.js";
import { truncateText } from "../lib/format.js";
import { buildAxis, getColor } from "./common.js";

export const MAX_COLUMNS = 200; // more would exceed the maximum canvas width of browsers

// Widths are in pixels.
const Y_AXIS_WIDTH = 56;
const MAX_BAR_WIDTH = 56;
const MIN_COLUMN_WIDTH = 19;
const MIN_WIDTH_FOR_HORIZONTAL_LABELS = 112;
const ROTATED_LABEL_PADDING = 140;
const CHARACTER_WIDTH = 6.2;

// Lengths are in characters.
const MAX_ROTATED_LABEL_LENGTH = 36;
const MAX_ROTATED_PART_LENGTHS = [21, 14, 8];

const LABEL_ROTATION_DEGREES = 55;
const LABEL_SEPARATOR = " · ";
const COLUMN_STEPS_BY_KEY = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity };

/** Drop the owner prefix, then the date suffix, while `model` is longer than `maxLength`. */
function abbreviateModel(model, maxLength) {
  if (model == null) return "unknown";
  if (model.length <= maxLength) return model;
  const name = model.replace(/.*\//, "");
  return name.length <= maxLength ? name : name.replace(/-20\d\d-?\d\d-?\d\d$/, "");
}

function listLabelParts(pair, maxModelLength) {
  const model = pair.system ? null : abbreviateModel(pair.model, maxModelLength);
  return [model, pair.harness, pair.variant].filter(Boolean);
}

/** Return one line per part. */
function buildHorizontalLabel(pair, columnWidth) {
  const maxLength = Math.floor(columnWidth / CHARACTER_WIDTH);
  return listLabelParts(pair, maxLength).map((part) => truncateText(part, maxLength));
}

/** Return a single line. Its parts are truncated separately, so that a long model name never hides the harness. */
function buildRotatedLabel(pair) {
  const parts = listLabelParts(pair, MAX_ROTATED_PART_LENGTHS[0]);
  const label = parts.join(LABEL_SEPARATOR);
  if (parts.length === 1 || label.length <= MAX_ROTATED_LABEL_LENGTH) {
    return truncateText(label, MAX_ROTATED_LABEL_LENGTH);
  }
  return parts.map((part, index) => truncateText(part, MAX_ROTATED_PART_LENGTHS[index])).join(LABEL_SEPARATOR);
}

/**
 * Base class of the bar charts that have one column per pair, selectable by pointer or keyboard.
 *
 * Subclasses implement `buildDatasets()`, `buildFields(pair)` for the tooltip, and `buildTable(pairs)`.
 */
export class PairChart {
  pairs = [];
  /** The index of the hovered or focused column, or null. */
  activeIndex = null;

  constructor(section, unit, yAxisOptions = {}) {
    this.canvas = section.querySelector("canvas");
    this.chart = new Chart(this.canvas, this.#buildConfig(unit, yAxisOptions));

    for (const eventType of ["pointermove", "pointerdown"]) {
      this.canvas.addEventListener(eventType, (event) => this.handlePointer(event.offsetX, event.offsetY));
    }
    this.canvas.addEventListener("pointerleave", () => this.activateColumn(null));
    this.canvas.addEventListener("focus", () => {
      if (this.canvas.matches(":focus-visible")) this.#moveActiveColumn(0);
    });
    this.canvas.addEventListener("blur", () => this.activateColumn(null));
    this.canvas.addEventListener("keydown", (event) => this.handleKeyDown(event));
    window.addEventListener("resize", () => this.render(this.pairs));
  }

  #buildConfig(unit, yAxisOptions) {
    const x = {
      stacked: true,
      grid: { display: false },
      ticks: { autoSkip: false, color: getColor("--color-text"), callback: (index) => this.#buildLabel(index) },
    };
    const y = buildAxis(unit, {
      stacked: true,
      beginAtZero: true,
      afterFit(scale) {
        scale.width = Y_AXIS_WIDTH;
      },
      ...yAxisOptions,
    });
    const overlayPlugin = {
      id: "overlay",
      afterDatasetsDraw: ({ ctx: context }) => {
        context.save();
        this.drawOverlay(context);
        context.restore();
      },
    };
    return {
      type: "bar",
      options: {
        events: [],
        scales: { x, y },
        datasets: { bar: { maxBarThickness: MAX_BAR_WIDTH } },
        layout: { padding: { top: 6 } },
      },
      plugins: [overlayPlugin],
    };
  }

  #buildLabel(index) {
    const pair = this.pairs[index];
    return this.hasRotatedLabels ? buildRotatedLabel(pair) : buildHorizontalLabel(pair, this.columnWidth);
  }

  /** Draw the first MAX_COLUMNS of `pairs`, in order. */
  render(pairs) {
    const wrapper = this.canvas.parentElement;
    const visiblePairs = pairs.slice(0, MAX_COLUMNS);
    this.columnWidth = (wrapper.parentElement.clientWidth - Y_AXIS_WIDTH) / visiblePairs.length;
    this.hasRotatedLabels = this.columnWidth < MIN_WIDTH_FOR_HORIZONTAL_LABELS;
    const minWidth = visiblePairs.length * MIN_COLUMN_WIDTH + ROTATED_LABEL_PADDING;
    wrapper.classList.toggle("rotated-labels", this.hasRotatedLabels);
    wrapper.style.minWidth = this.hasRotatedLabels ? `${minWidth}px` : "";
    // Resize before setting the data. Otherwise Chart.js lays it out again when it detects the new size.
    this.chart.resize();

    this.pairs = visiblePairs;
    const rotation = this.hasRotatedLabels ? LABEL_ROTATION_DEGREES : 0;
    Object.assign(this.chart.options.scales.x.ticks, {
      minRotation: rotation,
      maxRotation: rotation,
      font: { size: this.hasRotatedLabels ? 11 : 12 },
    });
    this.chart.data = { labels: this.pairs.map((pair) => pair.label), datasets: this.buildDatasets() };
    this.chart.update();
  }

  get barWidth() {
    // 0.72 is the product of Chart.js's default categoryPercentage and barPercentage.
    return Math.min(MAX_BAR_WIDTH, (this.chart.chartArea.width / this.pairs.length) * 0.72);
  }

  /** Return the x coordinate of the column's center. */
  getColumnX(index) {
    return this.chart.scales.x.getPixelForValue(index);
  }

  getValueY(value) {
    return this.chart.scales.y.getPixelForValue(value);
  }

  findColumnIndex(x) {
    const { left, right } = this.chart.chartArea;
    if (x < left || x >= right) return null;
    return Math.floor(((x - left) / (right - left)) * this.pairs.length);
  }

  handlePointer(x, y) {
    this.activateColumn(this.findColumnIndex(x), y);
  }

  handleKeyDown(event) {
    const step = COLUMN_STEPS_BY_KEY[event.key];
    if (step) {
      event.preventDefault();
      this.#moveActiveColumn(step);
    } else if (event.key === "Escape") {
      this.activateColumn(null);
    }
  }

  #moveActiveColumn(step) {
    const index = Math.max(0, Math.min(this.pairs.length - 1, (this.activeIndex ?? 0) + step));
    const scroller = this.canvas.closest(".scroll-container");
    scroller.scrollLeft = this.getColumnX(index) - scroller.clientWidth / 2;
    this.activateColumn(index);
  }

  /** Activate the column at `index` and show its tooltip at `y`. A null `index` deactivates the current column. */
  activateColumn(index, y = this.chart.chartArea.height / 2) {
    if (index !== this.activeIndex) {
      this.activeIndex = index;
      this.onActiveColumnChange();
    }
    if (index === null) {
      hideTooltip();
      return;
    }
    const pair = this.pairs[index];
    const x = this.getColumnX(index) + this.barWidth / 2 - 12;
    showTooltip(this.canvas, { x, y }, { title: pair.label, fields: this.buildFields(pair) });
  }

  /** Optional hook. */
  onActiveColumnChange() {}

  /** Optional hook, called after the bars are drawn. */
  drawOverlay(_context) {}
}
