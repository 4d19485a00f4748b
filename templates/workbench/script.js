// Sends the state of the page's inputs to the server, and shows what comes back.

/** @typedef {{line: number, kind: string, text: string}} Mark */
/** @typedef {{results: string, marks: Mark[], parts: Record<string, string>}} Preview */

/** @param {string} id */
const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const rules = /** @type {HTMLTextAreaElement} */ (element("editor"));
const search = /** @type {HTMLInputElement} */ (element("search"));
const right = element("right");

/** The page that is wanted of each table. @type {Record<string, number>} */
const pages = {};
/** The HTML in each part. One that has not changed is left alone, with what is selected in it. */
const shown = new Map();
const DRAFT_PREFIX = "draft of ";
/** A draft belongs to one tab and to the text that it started from, so it hides no other draft and no newer file. */
const ownPrefix = `${DRAFT_PREFIX}${rules.defaultValue}\n#`;
const newDraftKey = () => ownPrefix + Math.random();
let draftKey = newDraftKey();
let isDraftKept = true;

/** Draws the line numbers, and the marks beside the text. @param {Mark[]} marks */
function drawLines(marks) {
  const lines = rules.value.split("\n").map((text) => {
    const line = document.createElement("div");
    line.textContent = text;
    return line;
  });
  for (const mark of marks) {
    const line = lines[Math.min(mark.line, lines.length) - 1];
    line?.setAttribute("data-kind", mark.kind);
    line?.setAttribute("data-mark", mark.text);
  }
  element("lines").replaceChildren(...lines);
}

/** Gives the response's text, or shows why there is none. @param {string} path @param {string} body */
async function post(path, body) {
  try {
    const response = await fetch(path, { method: "POST", headers: { "content-type": "application/json" }, body });
    const text = await response.text();
    element("failure").textContent = response.ok ? "" : text || `promprune failed with status ${response.status}.`;
    return response.ok ? text : null;
  } catch (error) {
    element("failure").textContent = `No response from promprune. Is it still running? (${error})`;
    return null;
  }
}

/** @param {Preview} preview */
function showParts(preview) {
  const focused = document.activeElement?.id;
  for (const [id, html] of Object.entries(preview.parts)) {
    // The server's templates have escaped every name and value.
    if (shown.get(id) !== html) element(id).innerHTML = html;
    shown.set(id, html);
  }
  const caret = element("notes").querySelector("span");
  if (caret) element("messages").scrollTop = caret.offsetTop + 2 * caret.offsetHeight - element("messages").clientHeight;
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  right.dataset.results = preview.results;
  rules.ariaInvalid = String(preview.results !== "current");
}

const currentEdit = () =>
  JSON.stringify({ rules: rules.value, search: element("series-tab").hidden ? null : search.value, pages });

/** One request is under way at a time. What is typed meanwhile goes into the next. */
async function refresh() {
  if (right.ariaBusy === "true") return;
  right.ariaBusy = "true";
  const [edit, text] = [currentEdit(), rules.value];
  const response = await post("preview", edit);
  if (response !== null) {
    const preview = /** @type {Preview} */ (JSON.parse(response));
    showParts(preview);
    if (text === rules.value) drawLines(preview.marks);
  } else if (right.dataset.results === "current") {
    right.dataset.results = "stale";
  }
  right.ariaBusy = "false";
  if (edit !== currentEdit()) await refresh();
}

function keepDraft() {
  const isEdited = rules.value !== rules.defaultValue;
  try {
    if (isEdited) localStorage.setItem(draftKey, rules.value);
    else localStorage.removeItem(draftKey);
    sessionStorage.setItem("draft", draftKey);
    offerOtherDrafts();
    isDraftKept = true;
  } catch {
    // The browser's storage is full or switched off.
    isDraftKept = !isEdited;
  }
  element("draft").hidden = !(isEdited && isDraftKept);
}

/** Those of other tabs, of tabs that were closed, and of other versions of the file. */
function offerOtherDrafts() {
  const offers = Object.entries(localStorage)
    .filter(([key, text]) => key.startsWith(DRAFT_PREFIX) && text !== rules.value)
    .map(([key, text]) => {
      const offer = /** @type {HTMLElement} */ (/** @type {HTMLTemplateElement} */ (element("offer")).content.children[0]?.cloneNode(true));
      const [open, discard] = offer.querySelectorAll("button");
      offer.querySelector("pre")?.append(text);
      offer.querySelector("summary")?.append(key.startsWith(ownPrefix) ? "Another draft" : "A draft of another version of the file");
      open?.addEventListener("click", () => {
        // The text in the editor stays under its key, and is offered in turn.
        draftKey = newDraftKey();
        replaceRules(text);
        if (isDraftKept) localStorage.removeItem(key);
      });
      discard?.addEventListener("click", () => {
        localStorage.removeItem(key);
        offerOtherDrafts();
      });
      return offer;
    });
  element("drafts").replaceChildren(...offers);
}

/** This tab's draft from before a reload. */
function restoreDraft() {
  try {
    const key = sessionStorage.getItem("draft");
    if (key?.startsWith(ownPrefix)) draftKey = key;
    rules.value = localStorage.getItem(draftKey) ?? rules.defaultValue;
  } catch {
    rules.value = rules.defaultValue;
  }
}

function edited() {
  keepDraft();
  drawLines([]);
  refresh();
}

/** Replaces the editor's text so that Undo brings it back, which setting `value` does not. @param {string} text */
function replaceRules(text) {
  rules.focus({ preventScroll: true });
  rules.select();
  document.execCommand("insertText", false, text);
}

async function download() {
  const text = await post("download", JSON.stringify({ rules: rules.value }));
  if (text === null) return;
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "text/yaml" }));
  link.download = "rules.yaml";
  link.click();
}

/** @param {string} pack */
async function usePack(pack) {
  const before = rules.value;
  const text = await post("use", JSON.stringify({ rules: before, pack }));
  if (text !== null && rules.value === before) replaceRules(text);
}

/** @param {Element} chosen */
function showTab(chosen) {
  for (const tab of element("tabs").children) {
    tab.ariaPressed = String(tab === chosen);
    element(tab.getAttribute("aria-controls") ?? "").hidden = tab !== chosen;
  }
  refresh();
}

right.addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLButtonElement)) return;
  const { table, page, pack } = target.dataset;
  if (table) {
    pages[table] = Number(page);
    refresh();
  } else if (pack) {
    usePack(pack);
  } else {
    showTab(target);
  }
});
search.addEventListener("input", () => {
  pages.series = 0;
  refresh();
});
rules.addEventListener("input", edited);
element("download").addEventListener("click", download);
element("discard").addEventListener("click", () => replaceRules(rules.defaultValue));
window.addEventListener("beforeunload", (event) => {
  if (!isDraftKept) event.preventDefault();
});

window.addEventListener("storage", ({ key }) => {
  // Another tab has taken this draft, or is a duplicate of this one and has its key.
  if (key === draftKey) draftKey = newDraftKey();
  keepDraft();
});

restoreDraft();
edited();
