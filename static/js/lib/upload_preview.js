// The corrections that the user makes in an upload's preview, by file path.

/** @typedef {{headline?: string, directions: Object<string, boolean>, columns: Object<string, string>}} Correction */

/** @type {Map<string, Correction>} */
const correctionsByPath = new Map();

export function clearCorrections() {
  correctionsByPath.clear();
}

export function hasCorrections() {
  return correctionsByPath.size > 0;
}

export function encodeCorrections() {
  return JSON.stringify(Object.fromEntries(correctionsByPath));
}

/** Record the value of a `data-correction` control for every file of its group. */
export function recordCorrection(select) {
  const { correction: kind, name } = select.dataset;
  for (const { value: path } of select.closest("[data-preview-group]").querySelectorAll("[data-path]")) {
    const correction = correctionsByPath.get(path) ?? { directions: {}, columns: {} };
    if (kind === "headline") {
      correction.headline = select.value || undefined;
    } else if (kind === "directions") {
      correction.directions = { ...correction.directions, [name]: select.value === "lower" };
    } else {
      correction.columns = { ...correction.columns, [name]: select.value || undefined };
      if (correction.headline === name) delete correction.headline; // it may no longer be a metric
    }
    correctionsByPath.set(path, correction);
  }
}

function getFirstPath(select) {
  return select.closest("[data-preview-group]").querySelector("[data-path]").value;
}

/** Identify a control across previews, in which its index can differ. */
function getControlKey(select) {
  return JSON.stringify([getFirstPath(select), select.dataset.correction, select.dataset.name]);
}

/** Replace the content of `container` with the server's HTML, and keep the focus on the same control. */
export function showPreview(container, html) {
  const focusedSelect = container.querySelector("select:focus");
  const focusedKey = focusedSelect && getControlKey(focusedSelect);
  container.innerHTML = html; // from the server's template, which escapes every value
  for (const select of container.querySelectorAll("select")) {
    // The preview of a rejected file has no roles, but the user must see the ones that are being sent.
    const role = correctionsByPath.get(getFirstPath(select))?.columns[select.dataset.name];
    if (select.dataset.correction === "columns" && typeof role === "string") select.value = role;
    if (getControlKey(select) === focusedKey) select.focus();
  }
  container.querySelector("[data-reset-corrections]").hidden = !hasCorrections();
}
