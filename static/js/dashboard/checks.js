// Keeps the results of an evaluation current while it runs.
import { morphContent } from "../patch.js";

const POLL_INTERVAL_MS = 700;
const root = document.getElementById("evaluation");
let timer;

function schedulePoll() {
  clearTimeout(timer);
  if (["running", "unknown"].includes(root.dataset.state)) timer = setTimeout(refreshResults, POLL_INTERVAL_MS);
}

async function refreshResults() {
  // A network error or a 5xx means that the server is restarting, so polling continues.
  const response = await fetch(root.dataset.source).catch(() => null);
  if (response && response.status < 500) {
    const updatedRoot = new DOMParser().parseFromString(await response.text(), "text/html").getElementById(root.id);
    if (!updatedRoot) return location.reload();
    root.dataset.state = updatedRoot.dataset.state;
    morphContent(root, updatedRoot.innerHTML);
    htmx.process(root);
  }
  schedulePoll();
}

document.addEventListener("evaluation-changed", refreshResults);
if (root.dataset.state === "unknown") refreshResults();
else schedulePoll();
