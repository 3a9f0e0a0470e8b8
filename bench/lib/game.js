// The row of games. Its client is a process of its own, on the client's CPU.
import { join } from "node:path";

import { BENCH, BUN } from "./setup.js";

export async function loadGames(entrant, { duration, warmUp }) {
  const { row, port, server, contestant } = entrant;
  const plan = { port, pid: server.child.pid, rooms: row.rooms, dialect: contestant.dialect ?? "plain", duration, warmUp };
  return JSON.parse(await entrant.runClient([BUN, join(BENCH, "lib/game-client.js"), JSON.stringify(plan)]));
}
