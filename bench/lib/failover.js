// The row that kills a node: how long until all of its durable rooms answer on the others.
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";

import { freePort, stop, untilListening } from "./processes.js";
import { callRooms, range } from "./requests.js";
import { now } from "./turns.js";

/** For the nodes to hear of each other. */
const MEET_MS = 2_000;

const LEASE_MS = 5_000;

/** A call that has gone to the dead node is soon given up, so that the rooms are timed and not the caller. */
const RETRIES = { timeout: 0.1, patience: 30 };

export async function timeFailover(entrant) {
  const others = [];
  try {
    while (others.length < entrant.row.nodes - 1) {
      const port = await freePort();
      others.push({ port, ...entrant.launchServer(port) });
      await untilListening(others.at(-1).child, port);
    }
    await sleep(MEET_MS);
    return await killOne(entrant, others);
  } finally {
    await Promise.all(others.map(({ child }) => stop(child)));
  }
}

async function killOne({ row: { kind, rooms }, port }, others) {
  const [ports, [victim], ids] = [[port, ...others.map((it) => it.port)], others, range(0, rooms)];
  for (const [place, node] of ports.entries()) {
    await callRooms(node, kind, "increment", ids.filter((id) => id % ports.length === place));
  }
  // So that the rounds meet the lease at different ages.
  await sleep(Math.random() * LEASE_MS);
  const isOnVictim = ({ node }) => Number(node) === victim.port;
  const before = await callRooms(port, kind, "whereabouts", ids);
  const orphans = ids.filter((id) => isOnVictim(before[id]));
  if (orphans.length === 0) throw new Error("the node that is to be killed has no room");

  const killedAt = now();
  victim.child.kill("SIGKILL");
  await once(victim.child, "exit");
  const after = await callRooms(port, kind, "whereabouts", orphans, RETRIES);
  const seconds = now() - killedAt;
  const wrong = after.findIndex((answer) => answer.count !== 1 || isOnVictim(answer));
  if (wrong >= 0) throw new Error(`after the kill, room ${orphans[wrong]} has answered ${JSON.stringify(after[wrong])}`);
  return { rooms_moved: orphans.length, failover_ns: seconds * 1e9 };
}
