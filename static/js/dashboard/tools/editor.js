// Shows validation errors beside the fields. The form is never replaced, so no input is lost.
import { on } from "../../base.js";
import { findRow } from "./builder.js";
import { removeRow, selectTab } from "./controls.js";

const form = document.getElementById("tool");
const editedFields = new Set();
let showAll = "saved" in form.dataset;
let hasUnsavedChanges = false;

function clearErrors() {
  for (const note of form.querySelectorAll(".problem[id]")) note.remove();
  for (const field of form.querySelectorAll("[name][aria-invalid]")) {
    field.removeAttribute("aria-invalid");
    field.removeAttribute("aria-errormessage");
  }
}

function showError(error, index) {
  const { field: name, jsonPath } = error.dataset;
  const field = form.elements[name];
  const note = error.cloneNode(true);
  note.id = `problem-${index}`;
  const container = form.querySelector(`[data-problems="${name}"]`) ?? field?.closest?.(".field");
  const row = jsonPath && !document.getElementById("builder").hidden && findRow(jsonPath);
  if (row) row.querySelector(":scope > [data-others]").after(note);
  else (container ?? form.querySelector("[data-problems='']")).append(note);
  field?.setAttribute?.("aria-invalid", "true");
  field?.setAttribute?.("aria-errormessage", note.id);
  const details = note.closest("details");
  if (details) details.open = true;
}

function showErrors() {
  clearErrors();
  const errors = [...document.querySelectorAll("#findings .problem")];
  errors.filter(({ dataset }) => showAll || editedFields.has(dataset.field)).forEach(showError);
}

on("input", "#tool [name]", (field) => {
  editedFields.add(field.name);
  hasUnsavedChanges = true;
});
on("htmx:afterSettle", "#findings", showErrors);
on("htmx:afterSettle", "#conflict, #outcome, #verdict", (panel) => panel.scrollIntoView({ block: "nearest" }));
on("click", "#tool [role=tab]", showErrors);

// Sent by the server when it cannot save or test the tool as it stands.
document.addEventListener("validation-failed", () => {
  showAll = true;
  showErrors();
  const firstError = form.querySelector(".problem[id]");
  firstError?.scrollIntoView({ block: "center" });
  firstError?.parentElement.querySelector("input, select, textarea")?.focus({ preventScroll: true });
});

// Update the placement row of a renamed parameter, keeping the old name as the one sent to the API.
document.addEventListener("parameter-renamed", ({ detail: { from, to } }) => {
  const argument = [...form.querySelectorAll("[name$=-argument]")].find((input) => input.value === from);
  const row = argument?.closest(".config-row");
  if (!row) return;
  if (to === null) return removeRow(row);
  row.querySelector("[name$=-name]").value ||= from;
  argument.value = to;
});

// Enter in a field would submit and publish an incomplete tool.
on("keydown", "#tool input", (_, event) => event.key === "Enter" && event.preventDefault());

on("click", "[data-position]", (button) => {
  const source = form.elements.parameters;
  selectTab(document.getElementById("schema-tab"));
  source.focus();
  source.setSelectionRange(button.dataset.position, Number(button.dataset.position) + 1);
});

on("htmx:beforeOnLoad", "#tool", (_, { detail }) => {
  if (detail.xhr.getResponseHeader("HX-Redirect")) hasUnsavedChanges = false;
});
addEventListener("beforeunload", (event) => hasUnsavedChanges && event.preventDefault());

on("click", "[data-test-with]", (button) => {
  const raw = document.getElementById("id_argument-raw");
  selectTab(document.getElementById("test-tab"));
  raw.value = button.dataset.testWith;
  raw.closest("details").open = true;
  raw.focus();
});
