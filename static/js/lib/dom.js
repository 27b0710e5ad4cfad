// DOM helpers. Strings are always inserted as text nodes, never parsed as HTML.

const VIEWPORT_MARGIN = 4; // pixels
const TOOLTIP_OFFSET = 24; // pixels

/** Create an element with `properties` and `children`. Null and undefined children are skipped. */
export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child != null));
  return element;
}

export function createLink(href, text) {
  return createElement("a", { href }, text);
}

/**
 * Create a table inside a scrollable container.
 *
 * @param {string[]} headings
 * @param {(string | Node)[][]} rows
 * @param {number} textColumnCount The number of leading, left-aligned columns. The others are numeric.
 */
export function createTable(headings, rows, textColumnCount = 1) {
  function createRow(cellTag, values) {
    const cells = values.map((value, index) =>
      createElement(cellTag, { className: index < textColumnCount ? "name" : "num" }, value),
    );
    return createElement("tr", {}, ...cells);
  }

  const head = createElement("thead", {}, createRow("th", headings));
  const body = createElement("tbody", {}, ...rows.map((row) => createRow("td", row)));
  return createElement("div", { className: "table", tabIndex: 0 }, createElement("table", {}, head, body));
}

/**
 * Fill the chart section's collapsed data table with `buildTable()` when it is first opened.
 *
 * @returns {() => void} A function that invalidates the table. An open table is rebuilt immediately.
 */
export function attachDataTable(section, buildTable) {
  const details = section.querySelector("[data-table]");
  const renderTable = () => details.replaceChildren(details.querySelector("summary"), buildTable());

  details.addEventListener("toggle", () => {
    if (details.open && !details.querySelector(".table")) renderTable();
  });
  return () => {
    if (details.open) renderTable();
    else details.querySelector(".table")?.remove();
  };
}

const tooltip = createElement("div", { className: "tooltip", role: "status", hidden: true });
document.querySelector("main").append(tooltip);

/**
 * Show the tooltip beside a position on `canvas`, keeping it inside the viewport.
 *
 * @param {HTMLCanvasElement} canvas
 * @param {{x: number, y: number}} position Relative to the canvas.
 * @param {{title: string, fields: Record<string, ?string>}} content Null and undefined fields are omitted.
 */
export function showTooltip(canvas, { x, y }, { title, fields }) {
  const items = Object.entries(fields)
    .filter(([, value]) => value != null)
    .flatMap(([name, value]) => [createElement("dt", {}, name), createElement("dd", {}, value)]);
  tooltip.replaceChildren(createElement("b", {}, title), createElement("dl", { className: "field-list" }, ...items));
  tooltip.hidden = false;
  tooltip.style.left = "0"; // so that the previous position does not constrain the measured width

  const canvasRect = canvas.getBoundingClientRect();
  const anchorX = canvasRect.left + x;
  const anchorY = canvasRect.top + y;
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const fitsOnRight = anchorX + TOOLTIP_OFFSET + width + VIEWPORT_MARGIN < window.innerWidth;
  const left = fitsOnRight ? anchorX + TOOLTIP_OFFSET : anchorX - TOOLTIP_OFFSET - width;
  const top = Math.min(anchorY - height / 2, window.innerHeight - height - VIEWPORT_MARGIN);
  tooltip.style.left = `${Math.max(VIEWPORT_MARGIN, left)}px`;
  tooltip.style.top = `${window.scrollY + Math.max(VIEWPORT_MARGIN, top)}px`;
}

export function hideTooltip() {
  tooltip.hidden = true;
}
