// Asks the server for its status every second, and passes on the buttons.
import { Chart } from "./chart.js";
import { PLANS } from "./figures.js";
import { patch, span } from "./show.js";
import { errors, rooms, services, workers } from "./tables.js";

/** @import {Status} from "./figures.js" */

const INTERVAL_MS = 1000;
const PATIENCE_MS = 5000;
const SUCCESS_SHOWN_MS = 5000;

/** @param {string} id */
const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

// `fetch` refuses a relative address on a page that was opened with the token in its own.
/** @param {string} path */
const address = (path) => new URL(path, location.origin + location.pathname);

const charts = PLANS.map((plan) => new Chart(plan, part("charts")));

/** @type {Status | undefined} */
let last;
let outcomeTimer = 0;

/** @param {string} state @param {string} tone @param {string[]} problems */
function announce(state, tone, problems) {
  part("state").className = `badge ${tone}`;
  for (const [id, text] of [["state", state], ["problems", problems.join("\n")]]) {
    if (part(id).textContent !== text) Object.assign(part(id), { textContent: text, hidden: text === "" });
  }
}

/** @param {Status} now */
function show(now) {
  // A server that has restarted counts from zero.
  const before = last && last.uptime < now.uptime ? last : now;
  last = now;
  const problems = [...now.obstacles];
  if (now.is_certificate_outdated) problems.push("the new TLS files cannot be used; the old ones are still in use");
  if (now.phase !== "serving") announce(now.phase, "warn", problems);
  else if (now.obstacles.length > 0) announce("not ready", "bad", problems);
  else announce("ready", "good", problems);
  part("about").textContent = `${now.version} · ${now.io} · up ${span(now.uptime)}`;
  part("reload").hidden = !now.services.some((service) => service.kind === "app" && service.state === "running");
  part("alone").hidden = !now.is_one_application;
  for (const chart of charts) chart.add(now, before);
  patch(part("services"), services(now, before));
  patch(part("workers"), workers(now, before));
  part("rooms-card").hidden = now.rooms.length === 0;
  part("host").textContent = now.host ?? "this node";
  patch(part("rooms"), rooms(now));
  patch(part("errors"), errors(now.recent_errors));
}

async function poll() {
  try {
    const response = await fetch(address("api/status"), { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (!response.ok) throw new Error(await response.text());
    show(await response.json());
    document.body.className = "";
  } catch (error) {
    announce("unreachable", "bad", [`No status has come, so these figures are old. ${error}`]);
    document.body.className = "stale";
  }
  setTimeout(poll, INTERVAL_MS);
}

function clearOutcome() {
  clearTimeout(outcomeTimer);
  part("outcome").hidden = true;
}

/** A failure stays until it is dismissed, as it takes longer to read. @param {boolean} isDone @param {string} text */
function showOutcome(isDone, text) {
  clearOutcome();
  part("answer").textContent = text.trim();
  Object.assign(part("outcome"), { className: `notice ${isDone ? "good" : "bad"}`, hidden: false });
  if (isDone) outcomeTimer = setTimeout(clearOutcome, SUCCESS_SHOWN_MS);
}

/** @param {HTMLButtonElement} button @param {string} path */
async function order(button, path) {
  button.disabled = true;
  clearOutcome();
  await fetch(address(path), { method: "POST" })
    .then(async (response) => showOutcome(response.ok, await response.text()))
    .catch((error) => showOutcome(false, `No answer has come. ${error}`));
  button.disabled = false;
}

document.addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLButtonElement)) return;
  const { key, question } = target.dataset;
  if (key && (!question || confirm(question))) order(target, key);
});

part("dismiss").onclick = clearOutcome;
document.title = `lapps · ${location.host}`;
poll();
