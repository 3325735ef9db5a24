// HTTP requests, each with a timeout, since a network that drops packets reports no error.
import { getCsrfToken, dismissToasts, showToast } from "../base.js";
import { emitEvent, main } from "./state.js";

const strings = document.body.dataset;
export const TIMEOUT_MS = 8000;
export const LONG_TIMEOUT_MS = 6 * 3600_000;
const MIN_CHARACTERS_PER_MS = 5;

/** `message` is for the user. `status` is 0 if no response arrived, and undefined if no request was made. */
export class RequestError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }

  get isTransient() {
    return this.status === 0 || this.status >= 500;
  }
}

/** Only the API's JSON messages are shown: any other body is a proxy's or a framework's. */
export function parseError(status, text) {
  if (!status) return new RequestError(strings.offline, 0);
  if (status === 401) return new RequestError(strings.signedOut, status);
  try {
    const messages = Object.values(JSON.parse(text)).flat();
    if (messages.length && messages.every((message) => message.trim())) return new RequestError(messages.join(" "), status);
  } catch {
    // Use the generic message below.
  }
  return new RequestError(status > 501 ? strings.offline : `${strings.requestFailed} (${status})`, status);
}

/** Resolves to the response's JSON or text, or rejects with a RequestError. */
export async function request(method, url, body, { key, signal, timeoutMs = TIMEOUT_MS } = {}) {
  const headers = { "X-CSRFToken": getCsrfToken(), ...(key && { "Idempotency-Key": key }) };
  if (body && !(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
    timeoutMs += Math.round(body.length / MIN_CHARACTERS_PER_MS);
  }
  signal = AbortSignal.any([AbortSignal.timeout(timeoutMs), ...(signal ? [signal] : [])]);
  let response, text;
  try {
    response = await fetch(url, { method, headers, body, signal });
    text = await response.text();
  } catch {
    throw parseError(0);
  }
  if (new URL(response.url).pathname === strings.loginUrl) throw parseError(401);
  if (!response.ok) throw parseError(response.status, text);
  emitEvent("server-responded");
  return text && response.headers.get("Content-Type").includes("json") ? JSON.parse(text) : text;
}

htmx.config.timeout = TIMEOUT_MS;

addEventListener("unhandledrejection", (event) => {
  const { reason } = event;
  if (!(reason instanceof RequestError)) return;
  event.preventDefault();
  showToast(reason.message, "error", reason.isTransient ? "connection" : reason.status === 409 ? "conflict" : "action");
});
for (const type of ["server-responded", "reconnected"]) main.addEventListener(type, () => dismissToasts("connection"));
main.addEventListener("answer-ended", () => dismissToasts("conflict"));
