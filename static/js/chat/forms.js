// Forms other than the composer: an edit, a denial's reason, a chat's name and a comment.
// What is typed in one is stored until it is saved or cancelled, and a failure leaves the form open.
import { askConfirmation, on } from "../base.js";
import { RequestError, request } from "./api.js";
import { refreshAll } from "./controls.js";
import { startRun } from "./runs.js";
import { requestState } from "./socket.js";
import { getById, getChatState, resizeTextarea, hasKeyboard, main, readRecord, cloneTemplate, writeRecord } from "./state.js";
import { scrollToLatest } from "./thread.js";

// Keyed by "edit:MESSAGE", "deny:CALL", "rename:CONVERSATION" or "feedback:FOOTER".
const drafts = readRecord("forms");
const getField = (form) => form.querySelector("textarea, input");
const listFileIds = (element) => [...element.querySelectorAll("[data-file]")].map((file) => file.dataset.file);

function saveDraft(form) {
  drafts[form.dataset.draft] = { text: getField(form).value, fileIds: listFileIds(form) };
  writeRecord("forms", drafts);
}

function deleteDraft(name) {
  delete drafts[name];
  writeRecord("forms", drafts);
}

/** Runs `submit` once at a time, and shows its error in `form`. */
async function submitForm(form, submit) {
  if (form.ariaBusy) return;
  saveDraft(form);
  form.ariaBusy = true;
  form.querySelector(".errorlist").textContent = "";
  try {
    await submit();
  } catch (error) {
    if (!(error instanceof RequestError)) throw error;
    form.querySelector(".errorlist").textContent = error.message;
  } finally {
    form.ariaBusy = null;
  }
}

// Answering again

async function confirmRepeat(questionId) {
  const warning = await request("GET", `/c/questions/${questionId}/writes/`);
  return !warning || askConfirmation(warning, main.dataset.regenerateLabel);
}

function followNewRun() {
  scrollToLatest();
  if (hasKeyboard) getById("message").focus();
}

async function regenerateReply(button) {
  const { question } = button.parentElement.dataset;
  if (!(await confirmRepeat(question))) return;
  await startRun(`regenerate:${question}`, `/api/messages/${question}/regenerate/`);
  followNewRun();
}

async function resumeRun() {
  await startRun("resume", `/api/conversations/${getChatState().chat}/resume/`);
  followNewRun();
}

// Edits

function openEditor(question) {
  const editor = cloneTemplate("editor");
  editor.dataset.draft = `edit:${question.dataset.message}`;
  const { text = question.querySelector(".bubble").textContent, fileIds } = drafts[editor.dataset.draft] ?? {};
  editor.text.value = text;
  for (const file of question.querySelectorAll("[data-file]")) {
    if (fileIds && !fileIds.includes(file.dataset.file)) continue;
    const chip = cloneTemplate("file");
    chip.dataset.file = file.dataset.file;
    chip.querySelector(".name").textContent = file.querySelector("img")?.alt ?? file.querySelector(".truncate").textContent;
    chip.querySelector("progress").remove();
    chip.querySelector(".remove").addEventListener("click", () => {
      chip.remove();
      saveDraft(editor);
      editor.text.focus();
    });
    editor.querySelector(".files").append(chip);
  }
  editor.addEventListener("keydown", (event) => event.key === "Escape" && !event.isComposing && cancelEdit(editor));
  question.append(editor);
  resizeTextarea(editor.text);
  return editor;
}

function editQuestion(button) {
  const question = button.closest(".question");
  (question.querySelector(".editor") ?? openEditor(question)).text.focus();
}

function closeEditor(name) {
  deleteDraft(name);
  main.querySelector(`[data-draft="${name}"]`)?.remove();
}

function cancelEdit(element) {
  const question = element.closest(".question");
  closeEditor(element.closest(".editor").dataset.draft);
  question.querySelector("[data-action=editQuestion]").focus();
}

function sendEdit(editor) {
  const { draft: name } = editor.dataset;
  const body = { text: editor.text.value, replacing: editor.closest(".question").dataset.message, attachments: listFileIds(editor) };
  return submitForm(editor, async () => {
    if (!(await confirmRepeat(body.replacing))) return;
    await startRun(name, `/api/conversations/${getChatState().chat}/messages/`, body);
    if (editor.text.value === body.text) closeEditor(name);
    followNewRun();
  });
}

// Denials

async function denyCall(form) {
  const card = form.closest(".call");
  await request("POST", `/api/tool-calls/${card.dataset.call}/deny/`, { reason: form.reason.value });
  card.querySelector("summary").focus({ preventScroll: true });
}

// Dialogs

function openDialog(dialogId, targetId, text) {
  const form = getById(dialogId).querySelector("form");
  Object.assign(form.dataset, { draft: `${dialogId}:${targetId}`, target: targetId });
  form.querySelector(".errorlist").textContent = "";
  getField(form).value = text;
  getById(dialogId).showModal();
}

function renameChat() {
  const { chatId, title } = getById("chat-menu").dataset;
  openDialog("rename", chatId, title);
  getById("new-title").select();
}

function saveTitle(form) {
  return submitForm(form, async () => {
    await request("PATCH", `/api/conversations/${form.dataset.target}/`, { title: getField(form).value });
    getById("rename").close();
    refreshAll();
  });
}

const getFeedbackUrl = (footer) => `/api/messages/${footer.dataset.reply}/feedback/`;
const getPressedThumb = (footer) => footer.querySelector("[aria-pressed=true]");
const openComment = ({ parentElement: footer }) => openDialog("feedback", footer.id, footer.dataset.comment);

async function rateAnswer(thumb) {
  const footer = thumb.parentElement;
  const isUndoing = thumb === getPressedThumb(footer);
  if (isUndoing) await request("DELETE", getFeedbackUrl(footer));
  else await request("PUT", getFeedbackUrl(footer), { helpful: thumb.value, comment: "" });
  footer.dataset.comment = "";
  for (const button of footer.querySelectorAll("[aria-pressed]")) button.ariaPressed = button === thumb && !isUndoing;
  requestState();
  if (!isUndoing && thumb.value === "false") openComment(thumb);
}

function saveComment(form) {
  const footer = getById(form.dataset.target);
  return submitForm(form, async () => {
    await request("PUT", getFeedbackUrl(footer), { helpful: getPressedThumb(footer)?.value, comment: form.comment.value });
    footer.dataset.comment = form.comment.value;
    getById("feedback").close();
    requestState();
  });
}

/** Reopens each stored form whose message or call is on the page. Others wait for their branch or page to be shown. */
function restoreForms() {
  for (const [name, { text }] of Object.entries(drafts)) {
    const [kind, id] = name.split(":");
    const form = main.querySelector(`[data-draft="${name}"]`);
    if (kind === "deny") {
      if (form) form.reason.value ||= text;
      else if (main.querySelector(`[data-call="${id}"]`)) deleteDraft(name);
    } else if (!form && kind === "edit") {
      if (getById(`m${id}`)) openEditor(getById(`m${id}`));
    } else if (!form && (kind === "rename" || getById(id))) openDialog(kind, id, text);
  }
}

on("input", "[data-draft]", saveDraft);
for (const dialog of [getById("rename"), getById("feedback")]) {
  dialog.addEventListener("close", () => deleteDraft(dialog.querySelector("form").dataset.draft));
}
main.addEventListener("run-confirmed", ({ detail: { action, text } }) => drafts[action]?.text === text && closeEditor(action));
for (const type of ["thread-changed", "htmx:afterSettle"]) main.addEventListener(type, restoreForms);
restoreForms();

export const actions = {
  ...{ regenerateReply, resumeRun, editQuestion, cancelEdit, sendEdit, denyCall },
  ...{ renameChat, saveTitle, rateAnswer, openComment, saveComment },
};
