// Protects the input of every POST form. The server ignores a repeated submission; this avoids sending one.

const SUBMIT_LOCK_MS = 15_000; // the user may stop the navigation, which fires no event
const TOKEN_SELECTOR = "input[name=csrfmiddlewaretoken]";
const UNSAVED_INPUT_PROMPT = "Another form on this page has changes that are not saved. Continue and discard them?";

function setSubmitting(form, isSubmitting) {
  form.toggleAttribute("data-submitting", isSubmitting);
  // Not `disabled`, which would drop the button's value from the submission, and its focus.
  for (const button of form.querySelectorAll("button")) button.ariaDisabled = isSubmitting ? "true" : null;
}

function isControlChanged(control) {
  if (control.options) {
    const defaultIndex = [...control.options].findIndex((option) => option.defaultSelected);
    return control.selectedIndex !== Math.max(0, defaultIndex);
  }
  if (["checkbox", "radio"].includes(control.type)) return control.checked !== control.defaultChecked;
  return control.value !== control.defaultValue;
}

function hasUnsavedInput(form) {
  const controls = form.querySelectorAll("input:not([type=hidden], [readonly]), select:has(option), textarea");
  return form.method === "post" && !form.closest(".confirm") && [...controls].some(isControlChanged);
}

function handleSubmit(event) {
  const form = event.target;
  if (event.defaultPrevented || form.method !== "post") return;
  const discardsInput = [...document.forms].some((other) => other !== form && hasUnsavedInput(other));
  if (form.hasAttribute("data-submitting") || (discardsInput && !confirm(UNSAVED_INPUT_PROMPT))) {
    event.preventDefault();
    return;
  }
  setSubmitting(form, true);
  setTimeout(() => setSubmitting(form, false), SUBMIT_LOCK_MS);
  if (!form.querySelector("[type=password]")) {
    history.replaceState({ ...history.state, formToken: form.querySelector(TOKEN_SELECTOR)?.value }, "");
  }
}

/** Back can load the page again with the old input and a new token, which the server would take for a new form. */
function restoreFormToken() {
  const isHistoryNavigation = performance.getEntriesByType("navigation")[0]?.type === "back_forward";
  if (!isHistoryNavigation || !history.state?.formToken) return;
  for (const input of document.querySelectorAll(TOKEN_SELECTOR)) input.value = history.state.formToken;
}

function closeConfirmation({ target }) {
  const confirmation = target.closest(".confirm");
  if (!confirmation || !target.matches("[data-cancel]")) return;
  confirmation.open = false;
  confirmation.querySelector("summary").focus();
}

window.addEventListener("submit", handleSubmit);
window.addEventListener("pageshow", ({ persisted }) => {
  if (!persisted) return;
  for (const form of document.querySelectorAll("[data-submitting]")) setSubmitting(form, false);
});
document.addEventListener("click", closeConfirmation);
restoreFormToken();
