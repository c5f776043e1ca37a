// Polls the server for a new version of the page, and updates the data-live regions that changed.
const MIN_POLL_INTERVAL_MS = 1000;
const MAX_POLL_INTERVAL_MS = 4000;
const BACKOFF_FACTOR = 1.15;

const main = document.querySelector("main");
// Each region's HTML as the server last sent it, without the user's changes.
const serverHtmlById = new Map();
for (const region of main.querySelectorAll("[data-live]")) {
  serverHtmlById.set(region.id, region.innerHTML);
}

// Replace the content of `region`, preserving open details, typed text, scroll offsets and focus.
function updateRegion(region, newRegion) {
  const findReplacement = (element) => newRegion.querySelector(`#${CSS.escape(element.id)}`);
  const focusKey = region.contains(document.activeElement) && getFocusKey(document.activeElement);
  const scrollOffsets = [...region.querySelectorAll(".canvas")].map((canvas) => [
    findReplacement(canvas),
    canvas.scrollLeft,
  ]);
  for (const details of region.querySelectorAll("details[id]")) {
    findReplacement(details)?.toggleAttribute("open", details.open);
  }
  for (const textarea of region.querySelectorAll("textarea")) {
    findReplacement(textarea)?.replaceChildren(textarea.value);
  }
  region.replaceChildren(...newRegion.childNodes);
  for (const [canvas, left] of scrollOffsets) canvas?.scrollTo({ left });
  const focusableElements = [...region.querySelectorAll("a, button, summary, textarea")];
  focusableElements
    .find((element) => getFocusKey(element) === focusKey)
    ?.focus({ preventScroll: true });
}

// Return a key that identifies `element` across updates. It includes a button's value, so that
// focus never moves to the Approve button of a different approval request.
function getFocusKey(element) {
  if (element.matches("button")) return element.form.action + element.value;
  return element.getAttribute("href") || element.id || element.parentElement.id;
}

// Fetch the page and apply its changes. Return whether the server sent a new version.
async function refreshPage() {
  const headers = { "Proofbot-Version": main.dataset.version };
  const response = await fetch(location.href, { headers }).catch(() => null);
  document.getElementById("offline").hidden = Boolean(response?.ok);
  if (response?.status !== 200) return false;
  const newPage = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const newRegion of newPage.querySelectorAll("[data-live]")) {
    if (serverHtmlById.get(newRegion.id) === newRegion.innerHTML) continue;
    serverHtmlById.set(newRegion.id, newRegion.innerHTML);
    updateRegion(document.getElementById(newRegion.id), newRegion);
  }
  main.dataset.version = newPage.querySelector("main").dataset.version;
  return true;
}

async function pollServer(intervalMs) {
  // An update would clear the user's text selection.
  const isSuspended = document.hidden || !getSelection().isCollapsed;
  const isUnchanged = !isSuspended && !(await refreshPage().catch(() => false));
  const nextIntervalMs = isUnchanged
    ? Math.min(intervalMs * BACKOFF_FACTOR, MAX_POLL_INTERVAL_MS)
    : MIN_POLL_INTERVAL_MS;
  setTimeout(pollServer, nextIntervalMs, nextIntervalMs);
}

if (main.dataset.version) setTimeout(pollServer, MIN_POLL_INTERVAL_MS / 2, MIN_POLL_INTERVAL_MS);
