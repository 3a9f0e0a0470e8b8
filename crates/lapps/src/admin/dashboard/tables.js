// The services, the workers, their rooms and the recent errors.
import { perSecond } from "./figures.js";
import { bytes, count, element, short, span } from "./show.js";

/**
 * @import {Figures, LuaError, Service, Status, Worker} from "./figures.js"
 * @typedef {[heading: string, content: Node | string, className?: string]} Cell
 */

/** @type {Record<string, string>} */
const TONES = { running: "good", failed: "bad" };

/** @param {Status} now @param {Status} before */
export function services(now, before) {
  const earlier = new Map(before.services.map((service) => [service.name, service.figures]));
  const hasBroker = now.services.some((service) => service.broker !== null);
  return table(now.services, (service) => {
    const rate = rater(service.figures, earlier.get(service.name), now.uptime - before.uptime);
    const broker = service.broker === null ? "" : service.broker ? "connected" : "disconnected";
    return [
      ["Name", element("b", "", service.name)],
      ["State", service.state, TONES[service.state] ?? "faint"],
      ["Kind", service.kind],
      ["Path", element("code", "", service.path ?? "")],
      ...(hasBroker ? [/** @type {Cell} */ (["Broker", broker, service.broker ? "good" : "bad"])] : []),
      ["Instances", count(service.instances), "number"],
      ["Connections", count(service.figures.connections), "number"],
      ["Received/s", short(rate("messages_received")), "number"],
      ["Sent/s", short(rate("messages_sent")), "number"],
      ["HTTP/s", short(rate("responses")), "number"],
      ["Errors", count(service.errors), service.errors > 0 ? "number bad" : "number"],
      ["", element("span", "", ...(now.is_one_application ? [] : buttons(service))), "number"],
    ];
  });
}

/** @param {Status} now @param {Status} before */
export function workers(now, before) {
  const earlier = new Map(before.workers.map((worker) => [worker.number, worker.figures]));
  const standalone = new Set(now.services.filter((it) => it.kind === "standalone").map((it) => it.name));
  const most = Math.max(1, ...now.workers.map((worker) => worker.figures.connections));
  return table(now.workers, (worker) => {
    const { figures } = worker;
    const rate = rater(figures, earlier.get(worker.number), now.uptime - before.uptime);
    // A turn counts once it ends, which that of a stalled worker has yet to do.
    const busy = worker.stall ? 1 : Math.min(rate("busy_seconds"), 1);
    return [
      ["Worker", String(worker.number)],
      ["Service", worker.service || element("span", "faint", "handshakes")],
      ["Connections", bar(count(figures.connections), figures.connections / most)],
      ["Busy", standalone.has(worker.service) ? "" : bar(`${Math.round(busy * 100)}%`, busy)],
      ["Received/s", short(rate("messages_received")), "number"],
      ["Buffered", bytes(figures.buffered_bytes), "number"],
      ["Lua memory", bytes(figures.lua_bytes), "number"],
      ["", stall(worker), worker.stall?.is_stuck ? "bad" : "warn"],
    ];
  });
}

/** @param {Status} now */
export function rooms(now) {
  const rows = now.rooms.flatMap(({ service, workers }) => workers.map((worker) => ({ service, ...worker })));
  const most = Math.max(1, ...rows.map((row) => row.awake));
  return table(rows, (row) => [
    ["Worker", String(row.number)],
    ["Service", row.service],
    ["Awake", bar(count(row.awake), row.awake / most)],
    ["Members", count(row.members), "number"],
    ["Waiting in mailboxes", count(row.waiting), "number"],
  ]);
}

/** @param {LuaError[]} recent */
export function errors(recent) {
  // Those of one minute go by their text, or errors that take turns would change places under the reader.
  const age = (/** @type {LuaError} */ error) => Math.floor((recent[0].time - error.time) / 60);
  const ordered = recent.toSorted((a, b) => age(a) - age(b) || a.text.localeCompare(b.text));
  const entries = ordered.map(({ service, text, time, count: times }) => {
    const [first, ...rest] = text.split("\n");
    const when = element("span", "faint", new Date(time * 1000).toLocaleString());
    const repeats = times > 1 ? [element("span", "badge bad", `×${count(times)}`)] : [];
    const summary = element("summary", "", when, element("b", "", service), ...repeats, element("code", "", first));
    const entry = element("details", "", summary, element("pre", "", rest.join("\n")));
    entry.dataset.key = `${service}/${text}`;
    return entry;
  });
  return element("div", "", ...(entries.length > 0 ? entries : [element("p", "faint", "None since the start.")]));
}

/** @param {Figures} now @param {Figures | undefined} before @param {number} seconds */
function rater(now, before, seconds) {
  return (/** @type {string} */ name) => perSecond(now[name], (before ?? now)[name], seconds) || 0;
}

/** @param {Worker} worker */
function stall({ stall }) {
  if (!stall || stall.seconds < 1) return "";
  return `${stall.is_stuck ? "stuck" : "blocked"} for ${span(stall.seconds)} in ${stall.place}`;
}

/** @param {Service} service */
function buttons({ name, state }) {
  return (state === "running" ? ["Restart", "Stop"] : ["Start"]).map((label) => {
    const button = element("button", "", label);
    button.ariaLabel = `${label} ${name}`;
    button.dataset.key = `api/services/${encodeURIComponent(name)}/${label.toLowerCase()}`;
    if (label !== "Start") button.dataset.question = `${label} ${name}? Its connections will be closed.`;
    return button;
  });
}

/** @param {string} label @param {number} share */
function bar(label, share) {
  const fill = element("i", "");
  fill.style.width = `${share * 100}%`;
  return element("div", "bar", element("span", "", label), element("div", "", fill));
}

/** @template T @param {T[]} items @param {(item: T) => Cell[]} cells */
function table(items, cells) {
  const rows = items.map(cells);
  const headings = (rows[0] ?? [["None", ""]]).map(([heading, , className]) =>
    element("th", className?.includes("number") ? "number" : "", heading),
  );
  const cell = (/** @type {Cell} */ [, content, className]) => element("td", className ?? "", content);
  const body = rows.map((row) => element("tr", "", ...row.map(cell)));
  return element("table", "", element("thead", "", element("tr", "", ...headings)), element("tbody", "", ...body));
}
