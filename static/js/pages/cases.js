// Draws the case matrix on a canvas, because 200 rows of 2,000 cases are too many elements for a table.

import { createElement, hideTooltip, showTooltip } from "../lib/dom.js";

const TARGET_HEIGHT = 520; // pixels, as are the next four
const MIN_ROW_HEIGHT = 2;
const MAX_ROW_HEIGHT = 22;
const LABEL_HEIGHT = 14;
const MIN_SIZE_WITH_GAP = 6;
const MAX_LEVEL = 9;

const { caseIds, rows, rate, caseUrlPrefix } = JSON.parse(document.getElementById("matrix-data").textContent);
const container = document.querySelector("[data-matrix]");
const canvas = container.querySelector("canvas");
const rowHeight = Math.max(MIN_ROW_HEIGHT, Math.min(MAX_ROW_HEIGHT, Math.floor(TARGET_HEIGHT / rows.length)));

function getLegendColor(name) {
  const { backgroundColor } = getComputedStyle(document.querySelector(`[data-color=${name}]`));
  return backgroundColor.match(/[\d.]+/g).map(Number);
}

/** Return the [red, green, blue] of each character that `cells` can contain. */
function buildPalette() {
  const [worst, best] = [getLegendColor("worst"), getLegendColor("best")];
  const palette = { "?": getLegendColor("unscored"), ".": getLegendColor("missing") };
  for (let level = 0; level <= MAX_LEVEL; level++) {
    palette[level] = worst.map((value, channel) => value + ((best[channel] - value) * level) / MAX_LEVEL);
  }
  return palette;
}

/** Return an image with one pixel per row and column. A column that covers several cases has their mean color. */
function buildImage(columnCount, palette) {
  const image = new ImageData(columnCount, rows.length);
  rows.forEach(({ cells }, rowIndex) => {
    for (let column = 0; column < columnCount; column++) {
      const start = Math.floor((column * cells.length) / columnCount);
      const end = Math.floor(((column + 1) * cells.length) / columnCount);
      const offset = 4 * (rowIndex * columnCount + column);
      for (let channel = 0; channel < 3; channel++) {
        let sum = 0;
        for (let index = start; index < end; index++) sum += palette[cells[index]][channel];
        image.data[offset + channel] = sum / (end - start);
      }
      image.data[offset + 3] = 255;
    }
  });
  const source = new OffscreenCanvas(columnCount, rows.length);
  source.getContext("2d").putImageData(image, 0, 0);
  return source;
}

function drawMatrix() {
  canvas.width = Math.max(1, Math.round(canvas.clientWidth * devicePixelRatio));
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  const { width, height } = canvas;
  const context = canvas.getContext("2d");
  context.imageSmoothingEnabled = false;
  context.drawImage(buildImage(Math.min(caseIds.length, width), buildPalette()), 0, 0, width, height);

  const gap = Math.round(devicePixelRatio);
  if (rowHeight >= MIN_SIZE_WITH_GAP) {
    for (let row = 1; row < rows.length; row++) {
      context.clearRect(0, Math.round((row * height) / rows.length), width, gap);
    }
  }
  if (canvas.clientWidth / caseIds.length >= MIN_SIZE_WITH_GAP) {
    for (let column = 1; column < caseIds.length; column++) {
      context.clearRect(Math.round((column * width) / caseIds.length), 0, gap, height);
    }
  }
  container.ariaBusy = "false";
}

/** Label every row, or every nth one if the rows are lower than a line of text. */
function renderLabels() {
  const step = Math.ceil(LABEL_HEIGHT / rowHeight);
  const labels = rows
    .filter((_, index) => index % step === 0)
    .map(({ rank, name, harness, model }) => {
      const label = createElement(
        "div",
        { title: `${harness} · ${model}` },
        createElement("span", { className: "rank" }, rank ?? "–"),
        name,
        createElement("small", {}, ` ${model}`),
      );
      label.style.height = `${step * rowHeight}px`;
      label.style.lineHeight = `${step > 1 ? LABEL_HEIGHT : rowHeight}px`;
      return label;
    });
  container.querySelector(".matrix-labels").replaceChildren(...labels);
}

function findCell({ offsetX, offsetY }) {
  const toIndex = (fraction, count) => Math.max(0, Math.min(count - 1, Math.floor(fraction * count)));
  return {
    row: rows[toIndex(offsetY / canvas.clientHeight, rows.length)],
    column: toIndex(offsetX / canvas.clientWidth, caseIds.length),
  };
}

function describeCell(character) {
  const labels = { "?": "Unscored", ".": "Not attempted" };
  if (rate) return { ...labels, 0: "Failed", [MAX_LEVEL]: "Passed" }[character] ?? "Passed some trials";
  return labels[character] ?? `Level ${character}, from 0 (worst) to ${MAX_LEVEL} (best)`;
}

function showCellTooltip(event) {
  const { row, column } = findCell(event);
  const fields = { Result: describeCell(row.cells[column]), Harness: row.harness, Model: row.model, Rank: row.rank };
  showTooltip(canvas, { x: event.offsetX, y: event.offsetY }, { title: caseIds[column], fields });
}

canvas.style.height = `${rowHeight * rows.length}px`;
renderLabels();
new ResizeObserver(drawMatrix).observe(canvas);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawMatrix);
canvas.addEventListener("pointermove", showCellTooltip);
canvas.addEventListener("pointerleave", hideTooltip);
canvas.addEventListener("click", (event) => {
  location.href = caseUrlPrefix + encodeURIComponent(caseIds[findCell(event).column]);
});
