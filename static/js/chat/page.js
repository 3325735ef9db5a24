// The entry point: it routes clicks, submits and shortcuts to their actions.
import { dismissToasts, on } from "../base.js";
import { parseError, request } from "./api.js";
import { actions as composerActions } from "./composer.js";
import { connectSocket } from "./socket.js";
import { getById, getChatState, resizeTextarea, hasKeyboard, main, readRecord } from "./state.js";
import { scrollToLatest } from "./thread.js";

const messageInput = getById("message");
const DOUBLE_CLICK_MS = 500;

on("input", ":is(.composer, .editor) textarea", resizeTextarea);
// Safari ends a composition just before the key that commits it, and marks that key with code 229.
on("keydown", ":is(.composer, .editor) textarea", (textarea, event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
  if (!hasKeyboard && !event.ctrlKey && !event.metaKey) return;
  event.preventDefault();
  textarea.form.requestSubmit();
});

async function stopRun() {
  if (main.dataset.run) await request("POST", `/api/runs/${main.dataset.run}/cancel/`);
}

function toggleSidebar() {
  if (matchMedia("(width <= 52rem)").matches) return getById("sidebar").togglePopover();
  const isHidden = main.parentElement.classList.toggle("collapsed");
  document.cookie = `sidebar=${isHidden ? "hidden" : ""}; path=/; max-age=31536000; samesite=lax`;
  document.querySelector(`${isHidden ? "#header" : "#sidebar"} [data-action=toggleSidebar]`).focus();
}

// One menu serves every chat in the list. Its target must be set before the browser opens it.
function openMenu(button) {
  const menu = getById("chat-menu");
  const owner = button.closest("[data-chat]");
  document.querySelector("[popovertarget=chat-menu]")?.removeAttribute("popovertarget");
  button.setAttribute("popovertarget", "chat-menu");
  Object.assign(menu.dataset, { chatId: owner.dataset.chat, title: owner.querySelector(".chat-title").textContent });
  for (const item of menu.querySelectorAll("[name]")) item.hidden = item.name in owner.dataset === (item.value === "true");
  for (const link of menu.querySelectorAll("a")) {
    link.href = `/api/conversations/${owner.dataset.chat}/export/${link.dataset.export}/`;
  }
}

// Shortcuts

function focusSearch() {
  if (!getById("search").checkVisibility()) toggleSidebar();
  getById("search").focus();
  getById("search").select();
}

const findLast = (selector) => [...main.querySelectorAll(selector)].at(-1);
const SHORTCUTS = {
  "Ctrl+KeyK": focusSearch,
  "Ctrl+Slash": () => getById("shortcuts").showModal(),
  "Ctrl+Shift+KeyO": () => location.assign("/"),
  "Ctrl+Shift+KeyS": toggleSidebar,
  "Ctrl+Shift+KeyC": () => findLast("[data-action=copyAnswer]")?.click(),
  "Shift+Escape": () => messageInput.focus(),
};

document.addEventListener("keydown", (event) => {
  if (event.isComposing || event.altKey) return;
  const keys = `${event.ctrlKey || event.metaKey ? "Ctrl+" : ""}${event.shiftKey ? "Shift+" : ""}${event.code}`;
  const isInMessageInput = event.target === messageInput && !document.querySelector(":popover-open");
  if (keys in SHORTCUTS) SHORTCUTS[keys]();
  else if (keys === "Escape" && isInMessageInput) stopRun();
  else if (keys === "ArrowUp" && isInMessageInput && !messageInput.value && !main.dataset.run) findLast("[data-action=editQuestion]")?.click();
  else return;
  event.preventDefault();
});

// The second click of a double click must not reach a button that has just replaced the clicked one, or moved there.

let debounceTimer;
let approvalIds = "";

function debounceButtons() {
  main.classList.add("debouncing");
  clearTimeout(debounceTimer);
  debounceTimer = setTimeout(() => main.classList.remove("debouncing"), DOUBLE_CLICK_MS);
}

on("click", "#send, #stop, :is(.thread, .progress, dialog) button", debounceButtons);
main.addEventListener("thread-changed", () => {
  const previousIds = approvalIds;
  approvalIds = [...main.querySelectorAll(".call:has(.approval)")].map((card) => card.dataset.call).join();
  if (approvalIds && approvalIds !== previousIds) debounceButtons();
});

// Actions

const actions = { ...composerActions, stopRun, scrollToLatest, openMenu, toggleSidebar, chooseFiles: () => getById("file-input").click() };
const modules = {};
let failedImportCount = 0;

// Browsers cache a failed import, so each retry needs another URL.
function loadModule(name) {
  modules[name] ??= import(`./${name}.js${failedImportCount ? `?retry=${failedImportCount}` : ""}`).then(
    (module) => Object.assign(actions, module.actions),
    () => {
      failedImportCount++;
      delete modules[name];
      // Online, the likely cause is an upgrade, after which the page's version of a module is gone.
      throw navigator.onLine && getById("offline").hidden ? parseError(404) : parseError(0);
    },
  );
  return modules[name];
}

const loadActions = () => Promise.all(["commands", "forms"].map(loadModule));

async function runAction(name, element) {
  dismissToasts("action");
  if (!actions[name]) await loadActions();
  await actions[name](element);
}

on("click", "[data-action]", (button) => runAction(button.dataset.action, button));
on("submit", "form[data-command]", (form, event) => {
  event.preventDefault();
  runAction(form.dataset.command, form);
});
// Loading at the first input keeps these modules out of the first visit, and makes them available offline.
for (const type of ["pointerdown", "keydown", "input"]) addEventListener(type, () => loadActions().catch(() => {}), { once: true });

// The first message of a new chat adds a history entry to this document, which can show only one of the two.
addEventListener("popstate", () => location.pathname === (getChatState().chat ? `/c/${getChatState().chat}/` : "/") || location.reload());

// Stored forms must be listening before the first frame, which may confirm an edit.
if (Object.keys(readRecord("forms")).length) await loadActions().catch(() => {});
if (getChatState().chat) connectSocket();
