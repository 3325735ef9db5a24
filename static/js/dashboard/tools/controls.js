// Small controls that the tool pages share.
import { on } from "../../base.js";

/** `data-when="kind:http,mcp auth_type:basic"` shows an element while every named field has one of its values. */
function updateConditionalFields(form) {
  for (const element of form.querySelectorAll("[data-when]")) {
    element.hidden = !element.dataset.when.split(" ").every((condition) => {
      const [name, values] = condition.split(":");
      return values.split(",").includes(form.elements[name].value);
    });
  }
}
on("input", "form", updateConditionalFields);
[...document.forms].forEach(updateConditionalFields);

export function selectTab(selectedTab) {
  for (const tab of selectedTab.parentElement.querySelectorAll("[role=tab]")) {
    tab.ariaSelected = String(tab === selectedTab);
    tab.tabIndex = tab === selectedTab ? 0 : -1;
    document.getElementById(tab.getAttribute("aria-controls")).hidden = tab !== selectedTab;
  }
}
on("click", "[role=tab]", selectTab);
on("keydown", "[role=tab]", (tab, { key }) => {
  const next = { ArrowLeft: tab.previousElementSibling, ArrowRight: tab.nextElementSibling }[key];
  if (!next) return;
  selectTab(next);
  next.focus();
});

// Rows of a Django formset

on("click", "[data-add-row]", (button) => {
  const total = button.form.elements[`${button.dataset.addRow}-TOTAL_FORMS`];
  const template = button.parentElement.querySelector("template");
  template.insertAdjacentHTML("beforebegin", template.innerHTML.replaceAll("__prefix__", total.value++));
  template.previousElementSibling.querySelector("input, select").focus();
});

export function removeRow(row) {
  const deleted = row.querySelector("[name$=-DELETE]");
  deleted.value = "on";
  row.hidden = true;
  deleted.dispatchEvent(new Event("input", { bubbles: true }));
}
on("click", "[data-remove-row]", (button) => {
  button.closest(".config-rows").querySelector("[data-add-row]").focus();
  removeRow(button.closest(".config-row"));
});

// Selecting import candidates

const getVisibleCheckboxes = (form) => [...form.querySelectorAll(".offer:not([hidden]) [name=take]")];

on("input", "[data-filter]", ({ form, value }) => {
  const query = value.trim().toLowerCase();
  for (const row of form.querySelectorAll(".offer")) row.hidden = !row.dataset.text.includes(query);
});
on("keydown", "[data-filter]", (_, event) => event.key === "Enter" && event.preventDefault());
on("click", "[data-pick]", (button) => {
  for (const checkbox of getVisibleCheckboxes(button.form)) checkbox.checked = button.dataset.pick === "all";
  button.dispatchEvent(new Event("input", { bubbles: true }));
});
on("input", "#offers", (list) => {
  list.querySelector("[data-picked]").textContent = list.querySelectorAll("[name=take]:checked").length;
});
on("input", "#document", () => (document.getElementById("file").value = ""));
on("htmx:afterSettle", "#preview", (preview) => {
  const focusRequest = preview.querySelector("[data-focus]");
  if (focusRequest) document.querySelector(focusRequest.dataset.focus).focus();
  else preview.scrollIntoView({ block: "nearest" });
});
