// Progressive enhancements loaded on every page.

import { delegateEvent } from "../lib/events.js";
import { enhanceFilterBar } from "../lib/filter_bar.js";

const REFRESH_INTERVAL_MS = 2000;
const COPIED_LABEL_DURATION_MS = 1500;
const FOCUSABLE_SELECTOR = "a, button, input, select, summary, [tabindex]";

function closeMenusOnOutsideClick({ target }) {
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (!menu.contains(target)) menu.open = false;
  }
}

function closeMenuOnEscape(menu, { key }) {
  if (key !== "Escape") return;
  menu.open = false;
  menu.querySelector("summary").focus();
}

function updateCompareBar({ form }) {
  const selectedCount = form.querySelectorAll("input[name=run]:checked").length;
  const messagesByCount = { 0: "", 1: "Select one more row", 2: "Two rows selected" };
  const selectAll = form.querySelector("[data-select-all]"); // present where the selection can also be edited
  form.querySelector("[data-selection-bar] span").textContent = selectAll
    ? `${selectedCount} selected`
    : (messagesByCount[selectedCount] ?? "Select only two rows");
  form.querySelector("[data-selection-bar] button").disabled =
    selectedCount !== 2 || form.querySelector("[data-incomparable]:checked") !== null;
  if (selectAll) selectAll.checked = form.querySelector("input[name=run]:not(:checked)") === null;
}

function selectAllRows(checkbox) {
  for (const input of checkbox.form.querySelectorAll("input[name=run]")) input.checked = checkbox.checked;
  updateCompareBar(checkbox);
}

/** Copy the button's `data-copy` value or, if that is empty, the value of the preceding input. */
async function copyToClipboard(button) {
  const input = button.dataset.copy ? null : button.previousElementSibling;
  input?.select();
  if (!navigator.clipboard) return; // unavailable over plain HTTP; the user can still copy the selection
  await navigator.clipboard.writeText(input?.value ?? button.dataset.copy);
  button.dataset.label ??= button.textContent;
  button.textContent = "Copied";
  setTimeout(() => {
    button.textContent = button.dataset.label;
  }, COPIED_LABEL_DURATION_MS);
}

function toggleTraceEvents(button) {
  const shouldExpand = button.textContent === "Expand all";
  for (const details of document.querySelectorAll(".trace details")) details.open = shouldExpand;
  button.textContent = shouldExpand ? "Collapse all" : "Expand all";
}

function addFormRow({ form }) {
  const lastRow = [...form.querySelectorAll("[data-repeat]")].at(-1);
  const newRow = lastRow.cloneNode(true);
  for (const input of newRow.querySelectorAll("input")) input.value = "";
  lastRow.after(newRow);
  newRow.querySelector("input").focus();
}

/** The filter bar is moved to `newContent`, so that it keeps what the user is typing. */
function replaceKeepingFocus(content, newContent) {
  const focused = document.activeElement;
  const focusedIndex = [...content.querySelectorAll(FOCUSABLE_SELECTOR)].indexOf(focused);
  const filterBar = content.querySelector("[data-filter-bar]");
  if (filterBar) newContent.querySelector("[data-filter-bar]")?.replaceWith(filterBar);
  content.replaceWith(newContent);
  if (focusedIndex < 0) return;
  const target = focused.isConnected ? focused : newContent.querySelectorAll(FOCUSABLE_SELECTOR)[focusedIndex];
  target?.focus({ preventScroll: true });
}

/** Replace the `data-refresh` element with its current version, repeating until a response no longer has one. */
async function pollLiveContent() {
  const content = document.querySelector("[data-refresh]");
  if (!content) return;
  if (!content.querySelector(".menu[open], [data-edit][open]") && !document.hidden) {
    const response = await fetch(location.href).catch(() => null); // the next poll retries a network error
    if (response?.status === 404 || response?.redirected) {
      location.reload();
      return;
    }
    if (response?.ok) {
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      const newContent = page.querySelector("main > div");
      if (newContent.textContent !== content.textContent) replaceKeepingFocus(content, newContent);
    }
  }
  setTimeout(pollLiveContent, REFRESH_INTERVAL_MS);
}

function scrollToCurrentTab() {
  const tab = document.querySelector(".tabs [aria-current]");
  if (tab) tab.parentElement.scrollLeft = tab.offsetLeft - window.innerWidth / 3;
}

window.addEventListener("pageshow", () => {
  const selectedRow = document.querySelector("input[name=run]:checked"); // Back also restores the selection
  if (selectedRow) updateCompareBar(selectedRow);
});
enhanceFilterBar();
document.addEventListener("click", closeMenusOnOutsideClick);
delegateEvent("keydown", ".menu[open]", closeMenuOnEscape);
delegateEvent("change", "input[name=run]", updateCompareBar);
delegateEvent("change", "[data-select-all]", selectAllRows);
delegateEvent("click", "[data-copy]", copyToClipboard);
delegateEvent("click", "[data-expand]", toggleTraceEvents);
delegateEvent("click", "[data-add-row]", addFormRow);

scrollToCurrentTab();
setTimeout(pollLiveContent, REFRESH_INTERVAL_MS);
