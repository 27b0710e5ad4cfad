// The filter bar applies a choice at once. A change by typing or by arrow keys waits for Enter or for the Apply button.

import { delegateEvent } from "./events.js";

const DATASET_INDEPENDENT_PARAMS = ["view", "window", "order", "q"];
const CHART_CONTROL_PARAM_PATTERN = /^(order|\w+Display)$/;
const CONTROL_SELECTOR = "[data-filter-bar] :is(select, input:not([type=checkbox]))";

let isKeyPressed = false;

function hasChanged(select) {
  return select instanceof HTMLSelectElement && !select.selectedOptions[0]?.defaultSelected && hasDefault(select);
}

/** Without a `selected` attribute, the first option is the one that the page was rendered with. */
function hasDefault(select) {
  return select.selectedIndex > 0 || select.querySelector("[selected]") !== null;
}

function handleChange({ form }) {
  if (isKeyPressed) form.querySelector("[data-no-script]")?.removeAttribute("data-no-script");
  else form.requestSubmit();
}

function handleKeyDown(control, event) {
  // These keys open a picker, whose choice is applied at once.
  isKeyPressed = !(event.altKey || [" ", "Enter", "Tab"].includes(event.key));
  if (event.key === "Enter" && hasChanged(control)) {
    event.preventDefault();
    control.form.requestSubmit();
  }
}

/** Add the parameters that the chart controls set after the page was rendered, and remove those that no longer apply. */
function normalizeFilterData(form, { formData }) {
  for (const [name, value] of new URLSearchParams(location.search)) {
    if (CHART_CONTROL_PARAM_PATTERN.test(name)) formData.set(name, value);
  }
  // Versions, metrics, harnesses and runs are specific to a dataset, and another version can lack the metric.
  const hasOtherDataset = hasChanged(form.elements.dataset);
  if (hasChanged(form.elements.datasetVersion)) formData.delete("metric");
  for (const [name, value] of [...formData]) {
    const isObsolete = hasOtherDataset && name !== "dataset" && !DATASET_INDEPENDENT_PARAMS.includes(name);
    if (value === "" || isObsolete) formData.delete(name);
  }
}

/** A menu that is closed without Apply discards its ticks, so that the next change does not submit them. */
function resetClosedMenu({ target: menu }) {
  if (!menu.matches?.("[data-filter-bar] .menu") || menu.open) return;
  for (const checkbox of menu.querySelectorAll("input")) checkbox.checked = checkbox.defaultChecked;
}

export function enhanceFilterBar() {
  delegateEvent("change", CONTROL_SELECTOR, handleChange);
  delegateEvent("keydown", CONTROL_SELECTOR, handleKeyDown);
  for (const type of ["keyup", "pointerdown"]) {
    document.addEventListener(type, () => {
      isKeyPressed = false;
    });
  }
  delegateEvent("formdata", "[data-filter-bar]", normalizeFilterData);
  document.addEventListener("toggle", resetClosedMenu, { capture: true }); // the event does not bubble
  // After Back, the browser restores the controls as they were when the user left, which no longer matches the URL.
  window.addEventListener("pageshow", ({ persisted }) => {
    if (persisted) document.querySelector("[data-filter-bar]")?.reset();
  });
}
