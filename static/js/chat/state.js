// The page's shared elements, and the unsent input that the browser stores for each chat.
export const getById = (id) => document.getElementById(id);
export const main = getById("main");
export const getChatState = () => getById("header").firstElementChild.dataset;
export const cloneTemplate = (name) => getById(`template-${name}`).content.firstElementChild.cloneNode(true);
export const emitEvent = (type, detail) => main.dispatchEvent(new CustomEvent(type, { detail }));
export const hasKeyboard = matchMedia("(pointer: fine)").matches;

const RECORD_NAMES = ["draft", "outgoing", "keys", "options", "forms"];
const getStorageKey = (name, chatId = getChatState().chat) => `${name}:${main.dataset.user}:${chatId}`;

/** sessionStorage keeps two tabs' input apart, and localStorage outlives the tab. */
export function readRecord(name) {
  try {
    return JSON.parse(sessionStorage.getItem(getStorageKey(name)) ?? localStorage.getItem(getStorageKey(name))) ?? {};
  } catch {
    return {};
  }
}

export function writeRecord(name, record, chatId) {
  const key = getStorageKey(name, chatId);
  try {
    for (const storage of [sessionStorage, localStorage]) {
      if (Object.keys(record).length) storage.setItem(key, JSON.stringify(record));
      else storage.removeItem(key);
    }
  } catch {
    // Storage is full or disabled. The input is still in the page.
  }
}

export const deleteRecords = (chatId) => RECORD_NAMES.forEach((name) => writeRecord(name, {}, chatId));

/** Gives a new chat its id, and moves its records under that id. */
export function setChatId(chatId) {
  for (const name of RECORD_NAMES) writeRecord(name, readRecord(name), chatId);
  deleteRecords("");
  getChatState().chat = chatId;
}

export function resizeTextarea(textarea) {
  textarea.style.height = "auto";
  textarea.style.height = `${textarea.scrollHeight}px`;
}
