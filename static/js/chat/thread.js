// Synchronises the messages with the server. chat/web/socket/page_frames.py describes the frames.
import { on } from "../base.js";
import { applyPatches, morphContent } from "../patch.js";
import { connectSocket } from "./socket.js";
import { getById, getChatState, emitEvent, main, cloneTemplate } from "./state.js";

const thread = getById("thread");
const scroller = getById("scroller");
const NEAR_END_PIXELS = 40;

// Scrolling: the view follows a growing answer until the reader scrolls up or selects something.

let isFollowing = true;
let lastTop = 0;
const getDistanceToEnd = () => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;

export function scrollToLatest() {
  isFollowing = true;
  if (isSelecting()) getSelection().removeAllRanges();
  updateScroll();
}

const isSelecting = () => !getSelection().isCollapsed && thread.contains(getSelection().anchorNode);

function recordScroll() {
  if (getDistanceToEnd() < 2 || (scroller.scrollTop > lastTop && getDistanceToEnd() < NEAR_END_PIXELS)) isFollowing = true;
  else if (scroller.scrollTop < lastTop) isFollowing = false;
  lastTop = scroller.scrollTop;
}

function updateScroll() {
  if (isFollowing && thread.firstChild && !isSelecting()) scroller.scrollTop = scroller.scrollHeight;
  lastTop = scroller.scrollTop;
  getById("latest").hidden = getDistanceToEnd() < NEAR_END_PIXELS || !thread.firstChild;
}

scroller.addEventListener("scroll", () => {
  recordScroll();
  getById("latest").hidden = isFollowing || getDistanceToEnd() < NEAR_END_PIXELS;
});
const resizeObserver = new ResizeObserver(() => {
  if (scroller.scrollTop < lastTop) recordScroll(); // the reader moved within this frame
  if (isSelecting()) isFollowing = false;
  updateScroll();
});
[scroller, scroller.firstElementChild].forEach((element) => resizeObserver.observe(element));
on("click", ".thread :is(summary, [data-action=editQuestion], [data-action=showBranch])", () => (isFollowing = false));

// Not every browser preserves the scroll position when messages are added above.
let bottomOffset;
on("htmx:beforeSwap", "[data-earlier]", () => (bottomOffset = scroller.scrollHeight - scroller.scrollTop));
scroller.addEventListener("htmx:afterSwap", () => {
  if (bottomOffset) lastTop = scroller.scrollTop = scroller.scrollHeight - bottomOffset;
  bottomOffset = 0;
});

const targetMessage = thread.querySelector(`[data-message="${Number(new URLSearchParams(location.search).get("message"))}"]`);
if (targetMessage) {
  isFollowing = false;
  targetMessage.scrollIntoView();
  targetMessage.classList.add("search-target");
  setTimeout(() => targetMessage.classList.remove("search-target"), 2500);
  const url = new URL(location);
  url.searchParams.delete("message");
  history.replaceState(null, "", url);
}
updateScroll();

// Drafts

let draft = null;
let lastClosedDraftId = 0;
const isOpenDraft = (element) => element.matches(".draft") && Number(element.id.slice(1)) > lastClosedDraftId;

function beginDraft(id, edits) {
  const existing = getById(`r${id}`);
  draft = null;
  if (id <= lastClosedDraftId || existing?.matches(":not(.draft)")) return;
  draft = Object.assign(cloneTemplate("draft"), { id: `r${id}` });
  editDraft(edits);
  if (existing) morphContent(existing, draft.innerHTML);
  else thread.append(draft);
  draft = existing ?? draft;
  main.classList.add("drafting");
}

function editDraft(edits) {
  if (!draft?.matches(".draft")) return;
  for (const [index, patches, kind, name] of edits) {
    if (kind) openBlock(kind, name);
    const block = draft.children[index + 1];
    const target = block.matches(".prose") ? block : block.querySelector(".prose, code");
    applyPatches(target, patches);
    if (target.matches("code")) block.querySelector(".call-preview").textContent = formatPreview(target.textContent);
  }
}

function openBlock(kind, name) {
  const block = cloneTemplate(kind);
  block.id = `${draft.id}-${kind}${draft.querySelectorAll(`:scope > [id^="${draft.id}-${kind}"]`).length}`;
  if (name) block.querySelector(".call-name").textContent = name;
  draft.append(block);
}

/** Joins the values in `json`, which may be an incomplete object. */
function formatPreview(json) {
  const values = json.slice(0, 400).matchAll(/":\s*(?:"((?:[^"\\]|\\.)*)|([\w.-]+))/g);
  return [...values].map(([, text, literal]) => text ?? literal).join(", ");
}

// Stored state

function parseElement(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content.firstElementChild;
}

function updateElement(element, html) {
  const target = parseElement(html);
  if (!element) return target;
  if (element.querySelector(".editor")) return element;
  target.classList.toggle("search-target", element.matches(".search-target"));
  for (const name of element.getAttributeNames()) if (!target.hasAttribute(name)) element.removeAttribute(name);
  for (const { name, value } of target.attributes) element.setAttribute(name, value);
  morphContent(element, target.innerHTML);
  return element;
}

/** Returns false if the page lacks an element that the frame treats as unchanged. */
function applyItems(from, items) {
  let next = from ? getById(from) : thread.firstElementChild;
  if ((from && !next) || items.some(([id, html]) => !html && !getById(id))) return false;
  const itemIds = new Set(items.map(([id]) => id));
  const focused = document.activeElement;
  for (let element = next, nextSibling; element; element = nextSibling) {
    nextSibling = element.nextElementSibling;
    if (itemIds.has(element.id) || isOpenDraft(element) || element.matches(".pending[data-state]")) continue;
    if (element === next) next = nextSibling;
    element.remove();
  }
  for (const [id, html] of items) {
    const existing = getById(id);
    const element = html ? updateElement(existing, html) : existing;
    if (element === next) next = next.nextElementSibling;
    else thread.insertBefore(element, next);
    if (html) htmx.process(element);
    if (!existing && !focused.isConnected && document.activeElement === document.body) restoreSwitcherFocus(focused, element);
  }
  return true;
}

/** Switching a question's version replaces the button that was pressed. */
function restoreSwitcherFocus(removedButton, element) {
  const buttons = [...element.querySelectorAll("[data-action=showBranch]")];
  buttons.find((button) => button.title === removedButton.title)?.focus({ preventScroll: true });
}

function applyState(state) {
  lastClosedDraftId = state.closed ?? lastClosedDraftId;
  if (state.items && !applyItems(state.from, state.items)) {
    main.dataset.cursor = "";
    return connectSocket();
  }
  for (const element of thread.querySelectorAll(":scope > .draft")) if (!isOpenDraft(element)) element.remove();
  main.classList.toggle("drafting", Boolean(thread.querySelector(":scope > .draft")));
  if ("progress" in state) morphContent(getById("progress"), state.progress);
  if ("cursor" in state) main.dataset.cursor = state.cursor;
  if ("run" in state) setRun(state.run);
  if ("controls" in state && String(state.controls) !== getChatState().fingerprint) emitEvent("controls-changed");
  if (state.key) emitEvent("key-stored", state.key);
  if (state.items) emitEvent("thread-changed");
}

function setRun(id) {
  const hasEnded = !id && main.dataset.run;
  if (id) main.dataset.run = id;
  else delete main.dataset.run;
  // For any other outcome, the status line under the last message is announced instead.
  getById("announcer").textContent = hasEnded && !getById("progress").firstElementChild ? main.dataset.answered : "";
  if (hasEnded) emitEvent("answer-ended");
}

main.addEventListener("frame", ({ detail: frame }) => {
  if (Array.isArray(frame)) editDraft(frame);
  else if (frame.draft) beginDraft(frame.draft, frame.edits);
  else applyState(frame);
});
