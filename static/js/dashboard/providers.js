// The provider form, and the model picker that other forms include.
import { on, showToast } from "../base.js";
import { filterOptions } from "./common.js";

// Presets fill in every field that the admin has not written themselves.

const presets = JSON.parse(document.getElementById("presets")?.textContent ?? "{}");

on("change", "[name=preset]", ({ form, value }) => {
  for (const [name, suggestion] of Object.entries(presets[value])) {
    const field = form.elements[name];
    if (!field.value || Object.values(presets).some((preset) => preset[name] === field.value)) field.value = suggestion;
  }
});

on("keydown", "[data-connection] input", (input, event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  input.closest("[data-connection]").querySelector("button").click();
});

// The model picker

const picker = document.getElementById("model-picker");
let pickerTarget;

on("click", "[data-pick-model]", async (button) => {
  const choice = button.closest("[data-model-choice]");
  const provider = choice.dataset.provider ?? choice.querySelector("select").value;
  if (!provider) return showToast(picker.dataset.noProvider);
  pickerTarget = { input: choice.querySelector("input"), url: picker.dataset.url.replace("/0/", `/${provider}/`) };
  // Replace the element, so that a late response for another provider goes to a detached one.
  const listing = picker.querySelector("[data-listing]").cloneNode();
  listing.append(picker.querySelector("template").content.cloneNode(true));
  picker.querySelector("[data-listing]").replaceWith(listing);
  picker.querySelector("[type=search]").value = "";
  picker.showModal();
  await htmx.ajax("GET", pickerTarget.url, { source: listing, target: listing });
  filterOptions(picker);
});

on("click", "[data-model]", ({ dataset: { model, metadata } }) => {
  const { input, url } = pickerTarget;
  input.value = model;
  input.dispatchEvent(new Event("input", { bubbles: true }));
  picker.close();
  if ("profile" in input.form.dataset) fillProfile(input.form, JSON.parse(metadata));
  else htmx.ajax("POST", url, { source: picker, values: { name: model, metadata }, swap: "none" });
});

function fillProfile(form, { dialect = {}, ...numbers }) {
  for (const [name, value] of Object.entries(numbers)) form.elements[name].value = value;
  for (const [name, value] of Object.entries(dialect)) {
    form.elements[`dialect_${name}`].value = { true: "True", false: "False" }[value] ?? value;
  }
}
