// The set-up page: presets, and the list of a provider's models.
import { on } from "../base.js";

const presets = JSON.parse(document.getElementById("presets")?.textContent ?? "{}");
const getResultPanel = (form) => form.querySelector(".answer");

on("change", "[name=preset]", ({ form, value }) => {
  const { base_url: urlInput, protocol } = form.elements;
  const isDefaultUrl = !urlInput.value || Object.values(presets).some((preset) => preset.base_url === urlInput.value);
  // A service's key must not go to an address that was typed for another.
  if (isDefaultUrl || form.elements.setup_method.value === "service") urlInput.value = presets[value].base_url;
  protocol.value = presets[value].protocol;
  getResultPanel(form).replaceChildren();
});

on("input", "[name=model]", ({ form, value }) => {
  const words = value.toLowerCase().split(/\s+/);
  const options = [...getResultPanel(form).querySelectorAll(".option")];
  for (const option of options) option.hidden = !words.every((word) => option.textContent.toLowerCase().includes(word));
  getResultPanel(form).querySelector("[data-no-match]")?.toggleAttribute("hidden", options.some((option) => !option.hidden));
});

on("click", "[data-model]", ({ form, dataset }) => {
  form.elements.model.value = dataset.model;
  getResultPanel(form).replaceChildren();
  form.querySelector(".primary").focus();
});

// The request blocks until the model's first reply, which can be slow.
const setLoading = (form, isLoading) => {
  for (const element of form.querySelectorAll(".primary, .spinner")) element.classList.toggle("htmx-request", isLoading);
};
on("submit", "form:has(.answer)", (form) => setLoading(form, true));
addEventListener("pageshow", () => setLoading(document, false));

document.querySelector("[aria-invalid=true]")?.focus();
