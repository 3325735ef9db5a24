// The message box, and the outgoing message, which stays in the page and in storage until the server confirms it.
import { dismissToasts } from "../base.js";
import { RequestError, request } from "./api.js";
import * as files from "./attachments.js";
import { refreshList } from "./controls.js";
import { clearRequiredTool, getRequiredTool, mergeOptions, patchConversation, saveInBackground } from "./options.js";
import { acquireKey, releaseKey, startRun } from "./runs.js";
import { connectSocket } from "./socket.js";
import { getById, getChatState, resizeTextarea, hasKeyboard, main, readRecord, setChatId, cloneTemplate, writeRecord } from "./state.js";
import { scrollToLatest } from "./thread.js";

const composer = getById("composer");
const messageInput = getById("message");
const notice = getById("send-error");
const strings = composer.dataset;
const RETRY_MS = 3000;
// An older message waits for Retry, since its author may no longer expect it to run.
const AUTO_RETRY_MS = 5 * 60_000;
const FRAME_TIMEOUT_MS = 4000;

// The draft

function saveDraft() {
  const draft = { text: messageInput.value, files: files.listUploaded() };
  writeRecord("draft", draft.text || draft.files.length ? draft : {});
}

function setText(text) {
  messageInput.value = text;
  resizeTextarea(messageInput);
  saveDraft();
}

// Sending

let outgoing = null; // { body, sentAt, assistant, element, controller, timer, isInFlight }
let isWaitingForUploads = false;

async function sendMessage() {
  const text = messageInput.value;
  if (isWaitingForUploads || !(text.trim() || (files.getCount() && !outgoing))) return;
  notice.textContent = outgoing ? strings.unconfirmed : main.dataset.run ? strings.busy : "";
  if (notice.textContent) return;
  dismissToasts("action");
  isWaitingForUploads = true;
  try {
    const attachments = await files.waitForUploads();
    showOutgoing({ body: { text, attachments, required_tool: getRequiredTool() } });
  } catch (error) {
    notice.textContent = error.message;
    return;
  } finally {
    isWaitingForUploads = false;
  }
  retryMessage();
  setText(messageInput.value.replace(text, ""));
}

function showOutgoing({ body, sentAt, assistant }) {
  outgoing = { body, sentAt, assistant, element: cloneTemplate("question"), controller: new AbortController() };
  outgoing.element.querySelector(".bubble").textContent = body.text;
  getById("thread").append(outgoing.element);
  scrollToLatest();
}

function setStatus(state, message) {
  outgoing.element.dataset.state = state;
  outgoing.element.querySelector(".delivery-status").textContent = message;
}

function retryMessage() {
  const record = { body: outgoing.body, sentAt: Date.now(), assistant: getChatState().assistant };
  Object.assign(outgoing, record);
  writeRecord("outgoing", record);
  setStatus("sending", strings.sending);
  deliverMessage();
}

function retryIfRecent() {
  if (outgoing?.element.dataset.state !== "retrying") return;
  if (Date.now() - outgoing.sentAt < AUTO_RETRY_MS) deliverMessage();
  else setStatus("failed", strings.maybeUnsent);
}

async function deliverMessage() {
  const message = outgoing;
  if (message.isInFlight) return;
  clearTimeout(message.timer);
  message.isInFlight = true;
  let chatId = getChatState().chat;
  try {
    chatId ||= await createConversation(message.assistant);
    const runId = await startRun("message", `/api/conversations/${chatId}/messages/`, message.body, message.controller.signal);
    if (message !== outgoing) return;
    acceptMessage(chatId);
    main.dataset.run = runId;
    setTimeout(() => message.element.isConnected && connectSocket(), FRAME_TIMEOUT_MS); // the event may have been lost
  } catch (error) {
    if (!(error instanceof RequestError)) throw error;
    if (message === outgoing) handleFailure(error, chatId);
  } finally {
    message.isInFlight = false;
  }
}

function handleFailure(error, chatId) {
  if (error.isTransient) {
    setStatus("retrying", error.message === document.body.dataset.offline ? strings.retrying : error.message);
    outgoing.timer = setTimeout(retryIfRecent, RETRY_MS);
    return;
  }
  if (error.status === 404) releaseKey("conversation");
  if (error.status === 422 && !getChatState().chat) enterChat(chatId);
  writeRecord("outgoing", { body: outgoing.body, error: error.message });
  if (messageInput.value) return setStatus("failed", error.message);
  editMessage();
  notice.textContent = error.message;
}

function clearOutgoing() {
  const message = outgoing;
  outgoing = null;
  clearTimeout(message.timer);
  message.controller.abort();
  writeRecord("outgoing", {});
  if (notice.textContent === strings.unconfirmed) notice.textContent = "";
  return message;
}

/** Leaves the message's element in the thread, for the next state frame to replace. */
function acceptMessage(chatId) {
  const { body, element } = clearOutgoing();
  delete element.dataset.state;
  files.removeSent(body.attachments);
  if (body.required_tool === getRequiredTool()) clearRequiredTool();
  if (!getChatState().chat) enterChat(chatId);
  else if (!document.querySelector(".chat-row:not([data-pinned])")?.matches(`#c${chatId}`)) refreshList();
  return element;
}

function discardMessage() {
  clearOutgoing().element.remove();
  if (hasKeyboard) messageInput.focus();
}

function editMessage() {
  setText(outgoing.body.text);
  discardMessage();
}

async function createConversation(assistant) {
  const fields = { assistant, ...mergeOptions() };
  const conversation = await request("POST", "/api/conversations/", fields, { key: acquireKey("conversation") });
  await patchConversation(conversation, { assistant, ...mergeOptions() }); // a repeat has the first attempt's fields
  return conversation.id;
}

/** Turns the page of a new chat into the page of `chatId`. */
function enterChat(chatId) {
  releaseKey("conversation");
  setChatId(chatId);
  history.pushState(null, "", `/c/${chatId}/`);
  connectSocket();
  saveInBackground();
}

function sendStarter(button) {
  if (messageInput.value.trim()) return setText(`${messageInput.value}\n${button.textContent}`);
  setText(button.textContent);
  composer.requestSubmit();
}

messageInput.addEventListener("input", saveDraft);
composer.addEventListener("submit", (event) => {
  event.preventDefault();
  if (hasKeyboard) messageInput.focus();
  sendMessage();
});
main.addEventListener("files-changed", saveDraft);
main.addEventListener("reconnected", retryIfRecent);
main.addEventListener("answer-ended", () => {
  if (notice.textContent === strings.busy) notice.textContent = "";
});
main.addEventListener("run-confirmed", ({ detail }) => {
  if (detail.action !== "message" || !outgoing) return;
  if (detail.text === outgoing.body.text) acceptMessage(getChatState().chat).remove();
  else detail.keepsKey = true;
});

const draft = readRecord("draft");
files.restoreFiles(draft.files ?? []);
messageInput.value ||= draft.text ?? "";
resizeTextarea(messageInput);
if (hasKeyboard) messageInput.focus();

const storedMessage = readRecord("outgoing");
if (storedMessage.body) {
  showOutgoing(storedMessage);
  setStatus(storedMessage.error ? "failed" : "retrying", storedMessage.error ?? strings.sending);
  retryIfRecent();
}

export const actions = { retryMessage, editMessage, discardMessage, sendStarter };
