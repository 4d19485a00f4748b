// Sends the editor's rules and the search to the server, and shows what comes back.

/** @typedef {{line: number, kind: string, text: string}} Mark */
/** @typedef {{error: ?string, marks: Mark[], saving: string, series: string}} Preview */

/** @param {string} id */
const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const rules = /** @type {HTMLTextAreaElement} */ (element("editor"));
const search = /** @type {HTMLInputElement} */ (element("search"));
const results = element("results");

/** Draws the line numbers, and the remarks behind the text. @param {Mark[]} marks */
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

/** @param {?string} error */
function showError(error) {
  element("error").textContent = error;
  rules.ariaInvalid = String(error !== null);
  results.classList.toggle("stale", error !== null);
}

const currentEdit = () => JSON.stringify({ rules: rules.value, search: search.value });

/** One request is under way at a time. What is typed meanwhile goes into the next. */
async function refresh() {
  if (results.ariaBusy === "true") return;
  results.ariaBusy = "true";
  const body = currentEdit();
  try {
    const answer = await fetch("preview", { method: "POST", headers: { "content-type": "application/json" }, body });
    if (!answer.ok) throw new Error(`status ${answer.status}`);
    const preview = /** @type {Preview} */ (await answer.json());
    // The server's templates have escaped every name and value.
    element("saving").innerHTML = preview.saving;
    element("series").innerHTML = preview.series;
    if (body === currentEdit()) {
      showError(preview.error);
      drawLines(preview.marks);
    }
  } catch (error) {
    showError(`No answer from promprune. Is it still running? (${error})`);
  }
  results.ariaBusy = "false";
  if (body !== currentEdit()) await refresh();
}

function edited() {
  drawLines([]);
  element("download").setAttribute("href", `data:text/yaml;charset=utf-8,${encodeURIComponent(rules.value)}`);
  refresh();
}

rules.addEventListener("input", edited);
search.addEventListener("input", refresh);
window.addEventListener("pageshow", edited);
window.addEventListener("beforeunload", (event) => {
  if (rules.value !== rules.defaultValue) event.preventDefault();
});
