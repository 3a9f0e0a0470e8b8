// Writes the summaries as Markdown.
import { MEASURES, figure, timeUnit } from "./measures.js";
import { describe } from "./rows.js";

const percent = new Intl.NumberFormat("en", { style: "percent" }).format;
const twoPlaces = (ratio) => ratio.toFixed(2);
const short = (name) => name.replace(/^lapps-/, "");

export function preamble({ machine, rounds, seconds, cipher, self_check: check }) {
  const lines = [
    `${machine.cpu}, ${machine.cpus} CPUs, Linux ${machine.kernel}. Rounds: ${rounds}, of ${seconds} s. ` +
      `TLS 1.3 with ${cipher}.`,
    "Figures are medians, with the range. A ratio is that server's cost over that of lapps: above 1, lapps is ahead.",
  ];
  if (check) {
    const verdict = `${check.is_steady ? "within" : "**not within**"} ${percent(check.tolerance)} of 1`;
    lines.push(`${check.server} against itself on ${check.row}: ${withRange(check.ratio, twoPlaces)}, ${verdict}.`);
  }
  return `${lines.join("\n")}\n`;
}

export function section(row) {
  const { servers } = row;
  const { kind, unit, units } = MEASURES[row.work];
  const [cpuUnit, showCpu] = timeUnit(servers.map(({ cpu }) => cpu));
  const mark = (server) => (server.client_was_bottleneck ? " †" : "");
  const ratioColumn = ({ name }) => [`Ratio, ${short(name)}`, (it) => withRange(it.ratios[name], twoPlaces)];
  const twinColumn = ["Ratio", (it) => withRange(it.ratios[it.twin_of], twoPlaces)];
  const columns = [
    ["Server", (it) => it.name + (it.failures > 0 ? ` (${it.failures} failed)` : "")],
    costColumn(row),
    [`CPU ${cpuUnit} a ${unit}`, (it) => withRange(it.cpu, showCpu)],
    [`${units[0].toUpperCase()}${units.slice(1)} a second`, (it) => (it.rate ? figure(it.rate.median) + mark(it) : "")],
    ["Server busy", (it) => (it.server_busy ? percent(it.server_busy.median) : "")],
    ["Times the floor", (it) => withRange(it.over_floor, twoPlaces)],
    ...(servers.some((it) => it.twin_of) ? [twinColumn] : servers.filter((it) => it.is_ours).map(ratioColumn)),
  ].filter(([, cell]) => servers.some(cell));
  const limit = kind === "latency" ? "Its own delay is over half of this p99." : "This rate is a lower bound.";
  const notes = [
    row.paced_by && `\nThat is half of the top rate of ${row.paced_by}.\n`,
    servers.some(mark) && `\n† The client was the bottleneck. ${limit}\n`,
  ];
  return `### ${row.name}: ${describe(row)}\n\n${tableOf(columns, servers)}\n${notes.filter(Boolean).join("")}`;
}

/** Every row's ratios in one table: those of the best peer, or of each lapps's twin. */
export function overview({ rows }) {
  const ourNames = new Set(rows.flatMap(({ servers }) => servers.filter((it) => it.is_ours).map((it) => it.name)));
  const rival = ({ servers }, name) =>
    servers.filter((it) => it.ratios[name]).sort((a, b) => a.ratios[name].median - b.ratios[name].median)[0];
  const cell = (row, name) => {
    const best = rival(row, name);
    return best ? `${twoPlaces(best.ratios[name].median)} ${best.name.replace(`${name}, `, "")}` : "";
  };
  const compared = rows.filter((row) => [...ourNames].some((name) => rival(row, name)));
  const columns = [["Row", (row) => row.name], ...[...ourNames].map((name) => [short(name), (row) => cell(row, name)])];
  return compared.length < 2 ? "" : `### The ratio to the best rival of each row\n\n${tableOf(columns, compared)}\n`;
}

function costColumn({ work, servers }) {
  const { kind, unit } = MEASURES[work];
  const [time, showTime] = timeUnit(servers.map(({ cost }) => cost));
  const [title, show = showTime] = {
    cpu: [`CPU ${time} a ${unit}`],
    time: [`Elapsed ${time} a ${unit}`],
    shard: [`CPU ${time} a ${unit}, at the busiest shard`],
    latency: [`p99 round trip, ${time}`],
    outage: [`Until the last ${unit} answers, ${time}`],
    memory: [`Resident bytes a ${unit}`, (bytes) => Math.round(bytes).toLocaleString("en")],
  }[kind];
  return [title, (server) => withRange(server.cost, show)];
}

function withRange(spread, show) {
  if (!spread) return "";
  const { median, min, max } = spread;
  return min === max ? show(median) : `${show(median)} (${show(min)} to ${show(max)})`;
}

function tableOf(columns, items) {
  const head = columns.map(([title]) => title);
  const body = items.map((item) => columns.map(([, cell]) => cell(item)));
  const widths = head.map((_, column) => Math.max(...[head, ...body].map((cells) => cells[column].length)));
  const line = (cells) => `| ${cells.map((cell, column) => cell.padEnd(widths[column])).join(" | ")} |`;
  return [head, widths.map((width) => "-".repeat(width)), ...body].map(line).join("\n");
}
