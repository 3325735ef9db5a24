// Notes on a conversation and on its messages.
import { on } from "../base.js";

const form = document.getElementById("note-form");

/** Attach the next note to message `id`, or to the conversation if `id` is empty. */
function setNoteTarget(id) {
  const checkbox = form.elements.message;
  document.querySelector(".noting")?.classList.remove("noting");
  document.getElementById(`message-${id}`)?.classList.add("noting");
  checkbox.value = id;
  checkbox.checked = Boolean(id);
  checkbox.parentElement.hidden = !id;
}

on("click", "[data-note-on]", (button) => {
  setNoteTarget(button.dataset.noteOn);
  form.elements.text.focus();
});
on("change", "#note-form [name=message]", () => {
  setNoteTarget("");
  form.elements.text.focus();
});
on("htmx:afterRequest", "#note-form", (_, { detail }) => {
  if (!detail.successful || !detail.xhr.responseURL.endsWith(form.getAttribute("hx-post"))) return;
  form.reset();
  setNoteTarget("");
});
