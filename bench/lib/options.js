// The command line.
import { resolve } from "node:path";
import { parseArgs } from "node:util";

import { BUILT_IN, givenPeer } from "./contestants.js";
import { allowedCpus } from "./processes.js";
import { ROWS, describe } from "./rows.js";

export const USAGE = `Runs lapps and other servers in turns, and prints how they compare.

Usage: bench/compare [OPTIONS]

  --rows LIST           Names or their first words, such as echo-64,tls [default: all but identical]
  --contestants LIST    Names or any of their words, such as uring,bun [default: all]
  --peer NAME=COMMAND   Another contestant; see bench/README.md. May be repeated.
  --publisher NAME=COMMAND
                        Likewise, for the row publish-200
  --rounds N            Runs of each server on each row, at least [default: 3]
  --max-rounds N        The most, if a server against itself is not within 3% with fewer [default: 2 more]
  --no-self-check       Do not run a server against itself first
  --seconds S           Measured time of a run [default: 0.5]
  --warm-up S           Unmeasured time before it [default: 0.2]
  --cipher NAME         aes-128-gcm, aes-256-gcm or chacha20-poly1305 [default: aes-128-gcm]
  --server-cpu N        The server's CPU [default: the first]
  --client-cpus LIST    The client's CPUs, with a thread for each [default: the last]
  --lapps PATH          The binary to serve and to load with [default: cargo build --release]
  --json FILE           Also write every run's report there
  --svg FILE            Also draw a chart there
  --from FILE           Run nothing, and show what --json has saved. If repeated, later rows replace earlier ones.
  --help

Contestants: ${BUILT_IN.map(({ name }) => name).join(", ")}

Rows:
${ROWS.map((row) => `  ${row.name.padEnd(22)}${describe(row)}`).join("\n")}`;

const CIPHERS = ["aes-128-gcm", "aes-256-gcm", "chacha20-poly1305"];

export function parseOptions() {
  const text = (fallback) => ({ type: "string", ...(fallback && { default: fallback }) });
  const cpus = allowedCpus();
  const { values } = parseArgs({
    options: {
      rows: text(),
      contestants: text(),
      peer: { type: "string", multiple: true, default: [] },
      publisher: { type: "string", multiple: true, default: [] },
      rounds: text("3"),
      "max-rounds": text(),
      "no-self-check": { type: "boolean" },
      seconds: text("0.5"),
      "warm-up": text("0.2"),
      cipher: text(CIPHERS[0]),
      "server-cpu": text(cpus[0]),
      "client-cpus": text(cpus.at(-1)),
      lapps: text(),
      json: text(),
      svg: text(),
      from: { type: "string", multiple: true },
      help: { type: "boolean", short: "h" },
    },
  });
  if (values.help) return { help: true };
  const { from, json, svg } = values;
  if (from) return { from, json, svg, rowList: values.rows, contestantList: values.contestants };

  const [serverCpu, clientCpus] = [values["server-cpu"], values["client-cpus"].split(",")];
  for (const cpu of [serverCpu, ...clientCpus]) {
    insist(cpus.includes(cpu), `there is no CPU "${cpu}" to use; there are ${cpus.join(", ")}`);
  }
  insist(!clientCpus.includes(serverCpu), "the server and the client each need a CPU of their own");
  insist(CIPHERS.includes(values.cipher), `--cipher takes one of ${CIPHERS.join(", ")}`);
  const [rounds, seconds, warmUp] = [values.rounds, values.seconds, values["warm-up"]].map(Number);
  insist(Number.isInteger(rounds) && rounds > 0, "--rounds takes a whole number above 0");
  const roundsMax = Number(values["max-rounds"] ?? rounds + 2);
  insist(Number.isInteger(roundsMax) && roundsMax >= rounds, "--max-rounds takes a whole number, at least --rounds");
  insist(seconds > 0, "--seconds takes a number above 0");
  insist(warmUp >= 0, "--warm-up takes a number of seconds");

  const given = ["peer", "publisher"].flatMap((flag) => values[flag].map((text) => parsePeer(flag, text)));
  const known = [...BUILT_IN, ...given];
  insist(new Set(known.map(({ name }) => name)).size === known.length, "each --peer needs a name of its own");
  return {
    rows: selectRows(ROWS, values.rows).filter((row) => values.rows || !row.isOptional),
    contestants: selectContestants(known, values.contestants),
    rounds,
    roundsMax,
    hasSelfCheck: !values["no-self-check"],
    seconds,
    warmUp,
    cipher: values.cipher,
    serverCpu,
    clientCpus,
    lapps: values.lapps && resolve(values.lapps),
    json,
    svg,
  };
}

export function selectRows(rows, list) {
  return select(rows, list, "row", (words, name) => `${name}-`.startsWith(`${words}-`));
}

export function selectContestants(contestants, list) {
  return select(contestants, list, "contestant", (words, name) => `-${name}-`.includes(`-${words}-`));
}

function insist(condition, message) {
  if (!condition) throw new Error(message);
}

function parsePeer(flag, text) {
  const [, name, command] = text.match(/^([\w.-]+)=(.+)$/s) ?? [];
  insist(name, `--${flag} takes NAME=COMMAND, such as uws=./server, and got "${text}"`);
  return givenPeer(name, command, flag === "publisher");
}

function select(items, list, what, selects) {
  if (list === undefined) return items;
  const [words, names] = [list.split(","), items.map(({ name }) => name)];
  for (const word of words) {
    const isKnown = names.some((name) => selects(word, name));
    insist(isKnown, `there is no ${what} "${word}"; there are ${names.join(", ")}`);
  }
  return items.filter(({ name }) => words.some((word) => selects(word, name)));
}
