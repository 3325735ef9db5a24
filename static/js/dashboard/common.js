// Behaviour that the dashboard's forms share.
import { on } from "../base.js";

export const queryAll = (selector, root = document) => [...root.querySelectorAll(selector)];

// Searching a list

export function filterOptions(root) {
  const words = root.querySelector("[type=search]").value.toLowerCase().split(/\s+/);
  const options = queryAll(".option", root);
  for (const option of options) {
    const text = option.textContent.toLowerCase();
    option.hidden = !words.every((word) => text.includes(word));
  }
  root.querySelector("[data-no-match]")?.toggleAttribute("hidden", options.some((option) => !option.hidden));
}

on("input", "[data-filter] [type=search]", (search) => filterOptions(search.closest("[data-filter]")));
// Enter in a search box must not publish the form around it.
on("keydown", "[data-filter] [type=search]", (search, event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  search.closest("[data-filter]").querySelector("button.option:not([hidden]), .option:not([hidden]) input")?.focus();
});

// Leaving a form with unsaved changes asks first.

on("input", "[data-guard-unsaved]", (form, { target }) => {
  if (target.name) form.dataset.guardUnsaved = "changed";
});
on("submit", "[data-guard-unsaved]", (form) => (form.dataset.guardUnsaved = ""));
addEventListener("beforeunload", (event) => {
  if (document.querySelector("[data-guard-unsaved=changed]")) event.preventDefault();
});

document.querySelector("[aria-invalid=true]")?.focus();
