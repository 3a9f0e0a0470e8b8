// Draws the summaries as an SVG: a panel of bars for each row. It brings its own background, so it is readable on any
// page, and follows the reader's preference for light or dark.
import { MEASURES, figure, timeUnit } from "./measures.js";
import { describe } from "./rows.js";

const [MARGIN, PANEL, NAME, BAR, LINE, HEAD, GAP] = [24, 420, 136, 210, 21, 44, 20];

const STYLE = `
text { font: 13px system-ui, -apple-system, "Segoe UI", Helvetica, Arial, sans-serif; fill: #1f2328 }
.title { font-weight: 600 } .note { font-size: 12px; fill: #59636e }
.card { fill: #ffffff; stroke: #d1d9e0 } .ours { fill: #0969da } .peer { fill: #8c959f }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc } .note { fill: #9198a1 }
  .card { fill: #0d1117; stroke: #3d444d } .ours { fill: #4493f8 } .peer { fill: #6e7681 }
}`;

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const escape = (text) => text.replace(/[&<>"]/g, (character) => `&#${character.charCodeAt(0)};`);
const text = (x, y, style, words) => `<text x="${x}" y="${y}" class="${style}">${escape(words)}</text>`;

export function chart({ rows, machine, rounds }) {
  const panels = rows.map(panelOf).filter(({ bars }) => bars.length > 0);
  const [perLine, parts] = [panels.length > 1 ? 2 : 1, []];
  let top = MARGIN;
  for (let first = 0; first < panels.length; first += perLine) {
    const line = panels.slice(first, first + perLine);
    parts.push(...line.flatMap((panel, column) => draw(panel, MARGIN + column * PANEL, top)));
    top += HEAD + LINE * Math.max(...line.map(({ bars }) => bars.length)) + GAP;
  }
  const [width, height] = [2 * MARGIN + perLine * PANEL, top + MARGIN];
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}" role="img">`,
    `<title>lapps beside other servers</title>\n<style>${STYLE}\n</style>`,
    `<rect class="card" x="0.5" y="0.5" width="${width - 1}" height="${height - 1}" rx="8"/>`,
    ...parts,
    text(MARGIN, top + 4, "note", `${machine.cpu}, Linux ${machine.kernel}. Rounds: ${rounds}.`),
    "</svg>\n",
  ].join("\n");
}

function panelOf(row) {
  const { kind, unit, units } = MEASURES[row.work];
  const servers = row.servers.filter((server) => server.cost && !server.is_floor);
  const [time, showTime] = timeUnit(servers.map(({ cost }) => cost));
  const [caption, valueOf, show] = {
    cpu: [`${units} a second of server CPU; more is better`, (cost) => 1e9 / cost, compact],
    time: [`${units} a second; more is better`, (cost) => 1e9 / cost, compact],
    shard: [`${units} a second of the busiest shard's CPU; more is better`, (cost) => 1e9 / cost, compact],
    latency: [`p99 round trip in ${time}; less is better`, Number, showTime],
    outage: [`${time} until the last ${unit} answers; less is better`, Number, showTime],
    memory: [`resident bytes a ${unit}; less is better`, Number, figure],
  }[kind];
  const bars = servers.map(({ name, is_ours, twin_of, cost }) => ({
    name: twin_of ? name.replace(`${twin_of},`, "…") : name,
    style: is_ours ? "ours" : "peer",
    value: valueOf(cost.median),
  }));
  return { title: describe(row).replace(/^./, (first) => first.toUpperCase()), caption, bars, show };
}

function draw({ title, caption, bars, show }, left, top) {
  // Memory may not have grown at all.
  const most = Math.max(Number.MIN_VALUE, ...bars.map(({ value }) => value));
  const lines = bars.flatMap(({ name, style, value }, place) => {
    const [y, length] = [top + HEAD + place * LINE, Math.max(Math.round((BAR * value) / most), 1)];
    return [
      text(left, y + 11, "name", name),
      `<rect class="${style}" x="${left + NAME}" y="${y}" width="${length}" height="14" rx="2"/>`,
      text(left + NAME + length + 6, y + 11, "value", show(value)),
    ];
  });
  return [text(left, top + 12, "title", title), text(left, top + 30, "note", caption), ...lines];
}
