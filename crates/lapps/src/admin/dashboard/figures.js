// What /api/status says, and the charts that follow from two of its answers.
import { bytes, duration, short } from "./show.js";

/**
 * @typedef {Record<string, number>} Figures
 * @typedef {{name: string, kind: string, path: string?, state: string, instances: number, broker: boolean?,
 *   errors: number, figures: Figures}} Service
 * @typedef {{number: number, service: string, figures: Figures,
 *   stall: {seconds: number, place: string, is_stuck: boolean}?}} Worker
 * @typedef {{service: string, text: string, time: number, count: number}} LuaError
 * @typedef {{number: number, awake: number, members: number, waiting: number}} RoomWorker
 * @typedef {{service: string, workers: RoomWorker[], commits: number[], failed_commits: number}} Rooms
 * @typedef {{version: string, uptime: number, io: string, phase: string, obstacles: string[],
 *   is_certificate_outdated: boolean, is_one_application: boolean, figures: Figures, errors: number,
 *   closes: Record<string, number>, responses: number[], bounds: number[], handlers: number[], turns: number[],
 *   services: Service[], workers: Worker[], recent_errors: LuaError[], host: string?, commit_bounds: number[],
 *   rooms: Rooms[]}} Status
 * @typedef {Record<string, number>} Values by the name of the series; NaN where there is none
 * @typedef {{title: string, show: (value: number) => string, step?: number, hidesIdle?: boolean, needsRooms?: boolean,
 *   read: (now: Status, before: Status) => Values}} Plan
 */

/**
 * A count that has fallen belongs to another worker.
 * @param {number} now @param {number} before @param {number} seconds
 */
export const perSecond = (now, before, seconds) => (seconds > 0 ? Math.max(now - before, 0) / seconds : NaN);

/** @param {(status: Status) => Values} totals @returns {Plan["read"]} */
const rates = (totals) => (now, before) => {
  const earlier = totals(before);
  const seconds = now.uptime - before.uptime;
  const entries = Object.entries(totals(now));
  return Object.fromEntries(entries.map(([name, total]) => [name, perSecond(total, earlier[name], seconds)]));
};

/**
 * Estimates within a bucket, as Prometheus does.
 * @param {number} share @param {number[]} counts @param {number[]} bounds
 */
function quantile(share, counts, bounds) {
  let rank = share * counts.reduce((sum, count) => sum + count);
  for (const [place, count] of counts.entries()) {
    if (count > 0 && rank <= count) {
      const low = bounds[place - 1] ?? 0;
      return low + (((bounds[place] ?? low) - low) * rank) / count;
    }
    rank -= count;
  }
  return NaN;
}

/**
 * @param {(status: Status) => number[]} histogram @param {"bounds" | "commit_bounds"} bounds
 * @returns {Plan["read"]}
 */
const quantiles = (histogram, bounds) => (now, before) => {
  const earlier = histogram(before);
  const counts = histogram(now).map((count, place) => count - earlier[place]);
  return { median: quantile(0.5, counts, now[bounds]), p99: quantile(0.99, counts, now[bounds]) };
};

/** @template T @param {T[]} items @param {(item: T) => number} read */
const sum = (items, read) => items.reduce((total, item) => total + read(item), 0);

/** Those of all applications. @param {Status} status */
const commits = ({ rooms, commit_bounds }) =>
  [...commit_bounds, Infinity].map((_, place) => sum(rooms, (it) => it.commits[place]));

/** @type {Plan[]} */
export const PLANS = [
  {
    title: "Connections",
    show: short,
    read: ({ figures: it }) => ({ WebSocket: it.websockets, other: Math.max(it.connections - it.websockets, 0) }),
  },
  {
    title: "Messages a second",
    show: short,
    read: rates(({ figures }) => ({ received: figures.messages_received, sent: figures.messages_sent })),
  },
  {
    title: "Bytes a second",
    show: bytes,
    step: 1024,
    read: rates(({ figures }) => ({ received: figures.bytes_received, sent: figures.bytes_sent })),
  },
  { title: "Handler time", show: duration, read: quantiles((it) => it.handlers, "bounds") },
  { title: "Loop lag", show: duration, read: quantiles((it) => it.turns, "bounds") },
  {
    title: "Memory",
    show: bytes,
    step: 1024,
    read: ({ figures }) => ({ Lua: figures.lua_bytes, "buffered output": figures.buffered_bytes }),
  },
  {
    title: "HTTP responses a second",
    show: short,
    read: rates(({ responses: it }) => ({ "2xx, 3xx": it[0] + it[1], "4xx": it[2], "5xx": it[3] })),
  },
  { title: "Closes a second", show: short, hidesIdle: true, read: rates(({ closes }) => closes) },
  { title: "Lua errors a second", show: short, read: rates(({ errors }) => ({ errors })) },
  {
    title: "Rooms",
    show: short,
    needsRooms: true,
    read: ({ rooms }) => {
      const all = rooms.flatMap((it) => it.workers);
      const total = (/** @type {keyof RoomWorker} */ name) => sum(all, (worker) => worker[name]);
      return { awake: total("awake"), members: total("members"), waiting: total("waiting") };
    },
  },
  {
    title: "Commits a second",
    show: short,
    needsRooms: true,
    read: rates((it) => ({ confirmed: sum(commits(it), Number), failed: sum(it.rooms, (of) => of.failed_commits) })),
  },
  { title: "Commit time", show: duration, needsRooms: true, read: quantiles(commits, "commit_bounds") },
];
