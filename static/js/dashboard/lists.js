// Row selection and the bulk action dialog of every dashboard list.
const ROW_CHECKBOX = "#list [name=ids]";
let anchorCheckbox = null; // where a Shift-click range starts

const getRowCheckboxes = () => [...document.querySelectorAll(ROW_CHECKBOX)];

function updateSelection() {
  const form = document.getElementById("bulk-actions");
  if (!form) return;
  const checkboxes = getRowCheckboxes();
  const selectedCount = checkboxes.filter((checkbox) => checkbox.checked).length;
  const isPageSelected = selectedCount === checkboxes.length;
  const allMatches = form.elements.all_matches;
  if (allMatches && !isPageSelected) allMatches.checked = false;
  Object.assign(document.getElementById("select-page"), { checked: isPageSelected, indeterminate: selectedCount > 0 && !isPageSelected });
  const counter = document.getElementById("selected-count");
  counter.textContent = allMatches?.checked ? counter.dataset.total : selectedCount;
  form.hidden = selectedCount === 0;
}

function setChecked(checkboxes, isChecked) {
  for (const checkbox of checkboxes) checkbox.checked = isChecked;
  updateSelection();
}

document.addEventListener("click", ({ target, shiftKey }) => {
  const checkboxes = getRowCheckboxes();
  if (target.matches(ROW_CHECKBOX)) {
    const rangeStart = shiftKey && anchorCheckbox?.isConnected ? anchorCheckbox : target;
    const indexes = [rangeStart, target].map((checkbox) => checkboxes.indexOf(checkbox));
    anchorCheckbox = target;
    setChecked(checkboxes.slice(Math.min(...indexes), Math.max(...indexes) + 1), target.checked);
  } else if (target.matches("#select-page")) setChecked(checkboxes, target.checked);
  else if (target.matches("[name=all_matches]")) setChecked(checkboxes, true);
  else if (target.closest("#clear-selection")) setChecked(checkboxes, false);
});

document.addEventListener("keydown", (event) => {
  if (document.querySelector("dialog[open]") || event.target.matches("input:not([type=checkbox]), select, textarea")) return;
  const search = document.querySelector("main [type=search]");
  if (event.key === "Escape") setChecked(getRowCheckboxes(), false);
  else if (event.key === "/" && search) {
    event.preventDefault();
    search.select();
  }
});

document.addEventListener("htmx:afterSwap", ({ target }) => {
  if (target.id !== "bulk-dialog") return;
  if (!target.open) target.showModal();
  target.onclose = target.querySelector("[data-reload-on-close]") ? () => location.reload() : null;
});

// An open modal dialog would cover the error toast.
document.addEventListener("htmx:afterRequest", ({ target, detail }) => {
  if (!detail.successful) target.closest("#bulk-dialog")?.close();
});
