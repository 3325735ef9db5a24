// The options beside the composer. A change is stored in the browser until the server has it, and no run starts before.
import { request } from "./api.js";
import { getById, getChatState, emitEvent, main, readRecord, writeRecord } from "./state.js";

const form = getById("options");
const label = getById("options-summary");
const RETRY_MS = 5000;

// `changes` maps "effort" to its value, and a tool's id to whether it is on.
let { changes = {}, requiredTool = "" } = readRecord("options");
let pendingSave, retryTimer, deferredHtml;
let hasFailed = false;

const hasChanges = () => Object.keys(changes).length > 0;
const hasOption = (select, value) => [...(select?.options ?? [])].some((option) => option.value === value);
export const getRequiredTool = () => requiredTool;

export function clearRequiredTool() {
  requiredTool = "";
  renderOptions();
}

function renderOptions() {
  if (!hasOption(form.required_tool, requiredTool)) requiredTool = "";
  if (form.required_tool) form.required_tool.value = requiredTool;
  if (hasOption(form.effort, changes.effort)) form.effort.value = changes.effort;
  else delete changes.effort;
  for (const checkbox of form.querySelectorAll("[name=tool]")) checkbox.checked = changes[checkbox.value] ?? checkbox.checked;
  const offCount = form.querySelectorAll("[name=tool]:not(:checked)").length;
  const parts = [
    hasFailed && hasChanges() && label.dataset.unsaved,
    requiredTool && `${label.dataset.required} ${requiredTool}`,
    form.effort?.value && form.effort.selectedOptions[0].text,
    offCount && `${label.dataset.off} ${offCount}`,
  ];
  label.textContent = parts.filter(Boolean).join(" · ");
  writeRecord("options", hasChanges() || requiredTool ? { changes, requiredTool } : {});
}

export function replaceOptions(html) {
  deferredHtml = form.matches(":popover-open") ? html : null;
  if (deferredHtml) return;
  form.innerHTML = html;
  renderOptions();
}

/** Applies the unsaved changes to the fields of `conversation`, which keeps those of other tabs and assistants. */
export function mergeOptions(conversation = { effort: "", tools_off: [] }) {
  const offIds = new Set(conversation.tools_off);
  const { effort = conversation.effort, ...tools } = changes;
  for (const [id, isOn] of Object.entries(tools)) offIds[isOn ? "delete" : "add"](Number(id));
  return { effort, tools_off: [...offIds] };
}

export async function patchConversation(conversation, fields) {
  const changedFields = Object.entries(fields).filter(([name, value]) => String(value) !== String(conversation[name]));
  if (changedFields.length) await request("PATCH", `/api/conversations/${conversation.id}/`, Object.fromEntries(changedFields));
}

async function sendChanges() {
  clearTimeout(retryTimer);
  try {
    while (getChatState().chat && hasChanges()) {
      const conversation = await request("GET", `/api/conversations/${getChatState().chat}/`);
      const sentChanges = { ...changes };
      await patchConversation(conversation, mergeOptions(conversation));
      deferredHtml = null; // it may predate these changes
      for (const name in sentChanges) if (changes[name] === sentChanges[name]) delete changes[name];
      emitEvent("controls-changed");
    }
    hasFailed = false;
  } catch (error) {
    hasFailed = true;
    if (error.isTransient) retryTimer = setTimeout(saveInBackground, RETRY_MS);
    if (error.status === 400) {
      changes = {};
      emitEvent("controls-changed");
    }
    throw error;
  } finally {
    renderOptions();
  }
}

export const saveOptions = () => (pendingSave ??= sendChanges().finally(() => (pendingSave = null)));
export const saveInBackground = () => saveOptions().catch((error) => error.isTransient || Promise.reject(error));

form.addEventListener("change", ({ target }) => {
  if (target === form.required_tool) requiredTool = target.value;
  else if (target === form.effort) changes.effort = target.value;
  else changes[target.value] = target.checked;
  renderOptions();
  saveInBackground();
});
form.addEventListener("toggle", () => deferredHtml && replaceOptions(deferredHtml));
main.addEventListener("reconnected", saveInBackground);
saveInBackground();
