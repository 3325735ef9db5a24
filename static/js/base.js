// Behaviour that every page shares. All of it is delegated, so it also covers nodes that are added later.
const strings = document.body.dataset;
const toasts = document.getElementById("toasts");
const TOAST_MS = 6000;
const toastCauses = new WeakMap();

/** Listen for an event on every present or future element that matches the selector. */
export function on(type, selector, handler) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handler(element, event);
  });
}

/**
 * Show a short message. `level` is info, success, warning or error.
 * The last two stay until closed, or until `dismissToasts` is called with their `cause`.
 */
export function showToast(text, level = "info", cause = null) {
  const node = document.getElementById("toast-template").content.firstElementChild.cloneNode(true);
  node.classList.add(level);
  toastCauses.set(node, cause);
  node.firstElementChild.textContent = text;
  for (const existing of [...toasts.children]) if (existing.firstElementChild.textContent === text) existing.remove();
  toasts.append(node);
  scheduleDismissal(node);
}

export function dismissToasts(cause) {
  for (const node of [...toasts.children]) if (toastCauses.get(node) === cause) node.remove();
}

function scheduleDismissal(node) {
  if (!node.matches(".error, .warning")) setTimeout(() => node.remove(), TOAST_MS);
}

/** Ask a question in a dialog, and resolve to whether the user confirmed. */
export function askConfirmation(question, label) {
  const dialog = document.getElementById("confirm");
  const confirmButton = dialog.querySelector("[value=yes]");
  dialog.querySelector("p").textContent = question;
  confirmButton.textContent = label || confirmButton.dataset.label;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}

// Signing in again in another tab replaces the cookie, and so invalidates the token in this page.
export const getCsrfToken = () =>
  document.cookie.match(/(?:^|; )csrftoken=(\w+)/)?.[1] ?? JSON.parse(document.body.getAttribute("hx-headers"))["X-CSRFToken"];

[...toasts.children].forEach(scheduleDismissal);
on("click", ".toast button", (button) => button.parentElement.remove());
document.addEventListener("toast", ({ detail }) => showToast(detail.text ?? detail.value, detail.tone));

// Copying

function getTextToCopy(button) {
  if ("copyText" in button.dataset) return button.dataset.copyText;
  const source = button.dataset.copy
    ? document.querySelector(button.dataset.copy)
    : button.closest(":has(pre)").querySelector("pre");
  return source.value ?? source.textContent;
}

on("click", "[data-copy], [data-copy-text]", async (button) => {
  try {
    await navigator.clipboard.writeText(getTextToCopy(button));
  } catch {
    return showToast(strings.copyFailed, "error");
  }
  if ("copied" in button.dataset) return;
  const icon = button.querySelector("use");
  const originalHref = icon?.getAttribute("href");
  const status = document.getElementById("announcer");
  button.dataset.copied = "";
  status.textContent = strings.copyDone;
  icon?.setAttribute("href", originalHref.replace(/#.*/, "#check"));
  setTimeout(() => {
    delete button.dataset.copied;
    status.textContent = "";
    icon?.setAttribute("href", originalHref);
  }, 1500);
});

// Dialogs and menus

on("click", "[data-open]", (button) => document.querySelector(button.dataset.open).showModal());
on("click", "[data-close]", (button) => button.closest("dialog").close());
on("click", ".menu :is(a, button).menu-item", (item) => item.closest(".menu").hidePopover());

function positionMenu(menu) {
  const gap = 6;
  const anchor = document.querySelector(`[popovertarget="${menu.id}"]`).getBoundingClientRect();
  const { offsetWidth: width, offsetHeight: height } = menu;
  const fitsBelow = anchor.bottom + height + gap < innerHeight;
  const fitsRight = anchor.left + width + gap < innerWidth;
  menu.style.top = `${Math.max(gap, fitsBelow ? anchor.bottom + gap : anchor.top - height - gap)}px`;
  menu.style.left = `${Math.max(gap, fitsRight ? anchor.left : anchor.right - width)}px`;
}

// The event does not bubble, and a menu has a size only from the frame in which it opens.
document.addEventListener("beforetoggle", ({ target, newState }) => {
  if (newState === "open" && target.matches(".menu")) requestAnimationFrame(() => positionMenu(target));
}, true);
addEventListener("resize", () => document.querySelectorAll(".menu:popover-open").forEach(positionMenu));

// Forms

document.querySelector("[aria-invalid=true]")?.focus();
on("change", "[data-autosubmit]", (element, event) => event.target.form.requestSubmit());

// The second click of a double click must not submit again, nor submit the page that the first click led to.
on("click", "form:is([method=post], [hx-post]) button:not([type=button])", (_, event) => {
  if (event.detail > 1) event.preventDefault();
});

let confirmedForm;
on("submit", "form", async (form, event) => {
  const { confirm, confirmLabel } = { ...form.dataset, ...event.submitter?.dataset };
  if (!confirm || form === confirmedForm || event.defaultPrevented) return;
  event.preventDefault();
  if (!(await askConfirmation(confirm, confirmLabel))) return;
  confirmedForm = form;
  form.requestSubmit(event.submitter);
  confirmedForm = null;
});

// htmx

document.addEventListener("htmx:confirm", async (event) => {
  const { question, elt, issueRequest } = event.detail;
  if (!question) return;
  event.preventDefault();
  if (await askConfirmation(question, elt.dataset.confirmLabel)) issueRequest(true);
});
// A request that was redirected to the sign-in page must not put that page in place of a fragment.
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (new URL(detail.xhr.responseURL, location).pathname !== strings.loginUrl) return;
  detail.shouldSwap = false;
  showToast(strings.signedOut, "error", detail.requestConfig.elt);
});
for (const type of ["htmx:sendError", "htmx:timeout"]) {
  document.addEventListener(type, () => showToast(strings.offline, "error", "connection"));
}
// A response ends an outage, and supersedes its element's earlier error.
document.addEventListener("htmx:beforeOnLoad", ({ detail }) => ["connection", detail.requestConfig.elt].forEach(dismissToasts));
addEventListener("online", () => dismissToasts("connection"));
document.addEventListener("htmx:responseError", ({ detail: { xhr, requestConfig } }) => {
  const serverMessage = xhr.getResponseHeader("Content-Type")?.startsWith("text/plain") && xhr.responseText;
  showToast(serverMessage || `${strings.requestFailed} (${xhr.status})`, "error", requestConfig.elt);
});

// Local times

const FORMAT_OPTIONS = {
  date: { dateStyle: "medium" },
  day: { day: "numeric", month: "short" },
  minute: { timeStyle: "short" },
  second: { timeStyle: "medium" },
};
const TIME_STYLES = { date: ["date"], datetime: ["day", "minute"], seconds: ["day", "second"] };
const { lang } = document.documentElement;
// The browser's variant of the page's language decides between, say, 14:00 and 2:00 PM.
const locale = navigator.languages.find((language) => language.startsWith(lang)) ?? lang;
const formatters = {};

function formatTimestamp(timestamp, part) {
  // The year is omitted only if it is the current one.
  if (part === "day" && timestamp.getFullYear() !== new Date().getFullYear()) return formatTimestamp(timestamp, "date");
  formatters[part] ??= new Intl.DateTimeFormat(locale, FORMAT_OPTIONS[part]);
  return formatters[part].format(timestamp);
}

function localiseTimes(root) {
  const selector = "time[datetime]";
  for (const time of root.matches(selector) ? [root] : root.querySelectorAll(selector)) {
    const style = time.dataset.format ?? "datetime";
    const timestamp = new Date(time.dateTime);
    if (!(style in TIME_STYLES) || Number.isNaN(timestamp.getTime())) continue;
    time.textContent = TIME_STYLES[style].map((part) => formatTimestamp(timestamp, part)).join(", ");
  }
}

localiseTimes(document.body);
new MutationObserver((mutations) => {
  for (const { addedNodes } of mutations) for (const node of addedNodes) if (node instanceof Element) localiseTimes(node);
}).observe(document.body, { childList: true, subtree: true });
document.cookie = `tz=${Intl.DateTimeFormat().resolvedOptions().timeZone}; path=/; max-age=31536000; samesite=lax`;
