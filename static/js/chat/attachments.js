// The files that wait in the composer. Each is uploaded at once, and checked against the selected assistant.
import { getCsrfToken } from "../base.js";
import { RequestError, TIMEOUT_MS, parseError, request } from "./api.js";
import { getById, getChatState, emitEvent, main, cloneTemplate } from "./state.js";

const composer = getById("composer");
const settings = composer.dataset;
const attachments = new Set();
// The last progress event counts bytes that are still in the system's send buffer.
const MAX_BUFFERED_BYTES = 2 ** 20;
const MIN_BYTES_PER_MS = 50;

class Attachment {
  id = null;
  error = null;
  completion = Promise.resolve();

  constructor(name, file) {
    this.file = file;
    this.chip = cloneTemplate("file");
    this.findChild(".name").textContent = name;
    this.findChild(".retry").addEventListener("click", () => this.synchronise());
    this.findChild(".remove").addEventListener("click", () => this.discard());
    getById("files").append(this.chip);
    attachments.add(this);
  }

  findChild(selector) {
    return this.chip.querySelector(selector);
  }

  /** Uploads the file, or checks it again if it has an id. */
  synchronise() {
    this.setError(null);
    this.findChild("progress").hidden = false;
    const response = this.id ? request("GET", `/api/attachments/${this.id}/?assistant=${getChatState().assistant}`) : this.upload();
    this.completion = response
      .then((attachment) => this.showUploaded(attachment))
      .catch((error) => this.setError(error))
      .finally(() => (this.findChild("progress").hidden = true));
  }

  setError(error) {
    this.error = error;
    this.findChild(".file-error").textContent = error?.message ?? "";
    this.findChild(".retry").hidden = !error?.status && !error?.isTransient;
    if (getById("send-error").textContent === settings.badFiles) getById("send-error").textContent = "";
  }

  showUploaded({ id, name, url, media_type: type, refusal }) {
    this.id = id;
    this.findChild(".name").textContent = name;
    this.setError(refusal ? new RequestError(refusal) : null);
    if (type.startsWith("image/")) Object.assign(this.findChild("img"), { src: url, hidden: false });
    emitEvent("files-changed");
  }

  // Only XMLHttpRequest reports an upload's progress.
  upload() {
    if (this.file.size > Number(settings.maxBytes)) return Promise.reject(new RequestError(settings.tooLarge));
    const body = new FormData();
    body.set("file", this.file);
    body.set("assistant", getChatState().assistant);
    const xhr = (this.xhr = new XMLHttpRequest());
    let timer;
    const resetTimer = (bufferedBytes) => {
      clearTimeout(timer);
      timer = setTimeout(() => xhr.abort(), TIMEOUT_MS + Math.min(bufferedBytes, MAX_BUFFERED_BYTES) / MIN_BYTES_PER_MS);
    };
    xhr.open("POST", "/api/attachments/");
    xhr.setRequestHeader("X-CSRFToken", getCsrfToken());
    xhr.upload.onprogress = ({ loaded, total }) => {
      this.findChild("progress").value = loaded / total;
      resetTimer(loaded);
    };
    resetTimer(0);
    xhr.send(body);
    return new Promise((resolve, reject) => {
      xhr.onloadend = ({ target: { status, responseText } }) => {
        clearTimeout(timer);
        if (status === 201) resolve(JSON.parse(responseText));
        else reject(parseError(status, responseText));
      };
    });
  }

  remove() {
    attachments.delete(this);
    this.chip.remove();
    emitEvent("files-changed");
  }

  discard() {
    this.remove();
    this.xhr?.abort();
    getById("send-error").textContent = "";
    getById("message").focus();
    // If this fails, the server deletes the unsent file later.
    if (this.id) request("DELETE", `/api/attachments/${this.id}/`).catch(() => {});
  }
}

function addFiles(files) {
  const freeCount = Number(settings.maxFiles) - attachments.size;
  getById("send-error").textContent = files.length > freeCount ? settings.tooMany : "";
  for (const file of [...files].slice(0, freeCount)) new Attachment(file.name, file).synchronise();
}

export function restoreFiles(files) {
  for (const { id, name } of files) Object.assign(new Attachment(name), { id }).synchronise();
}

const retryFailed = () => attachments.forEach((attachment) => attachment.error?.isTransient && attachment.synchronise());
export const getCount = () => attachments.size;
export const checkFiles = () => attachments.forEach((attachment) => attachment.id && attachment.synchronise());
export const removeSent = (ids) => attachments.forEach((attachment) => ids.includes(attachment.id) && attachment.remove());
export const listUploaded = () =>
  [...attachments].filter(({ id }) => id).map(({ id, chip }) => ({ id, name: chip.querySelector(".name").textContent }));

/** Resolves to the ids to send, once every upload has succeeded. */
export async function waitForUploads() {
  retryFailed();
  for (const attachment of attachments) await attachment.completion;
  if ([...attachments].some(({ error }) => error)) throw new RequestError(settings.badFiles);
  return listUploaded().map(({ id }) => id);
}

const hasFiles = (event) => event.dataTransfer.types.includes("Files") && getChatState().assistant;

main.addEventListener("reconnected", retryFailed);
getById("file-input").addEventListener("change", ({ target }) => {
  addFiles(target.files);
  target.value = "";
});
getById("message").addEventListener("paste", (event) => {
  // Office programs put a picture of the copied text beside the text itself.
  if (!event.clipboardData.files.length || event.clipboardData.types.includes("text/rtf")) return;
  event.preventDefault();
  addFiles(event.clipboardData.files);
});
document.addEventListener("dragover", (event) => {
  if (!hasFiles(event)) return;
  event.preventDefault();
  main.dataset.dropping = settings.drop;
});
document.addEventListener("dragleave", (event) => event.relatedTarget || delete main.dataset.dropping);
document.addEventListener("drop", (event) => {
  if (!hasFiles(event)) return;
  event.preventDefault();
  delete main.dataset.dropping;
  addFiles(event.dataTransfer.files);
});
