// Refreshes the list of chats, the header and the options.
import { on } from "../base.js";
import { morphContent } from "../patch.js";
import { request } from "./api.js";
import { checkFiles } from "./attachments.js";
import { replaceOptions } from "./options.js";
import { getById, getChatState, main } from "./state.js";

const list = getById("chats");
const searchInput = getById("search");
const latestRequests = {};

/** Fetches HTML, or resolves to null if a later fetch of the same kind has begun meanwhile. */
async function fetchLatest(kind, url) {
  const requestId = (latestRequests[kind] = Symbol());
  const html = await request("GET", url);
  return latestRequests[kind] === requestId ? html : null;
}

export async function refreshList() {
  const rowCount = list.querySelectorAll(".chat-row, .hit").length;
  const query = { q: searchInput.value, current: getChatState().chat, archived: list.dataset.showsArchive, count: rowCount };
  const html = await fetchLatest("list", `/c/list/?${new URLSearchParams(query)}`);
  if (html === null) return;
  morphContent(list, html);
  htmx.process(list);
  // The query in the URL keeps the results through a reload and Back.
  const url = new URL(location);
  for (const name of ["q", "count"]) url.searchParams.delete(name);
  if (query.q.trim()) url.searchParams.set("q", query.q);
  if (url.href !== location.href) history.replaceState(null, "", url);
}

async function refreshControls() {
  const html = await fetchLatest("controls", `/c/${getChatState().chat}/controls/`);
  if (html === null) return;
  const { assistant } = getChatState();
  for (const part of new DOMParser().parseFromString(html, "text/html").body.children) {
    if (part.id === "options") replaceOptions(part.innerHTML);
    else morphContent(getById(part.id), part.innerHTML);
  }
  if (getChatState().assistant !== assistant) checkFiles();
  document.title = `${main.querySelector("h1").textContent} · Toolchat`;
}

export const refreshAll = () => Promise.all([refreshList(), getChatState().chat && refreshControls()]);

main.addEventListener("controls-changed", refreshAll);

let searchTimer;
searchInput.addEventListener("input", () => {
  clearTimeout(searchTimer);
  searchTimer = setTimeout(refreshList, 150);
});
on("keydown", "#search", (_, event) => event.key === "Enter" && !event.isComposing && list.querySelector(".hit")?.click());
list.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
