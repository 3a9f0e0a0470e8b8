// The soak: connections, topics, rooms, databases, uploads and reloads, after which the server must be no larger.

import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { startPostgres } from "../support/postgres.js";
import { startRedis } from "../support/redis.js";
import { REACTORS, startServer } from "../support/server.js";
import { until } from "../support/until.js";
import { counting, posting, publishing, stalling, subscribing } from "./clients.js";
import { querying, uploading, visitingRooms } from "./storage.js";

/** Memory takes two or three minutes to settle, which a shorter run would take for a leak. */
const MINUTES = Number(process.argv[2] ?? 15);
assert.ok(MINUTES >= 10 && MINUTES <= 1440, "usage: scripts/soak [MINUTES], from 10 to 1440");

/** What the allocator's caches may add between the second fifth of the run and the last. */
const GROWTH_MAX_MIB = 4;

/** What the pools of the databases may keep open. A leak would be one for each of thousands of visits. */
const POOLED_DESCRIPTORS_MAX = 24;

const residentMiB = (pid) => readFileSync(`/proc/${pid}/status`, "utf8").match(/VmRSS:\s*(\d+)/)[1] / 1024;
const descriptors = (pid) => readdirSync(`/proc/${pid}/fd`).length;

async function reload({ server, counts }) {
  server.log = "";
  process.kill(server.pid, "SIGHUP");
  await until("the reload", () => server.log.includes("reloaded `site`"));
  counts.reloads++;
}

/** The lower quartile of each fifth. Slow readers make peaks, whereas a leak lifts the floor. */
function floors(samples) {
  return [0, 1, 2, 3, 4].map((fifth) => {
    const part = samples.slice((fifth * samples.length) / 5, ((fifth + 1) * samples.length) / 5);
    return part.sort((a, b) => a - b)[part.length >> 2];
  });
}

async function soak(t, io) {
  // The allocator would keep freed pages for a while, which blurs the figures by tens of megabytes.
  const env = { MIMALLOC_PURGE_DELAY: "0", DATABASE_URL: await startPostgres(t), REDIS_URL: await startRedis(t) };
  const server = await startServer(t, io, "tests/soak/home", { env });
  const names = ["connections", "messages", "requests", "reloads", "readers caught up", "readers dropped"];
  names.push("rooms", "commits", "queries", "uploads", "uploads broken off");
  const counts = Object.fromEntries(names.map((name) => [name, 0]));
  const run = { server, counts, subscribers: 0, isOver: false };
  const repeat = async (pauseMs, visit) => {
    for (let round = 0; !run.isOver; round++) {
      await visit(round);
      await sleep(pauseMs);
    }
  };
  const [samples, descriptorsBefore] = [[], descriptors(server.pid)];
  const end = setTimeout(() => (run.isOver = true), MINUTES * 60_000);
  try {
    await Promise.all([
      publishing(run),
      subscribing(run, Infinity),
      ...[25, 40, 200].map((count) => repeat(100, () => subscribing(run, count))),
      ...["/counter", "/site/counter"].flatMap((path) => [
        counting(run, path, Infinity),
        repeat(0, () => counting(run, path, 1)),
      ]),
      repeat(6000, (round) => stalling(run, round % 2 === 1)),
      repeat(1000, () => posting(run)),
      repeat(50, (round) => visitingRooms(run, round)),
      ...["sqlite", "postgres", "redis"].map((name) => repeat(100, (round) => querying(run, name, round))),
      repeat(500, (round) => uploading(run, round)),
      repeat(5000, () => reload(run)),
      repeat(1000, () => samples.push(residentMiB(server.pid))),
    ]);
  } finally {
    run.isOver = true;
    clearTimeout(end);
  }
  const memory = floors(samples);
  t.diagnostic(names.map((name) => `${counts[name]} ${name}`).join(", "));
  t.diagnostic(`resident MiB, by fifths of the run: ${memory.map((it) => it.toFixed(1)).join(", ")}`);
  await until("the descriptors are closed", () => descriptors(server.pid) <= descriptorsBefore + POOLED_DESCRIPTORS_MAX);
  t.diagnostic(`descriptors: ${descriptorsBefore} before, ${descriptors(server.pid)} after`);
  assert.ok(memory[4] <= memory[1] + GROWTH_MAX_MIB, "memory has grown");
}

test(`a soak of ${MINUTES} min`, { concurrency: true, timeout: (MINUTES + 2) * 60_000 }, (t) =>
  Promise.all(REACTORS.map((io) => t.test(io, (t) => soak(t, io)))),
);
