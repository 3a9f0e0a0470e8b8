// Rounds of a row, and how many of them it takes.
import { contestantsFor, twinOf } from "./contestants.js";
import { ROWS } from "./rows.js";
import { measureTogether } from "./run.js";
import { summarise } from "./summary.js";

const TOLERANCE = 0.03;

/** Runs a server against itself, adding rounds until their ratio is near 1. The rows then get as many. */
export async function checkSelf(options, setup) {
  const row = ROWS.find(({ name }) => name === "echo-64");
  const [first] = contestantsFor(row, options.contestants);
  if (!first) return;
  const server = { ...first, isOurs: true, isFloor: false };
  const entries = [server, twinOf(server, "again")].map((contestant) => ({ contestant, runs: [] }));
  for (let rounds = 1; ; rounds++) {
    await addRound(row, entries, options, setup);
    const ratio = summarise(row, entries).servers[1].ratios[server.name];
    if (!ratio) throw new Error(`${server.name} could not be measured against itself`);
    const isSteady = Math.abs(ratio.median - 1) <= TOLERANCE;
    if (rounds >= (isSteady ? options.rounds : options.roundsMax)) {
      return { server: server.name, row: row.name, rounds, ratio, tolerance: TOLERANCE, is_steady: isSteady };
    }
  }
}

/** Returns nothing if none of the contestants is on that row, or its pace could not be found. */
export async function measureRow(row, rounds, options, setup) {
  const contestants = contestantsFor(row, options.contestants);
  if (contestants.length === 0) return;
  const pace = row.work === "latency" ? await halfOfTopRate(row, contestants, options, setup) : {};
  if (!pace) return;
  row = { ...row, ...pace };
  const entries = contestants.map((contestant) => ({ contestant, runs: [] }));
  for (let round = 0; round < (row.rounds ?? rounds); round++) await addRound(row, entries, options, setup);
  return summarise(row, entries);
}

async function halfOfTopRate(row, contestants, options, setup) {
  const isPeer = (it) => !it.isOurs && !it.isFloor;
  const pacer = contestants.find((it) => it.isGiven) ?? contestants.find(isPeer) ?? contestants[0];
  const [run] = await measureTogether(row, [pacer], options, setup);
  if (!run.error) return { rate: Math.ceil(run.messages_per_second / 2), paced_by: pacer.name };
  reportFailure(`${row.name}, the top rate of ${pacer.name}`, run);
}

async function addRound(row, entries, options, setup) {
  const round = entries[0].runs.length;
  const title = `${row.name}, round ${round + 1}`;
  // Each round begins with another server, so that none always has the same place.
  const order = entries.map((_, place) => entries[(round + place) % entries.length]);
  for (const group of row.alone ? order.map((entry) => [entry]) : [order]) {
    showStatus(title);
    const runs = await measureTogether(row, group.map(({ contestant }) => contestant), options, setup);
    showStatus("");
    runs.forEach((run, place) => {
      group[place].runs.push(run);
      if (run.error) reportFailure(`${title}, ${group[place].contestant.name}`, run);
    });
  }
}

function reportFailure(where, { error }) {
  console.error(`error: ${where}: ${error}`);
  process.exitCode = 1;
}

function showStatus(text) {
  if (process.stderr.isTTY) process.stderr.write(`\r\x1b[K${text}`);
}
