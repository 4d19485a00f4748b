// Keeps the status page current, and says so when it cannot.

const REFRESH_MS = 5000;
const TIMEOUT_MS = 5000;

const staleNotice = /** @type {HTMLElement} */ (document.getElementById("stale"));
let loadedAt = new Date();

/** The parts that are updated. All else stays, such as what is typed into a form. @param {Document} page */
const liveParts = (page) => [...page.querySelectorAll("[data-live]")];
/** @param {Element[]} parts */
const names = (parts) => parts.map((part) => part.getAttribute("data-live")).join();

/**
 * Replaces only the nodes that differ, so that what is selected or scrolled elsewhere stays.
 * @param {ChildNode} shown @param {ChildNode} fresh
 */
function update(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (!shown.cloneNode().isEqualNode(fresh.cloneNode())) return shown.replaceWith(fresh);
  const shownChildren = [...shown.childNodes];
  const freshChildren = [...fresh.childNodes];
  for (const [at, child] of freshChildren.entries()) {
    const counterpart = shownChildren[at];
    if (counterpart) update(counterpart, child);
    else shown.appendChild(child);
  }
  shownChildren.slice(freshChildren.length).forEach((child) => child.remove());
}

/** @param {boolean} stale */
function markStale(stale) {
  staleNotice.textContent = `No answer from promprune. This page shows how things were at ${loadedAt.toLocaleString()}.`;
  staleNotice.hidden = !stale;
  document.body.classList.toggle("stale", stale);
}

async function refresh() {
  try {
    // Not location.href, since fetch refuses a URL with a password in it.
    const url = location.origin + location.pathname + location.search;
    const response = await fetch(url, { cache: "no-store", signal: AbortSignal.timeout(TIMEOUT_MS) });
    const fresh = liveParts(new DOMParser().parseFromString(await response.text(), "text/html"));
    if (!response.ok || fresh.length === 0) throw new Error("not the status page");
    const shown = liveParts(document);
    if (names(fresh) === names(shown)) {
      fresh.forEach((part, at) => update(/** @type {Element} */ (shown[at]), part));
    } else {
      // A reload has added or removed a job.
      location.reload();
    }
    loadedAt = new Date();
    markStale(false);
  } catch {
    markStale(true);
  }
}

setInterval(() => document.hidden || refresh(), REFRESH_MS);
// A phone stops the timer while the page is out of sight.
document.addEventListener("visibilitychange", () => document.hidden || refresh());
