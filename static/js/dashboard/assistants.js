// The assistant form.
import { on } from "../base.js";
import { queryAll } from "./common.js";

// Fallbacks

on("click", "[data-add-fallback]", ({ form }) => {
  const row = document.getElementById("new-fallback").content.firstElementChild.cloneNode(true);
  row.querySelector("select").value = form.elements.provider.value;
  document.getElementById("fallbacks").append(row);
  row.querySelector("select").focus();
});
on("click", "[data-remove-fallback]", (button) => {
  button.closest("li").remove();
  document.querySelector("[data-add-fallback]").focus();
});
on("click", "[data-move-up]", (button) => {
  const row = button.closest("li");
  row.after(row.previousElementSibling);
  if (!row.previousElementSibling) row.querySelector("select").focus();
});

// The tool picker

function updateToolSelection() {
  const counter = document.querySelector("#tool-picker [data-count]");
  if (!counter) return;
  const names = queryAll("#tool-picker :checked").map((checkbox) => checkbox.dataset.name);
  counter.textContent = counter.dataset.count.replace("#", names.length);
  counter.classList.toggle("over-limit", names.length > Number(counter.dataset.limit));

  const select = document.querySelector("[name=tool_choice]");
  const { value } = select;
  const label = select.closest("[data-named-choice]").dataset.namedChoice;
  for (const option of queryAll("[value^='tool:']", select)) option.remove();
  select.append(...names.map((name) => new Option(label.replace("#", name), `tool:${name}`)));
  select.value = value;
  select.value ||= "auto";
}

on("change", "#tool-picker [type=checkbox]", updateToolSelection);
on("click", "[data-choose-shown]", (button) => {
  for (const checkbox of queryAll("#tool-picker .option:not([hidden]) input")) checkbox.checked = button.dataset.chooseShown === "true";
  updateToolSelection();
});
updateToolSelection();
