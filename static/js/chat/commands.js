// The actions of the buttons on messages and in menus. Each calls the API; the socket then shows the result.
import { askConfirmation } from "../base.js";
import { LONG_TIMEOUT_MS, request } from "./api.js";
import { refreshAll, refreshList } from "./controls.js";
import { disconnectSocket } from "./socket.js";
import { getById, getChatState, deleteRecords } from "./state.js";

// Messages

async function showBranch({ value }) {
  if (value) await request("POST", `/api/messages/${value}/show/`);
}

async function approveCall(button) {
  const card = button.closest(".call");
  await request("POST", `/api/tool-calls/${card.dataset.call}/approve/`);
  card.querySelector("summary").focus({ preventScroll: true });
}

async function copyAnswer(button) {
  if ("copyText" in button.dataset) return;
  button.dataset.copyText = await request("GET", `/c/questions/${button.parentElement.dataset.question}/answer/`);
  button.click();
}

// Chats

const menuState = getById("chat-menu").dataset;

async function updateChat(id, fields) {
  await request("PATCH", `/api/conversations/${id}/`, fields);
  await refreshAll();
}

async function chooseAssistant({ value }) {
  if (!getChatState().chat) return location.assign(`/?assistant=${value}`);
  await updateChat(getChatState().chat, { assistant: value });
}

const setChatFlag = ({ name, value }) => updateChat(menuState.chatId, { [name]: value });

async function deleteChat(button) {
  const id = menuState.chatId;
  if (!(await askConfirmation(button.dataset.question, button.textContent))) return;
  await request("DELETE", `/api/conversations/${id}/`, null, { timeoutMs: LONG_TIMEOUT_MS });
  deleteRecords(id);
  if (id !== getChatState().chat) return refreshList();
  disconnectSocket();
  location.replace("/");
}

function showList({ value }) {
  getById("chats").dataset.showsArchive = value;
  getById("search").value = "";
  return refreshList();
}

const chooseImport = () => getById("import-file").click();

getById("import-file").addEventListener("change", async ({ target }) => {
  const body = new FormData();
  body.set("file", target.files[0]);
  target.value = "";
  getById("importing").hidden = false;
  try {
    const { id } = await request("POST", "/api/conversations/import/", body, { timeoutMs: LONG_TIMEOUT_MS });
    location.assign(`/c/${id}/`);
  } finally {
    getById("importing").hidden = true;
  }
});

export const actions = { showBranch, approveCall, copyAnswer, chooseAssistant, setChatFlag, deleteChat, showList, chooseImport };
