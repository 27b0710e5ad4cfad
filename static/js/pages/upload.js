// The upload page: accepts dropped files and directories, previews them, and shows each import report
// as the server streams it.

import { formatCount, formatQuantity } from "../lib/format.js";
import { clearCorrections, encodeCorrections, recordCorrection, showPreview } from "../lib/upload_preview.js";

/** @typedef {{path: string, file: File}} Upload */

const REPORT_END_TAG = "</li>";
const MAX_PREVIEW_BYTES = 256 * 2 ** 20; // each preview uploads the files again
const PREVIEW_DELAY_MS = 600;

const form = document.querySelector("[data-upload]");
const dropZone = form.querySelector("[data-drop]");
const fileInput = form.querySelector("#files");
const directoryInput = form.querySelector("[webkitdirectory]");
const progressBar = form.querySelector("progress");
const statusText = form.querySelector("[data-status]");
const submitButton = form.querySelector("button.primary");
const preview = form.querySelector("[data-preview]");
const reportList = document.querySelector("[data-reports]");

/** @type {Upload[]} */
let selectedUploads = [];
/** @type {XMLHttpRequest | undefined} */
let previewRequest;
let previewTimer;

function clearInputs() {
  fileInput.value = "";
  directoryInput.value = "";
}

function computeSelectedBytes() {
  return selectedUploads.reduce((sum, { file }) => sum + file.size, 0);
}

function formatFileSize(bytes) {
  return bytes < 2 ** 20 ? `${Math.ceil(bytes / 2 ** 10)} KB` : `${(bytes / 2 ** 20).toFixed(1)} MB`;
}

function selectUploads(uploads) {
  selectedUploads = uploads;
  const size = formatFileSize(computeSelectedBytes());
  form.querySelector("[data-selection-summary]").textContent =
    `${formatQuantity(uploads.length, "file")} ready, ${size}`;
  clearCorrections();
  preview.replaceChildren();
  requestPreview();
}

function selectInputFiles(input) {
  const uploads = Array.from(input.files, (file) => ({ path: file.webkitRelativePath || file.name, file }));
  // As in a dropped directory, hidden entries such as .git are omitted.
  selectUploads(uploads.filter(({ path }) => !path.includes("/.")));
}

/**
 * List the files at or under a FileSystemEntry, skipping the hidden entries of directories.
 *
 * @returns {Promise<Upload[]>}
 */
async function listEntryUploads(entry) {
  if (entry.isFile) {
    const file = await new Promise((resolve, reject) => entry.file(resolve, reject));
    return [{ path: entry.fullPath.slice(1), file }];
  }
  const reader = entry.createReader();
  const uploadsByChild = [];
  while (true) {
    // readEntries returns one batch per call, then an empty one.
    const batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (batch.length === 0) return uploadsByChild.flat();
    const children = batch.filter(({ name }) => !name.startsWith("."));
    uploadsByChild.push(...(await Promise.all(children.map(listEntryUploads))));
  }
}

/** Call this during the drop event, because a DataTransferItem is unreadable afterward. */
async function listItemUploads(item) {
  const entry = item.webkitGetAsEntry();
  if (entry) return listEntryUploads(entry);
  const file = item.getAsFile();
  return [{ path: file.name, file }];
}

async function handleDrop(event) {
  event.preventDefault();
  dropZone.classList.remove("drag-over");
  clearInputs();
  const items = [...event.dataTransfer.items].filter(({ kind }) => kind === "file");
  const uploadsByItem = await Promise.all(items.map(listItemUploads));
  selectUploads(uploadsByItem.flat());
}

/** Format as "1 refused, 2 imported". */
function formatOutcomeCounts() {
  const reportsByOutcome = Map.groupBy(
    reportList.querySelectorAll("[data-outcome]"),
    (report) => report.dataset.outcome,
  );
  return [...reportsByOutcome].map(([outcome, reports]) => `${formatCount(reports.length)} ${outcome}`).join(", ");
}

function getErrorMessage(request) {
  if (request.getResponseHeader("Content-Type")?.includes("json")) return JSON.parse(request.responseText).message;
  if (request.status === 0) return "The connection was lost.";
  return `The server returned HTTP ${request.status}. Reload the page and try again.`;
}

/** Return false for an error response, and for a redirect such as the one to the sign-in page. */
function isReportStream(request) {
  return request.status === 200 && request.responseURL === form.action;
}

function setBusy(isBusy) {
  progressBar.hidden = !isBusy;
  submitButton.disabled = isBusy;
}

function buildFormData() {
  const formData = new FormData(form);
  formData.delete("files");
  formData.set("corrections", encodeCorrections());
  for (const { path, file } of selectedUploads) {
    formData.append("files", file);
    formData.append("paths", path);
  }
  return formData;
}

function showImportResult(request) {
  statusText.textContent = isReportStream(request)
    ? `Done: ${formatOutcomeCounts() || "no runs"}.`
    : getErrorMessage(request);
  reportList.prepend(...reportList.querySelectorAll("[data-outcome=refused]"));
  // Expand the import options if a report refers to one of them.
  if (reportList.querySelector("[data-option-hint]")) form.querySelector("details").open = true;
  setBusy(false);
}

/** Post the form, and show the progress. `modeHeader` selects the response. */
function postUploads(modeHeader, serverStatusText) {
  const request = new XMLHttpRequest(); // fetch does not report upload progress
  request.upload.addEventListener("progress", ({ loaded, total }) => {
    progressBar.value = loaded / total;
  });
  request.upload.addEventListener("load", () => {
    progressBar.removeAttribute("value"); // makes it indeterminate
    statusText.textContent = serverStatusText;
  });
  reportList.replaceChildren();
  setBusy(true);
  statusText.textContent = "Uploading…";
  request.open("POST", form.action);
  request.setRequestHeader(modeHeader, "1");
  request.setRequestHeader("Accept", "application/json");
  request.send(buildFormData());
  return request;
}

function requestPreview() {
  previewRequest?.abort();
  if (!validateSelection()) {
    preview.replaceChildren();
    return;
  }
  if (computeSelectedBytes() > MAX_PREVIEW_BYTES) {
    preview.replaceChildren();
    statusText.textContent = `There is no preview above ${formatFileSize(MAX_PREVIEW_BYTES)}.`;
    return;
  }
  const request = postUploads("Everdict-Preview", "Reading…");
  previewRequest = request;
  request.addEventListener("loadend", () => {
    setBusy(false);
    statusText.textContent = isReportStream(request) ? "" : getErrorMessage(request);
    if (isReportStream(request)) showPreview(preview, request.responseText);
    if (preview.querySelector("[data-option-hint]")) form.querySelector("details").open = true;
  });
}

function sendUploads() {
  const request = postUploads("Everdict-Stream", "Importing…");
  let renderedLength = 0;

  function renderNewReports() {
    const lastTagIndex = request.responseText.lastIndexOf(REPORT_END_TAG);
    if (!isReportStream(request) || lastTagIndex < renderedLength) return;
    const completeLength = lastTagIndex + REPORT_END_TAG.length;
    // The HTML comes from the server's template, which escapes every value.
    reportList.insertAdjacentHTML("beforeend", request.responseText.slice(renderedLength, completeLength));
    renderedLength = completeLength;
    statusText.textContent = `Importing… ${formatOutcomeCounts()}`;
  }

  request.addEventListener("progress", renderNewReports);
  request.addEventListener("loadend", () => {
    renderNewReports();
    showImportResult(request);
  });
  preview.replaceChildren();
}

function validateSelection() {
  const maxBytes = Number(form.dataset.limit);
  if (selectedUploads.length === 0) {
    statusText.textContent = "Choose or drop at least one file.";
    return false;
  }
  if (computeSelectedBytes() > maxBytes) {
    statusText.textContent = `The files exceed the limit of ${formatFileSize(maxBytes)}. Zip them, or use everdict ingest.`;
    return false;
  }
  return true;
}

function handleSubmit(event) {
  event.preventDefault();
  clearTimeout(previewTimer);
  previewRequest?.abort();
  if (validateSelection()) sendUploads();
}

for (const input of [fileInput, directoryInput]) {
  // Selecting the same files again fires `change` only if the input was cleared.
  input.addEventListener("click", clearInputs);
  input.addEventListener("change", () => selectInputFiles(input));
}
form.querySelector("[data-choose-directory]").addEventListener("click", () => directoryInput.click());
// After Back, the browser restores the input's files without a `change` event.
window.addEventListener("pageshow", () => {
  if (selectedUploads.length === 0 && fileInput.files.length > 0) selectInputFiles(fileInput);
});
window.addEventListener("dragover", (event) => {
  event.preventDefault();
  dropZone.classList.add("drag-over");
});
window.addEventListener("dragleave", () => dropZone.classList.remove("drag-over"));
window.addEventListener("drop", handleDrop);
form.addEventListener("submit", handleSubmit);
preview.addEventListener("change", ({ target }) => {
  recordCorrection(target);
  requestPreview();
});
preview.addEventListener("click", ({ target }) => {
  if (!target.matches("[data-reset-corrections]")) return;
  clearCorrections();
  requestPreview();
});
// On a pause in typing, and not on `change`: that fires when Import is pressed, and would disable it before the click.
form.querySelector("details").addEventListener("input", () => {
  clearTimeout(previewTimer);
  if (selectedUploads.length > 0) previewTimer = setTimeout(requestPreview, PREVIEW_DELAY_MS);
});
