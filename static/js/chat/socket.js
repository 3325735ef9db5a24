// The conversation's socket: it reconnects, and detects a connection that is open but delivers nothing.
import { request } from "./api.js";
import { getById, getChatState, emitEvent, main } from "./state.js";

const ACCESS_LOST = 4403;
const TOO_MANY_SOCKETS = 4429;
const PING_AFTER_SECONDS = 3;
const IDLE_TIMEOUT_SECONDS = 7;
const banner = getById("offline");

let socket, retryTimer, hasReceivedFrame;
let failureCount = 0;
let idleSeconds = 0;
let timeoutSeconds = IDLE_TIMEOUT_SECONDS;

export function connectSocket() {
  disconnectSocket();
  socket = new WebSocket(`${location.origin.replace("http", "ws")}/ws/conversations/${getChatState().chat}/?${main.dataset.cursor}`);
  idleSeconds = 0;
  hasReceivedFrame = false;
  socket.onmessage = ({ data }) => {
    idleSeconds = failureCount = 0;
    timeoutSeconds = IDLE_TIMEOUT_SECONDS;
    hasReceivedFrame = true;
    emitEvent("frame", JSON.parse(data));
    if (banner.hidden) return;
    banner.hidden = true;
    getById("close-reason").textContent = "";
    emitEvent("reconnected");
  };
  socket.onclose = ({ code, reason }) =>
    code === ACCESS_LOST ? reportAccessLost() : scheduleReconnect(code === TOO_MANY_SOCKETS ? reason : "");
}

export function disconnectSocket() {
  clearTimeout(retryTimer);
  if (socket) socket.onmessage = socket.onclose = null;
  socket?.close();
  socket = retryTimer = null;
}

function scheduleReconnect(reason = "") {
  disconnectSocket();
  getById("close-reason").textContent = reason;
  banner.hidden = false;
  retryTimer = setTimeout(reconnectSocket, Math.min(5000, 300 * 2 ** failureCount++) * (0.75 + Math.random() / 2));
}

// A refused socket gives no reason, so ask the API whether the chat is still accessible.
async function reconnectSocket() {
  const timer = retryTimer;
  const result = failureCount > 1 ? await request("GET", `/api/conversations/${getChatState().chat}/`).catch((error) => error) : {};
  if (timer !== retryTimer) return;
  if ([401, 404].includes(result.status)) reportAccessLost();
  else if (result.isTransient) scheduleReconnect();
  else connectSocket();
}

function reportAccessLost() {
  disconnectSocket();
  banner.hidden = true;
  emitEvent("frame", { run: 0 });
  getById("send-error").textContent = main.dataset.lost;
}

function checkHeartbeat() {
  if (!socket || document.hidden) return;
  const isOpen = socket.readyState === WebSocket.OPEN;
  if (++idleSeconds === PING_AFTER_SECONDS && isOpen) socket.send("ping");
  if (idleSeconds >= IDLE_TIMEOUT_SECONDS) banner.hidden = false;
  if (idleSeconds < timeoutSeconds) return;
  // On a slow link the first frame may need longer than the timeout.
  if (isOpen && !hasReceivedFrame) timeoutSeconds *= 2;
  scheduleReconnect();
}

export function requestState() {
  if (socket?.readyState === WebSocket.OPEN) socket.send("?");
  else if (retryTimer) connectSocket();
}

setInterval(checkHeartbeat, 1000);
main.addEventListener("server-responded", () => retryTimer && connectSocket());
addEventListener("online", () => (socket || retryTimer ? connectSocket() : emitEvent("reconnected")));
addEventListener("offline", () => (banner.hidden = !(socket || retryTimer)));
document.addEventListener("visibilitychange", () => document.hidden || requestState());
