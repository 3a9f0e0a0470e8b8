// The rows of counters. A room counts each message and sends it back, so `lapps bench` can be the client.
import { loadWithBench } from "./lapps-bench.js";
import { askForJson } from "./requests.js";

export async function loadCounters(entrant, { duration, warmUp }) {
  const { kind, rooms } = entrant.row;
  const counts = () => askForJson(entrant.port, `/counts/${kind}/${rooms}`);
  // A run of its own, since the client does not report the echoes of its warm-up.
  if (warmUp > 0) await loadWithBench(entrant, { duration: warmUp, warmUp: 0 });
  const before = await counts();
  const report = await loadWithBench(entrant, { duration, warmUp: 0 });
  const rises = (await counts()).map((count, room) => count - before[room]);
  const [counted, used] = [rises.reduce((sum, rise) => sum + rise), rises.filter((rise) => rise > 0).length];
  if (counted !== report.messages) throw new Error(`the rooms have counted ${counted} of ${report.messages} echoes`);
  if (used !== rooms) throw new Error(`${used} of ${rooms} rooms have counted`);
  return report;
}
