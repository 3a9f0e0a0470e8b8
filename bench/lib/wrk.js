// The client of the HTTP rows. Its reports have the form of those of `lapps bench`.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";

import { cpuSeconds } from "./processes.js";
import { BENCH, STATIC_FILE } from "./setup.js";
import { SATURATED, now } from "./turns.js";

const ANSWER_MS = 10_000;

/** That of `lapps bench json`. post.lua fills in each WORD. */
const WORD = "@@@@@@@@";
const DOCUMENT = {
  id: 12345,
  type: "chat",
  text: WORD + " and so on".repeat(6).slice(0, 57),
  user: { id: 4211, name: WORD, admin: false },
  meta: { time: 1767225600.25, room: WORD },
};

const urlOf = ({ port, row }) => `http://127.0.0.1:${port}${row.path}`;

/** wrk looks only at the status. */
export async function checkBody(entrant) {
  const { path, posts } = entrant.row;
  const expected = path.startsWith("/hello/") ? path.replace("/hello/", "Hello ") : readFileSync(STATIC_FILE, "utf8");
  const post = posts && { method: "POST", body: JSON.stringify(DOCUMENT) };
  const response = await fetch(urlOf(entrant), { ...post, signal: AbortSignal.timeout(ANSWER_MS) });
  const body = await response.text();
  const isRight = () => (posts ? isDeepStrictEqual(JSON.parse(body), { ...DOCUMENT, ok: true }) : body === expected);
  if (response.status === 200 && isRight()) return;
  throw new Error(`${path} gave the wrong answer: ${response.status} ${JSON.stringify(body.slice(0, 80))}`);
}

export async function loadWithWrk(entrant, { duration, warmUp }) {
  if (warmUp > 0) await countRequests(entrant, warmUp);
  const [startedAt, cpuBefore] = [now(), cpuSeconds(entrant.server.child)];
  const requests = await countRequests(entrant, duration);
  const [seconds, cpu] = [now() - startedAt, cpuSeconds(entrant.server.child) - cpuBefore];
  return {
    started_at: startedAt,
    seconds,
    requests,
    requests_per_second: requests / seconds,
    server_cpu_ns_per_request: { total: (cpu * 1e9) / requests },
    server_busy: cpu / seconds,
    client_was_bottleneck: cpu / seconds < SATURATED,
  };
}

async function countRequests(entrant, seconds) {
  const output = await entrant.runClient([
    ...["wrk", "--connections", entrant.row.connections, "--threads", entrant.options.clientCpus.length],
    ...["--duration", Math.max(Math.round(seconds), 1), "--timeout", "60s", urlOf(entrant)],
    ...(entrant.row.posts ? ["--script", join(BENCH, "lib/post.lua"), "--", JSON.stringify(DOCUMENT)] : []),
  ]);
  const [fault] = output.match(/(Socket errors|Non-2xx).*/) ?? [];
  const requests = Number(output.match(/(\d+) requests in/)?.[1]);
  if (fault || !(requests > 0)) throw new Error(`wrk: ${fault ?? "no request was answered"}`);
  return requests;
}
