// Starts runs idempotently, and shows how long a run has waited for its model.
import { RequestError, request } from "./api.js";
import { saveOptions } from "./options.js";
import { connectSocket } from "./socket.js";
import { getById, getChatState, emitEvent, main, readRecord, writeRecord } from "./state.js";

const KEY_REUSED = 422;
const WAITING_AFTER_SECONDS = 5;

// For each action with an unknown outcome: its Idempotency-Key, and the text first sent with that key.
const keys = readRecord("keys");

export function acquireKey(action, text) {
  keys[action] ??= { key: crypto.getRandomValues(new BigUint64Array(1))[0].toString(36), text };
  writeRecord("keys", keys);
  return keys[action].key;
}

export function releaseKey(action) {
  delete keys[action];
  writeRecord("keys", keys);
}

/** Resolves to the run's id. After a failure, the same `action` reuses its key, so it cannot start a second run. */
export async function startRun(action, url, body, signal) {
  await saveOptions();
  const isRepeat = action in keys;
  const key = acquireKey(action, body?.text);
  const isCurrent = () => keys[action]?.key === key;
  try {
    const { run } = await request("POST", url, body, { key, signal });
    if (isCurrent()) releaseKey(action);
    if (isRepeat && getChatState().chat) connectSocket(); // a repeat changes nothing, so it causes no frame
    return run;
  } catch (error) {
    if (error.isTransient && !isCurrent()) return; // the socket has confirmed it
    // A rejected repeat says nothing about the attempt before it.
    if (isCurrent() && (error.status === KEY_REUSED || !(isRepeat || error.isTransient))) releaseKey(action);
    throw error.status === KEY_REUSED ? new RequestError(main.dataset.alreadySent, KEY_REUSED) : error;
  }
}

main.addEventListener("key-stored", ({ detail: storedKey }) => {
  for (const [action, { key, text }] of Object.entries(keys)) {
    if (key !== storedKey) continue;
    // A listener that is sending other text under this key sets `keepsKey`, so that the server rejects that text.
    const confirmation = { action, text, keepsKey: false };
    emitEvent("run-confirmed", confirmation);
    if (!confirmation.keepsKey) releaseKey(action);
  }
});

let lastProgress, lastProgressAt;

function updateWaitingNotice() {
  const isModelStep = getById("progress").querySelector("[data-model-step]") && main.dataset.run && getById("offline").hidden;
  const isWaiting = isModelStep && !main.querySelector(".call:is([data-state=ready], [data-state=running], [data-state^=awaiting])");
  const lastElement = getById("thread").lastElementChild;
  const progress = isWaiting ? `${main.dataset.run} ${lastElement?.id} ${lastElement?.textContent.length}` : "";
  if (progress !== lastProgress) [lastProgress, lastProgressAt] = [progress, performance.now()];
  const seconds = Math.round((performance.now() - lastProgressAt) / 1000);
  getById("waiting").hidden = !isWaiting || seconds < WAITING_AFTER_SECONDS;
  if (isWaiting) getById("waited").textContent = `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
}

setInterval(updateWaitingNotice, 1000);
main.addEventListener("frame", () => getById("waiting").hidden || queueMicrotask(updateWaitingNotice));
