// The rows that weigh a room: the growth of the resident set while the server makes more of them.
import { setTimeout as sleep } from "node:timers/promises";

import { residentBytes } from "./processes.js";
import { ask, callRooms, range } from "./requests.js";

/** Rooms that unload are made so many at a time, so that the most that were ever awake is the same at both readings. */
const BATCH = 2_500;

const UNLOAD_MS = 30_000;
const SAMPLES = 100;

export async function weighRooms({ row, port, adminPort, server }) {
  const { kind, rooms, roomsBefore, unloads } = row;
  let made = 0;
  const makeUpTo = async (total) => {
    while (made < total) {
      const ids = range(made, Math.min(BATCH, total - made));
      await increment(port, kind, ids, 1);
      made += ids.length;
      await untilAwake(adminPort, unloads ? 0 : made);
    }
    return residentBytes(server.child);
  };
  const before = await makeUpTo(roomsBefore);
  const after = await makeUpTo(roomsBefore + rooms);
  // A room that has lost its state would be light.
  await increment(port, kind, range(0, SAMPLES).map((place) => Math.floor((place * made) / SAMPLES)), 2);
  return { server_resident_bytes: { before, after, per_room: (after - before) / rooms } };
}

async function increment(port, kind, ids, expected) {
  const counts = await callRooms(port, kind, "increment", ids);
  const wrong = ids.findIndex((_, place) => counts[place] !== expected);
  if (wrong >= 0) throw new Error(`room ${ids[wrong]} has counted to ${counts[wrong]}, and not to ${expected}`);
}

async function untilAwake(adminPort, expected) {
  for (const deadline = Date.now() + UNLOAD_MS; ; await sleep(50)) {
    const gauges = (await (await ask(adminPort, "/metrics")).text()).match(/^lapps_rooms_awake\b.*/gm);
    if (!gauges) throw new Error("the metrics have no lapps_rooms_awake");
    const awake = gauges.reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
    if (awake === expected) return;
    if (Date.now() > deadline) throw new Error(`${awake} rooms are awake, and not ${expected}`);
  }
}
