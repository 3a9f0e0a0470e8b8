// The client of room-game, run by Bun with its plan as JSON. Its report has the form of those of `lapps bench`.
//
// Messages are binary, and consist of digits. An input has the seat (1), the room (9) and its own number (10). A
// broadcast has its own number (10), how many inputs the room has had (10), and the last input of each seat.
import { setTimeout as sleep } from "node:timers/promises";

import { DIALECTS } from "./game-dialects.js";
import { cpuSeconds } from "./processes.js";
import { SATURATED, now } from "./turns.js";

const [SEATS, TICKS_PER_SECOND, INPUTS_PER_SECOND] = [4, 20, 10];
const [NUMBER_BYTES, INPUT_BYTES, BROADCAST_BYTES] = [10, 20, 100];
const [SETTLE_SECONDS, JOIN_SECONDS] = [5, 60];

/** A server that is behind by more does less work than the row says. */
const PACE_MIN = 0.95;

const { port, pid, rooms, dialect, duration, warmUp } = JSON.parse(process.argv[2]);
const { prefix, paths, answer } = DIALECTS[dialect];
const digits = (number, length) => String(number).padStart(length, "0");
let [deliveries, inputs] = [0, 0];

class Member {
  sent = 0;

  constructor(path, room, seat) {
    this.name = `seat ${seat} of room ${room}`;
    this.input = Buffer.from([...prefix, ...Buffer.from(`${seat}${digits(room, 9)}${digits(0, NUMBER_BYTES)}`)]);
    this.socket = new WebSocket(`ws://127.0.0.1:${port}${path}`, { perMessageDeflate: false });
    this.socket.onmessage = ({ data }) => this.#receive(data);
    this.socket.onclose = ({ code, reason }) => fail(`${this.name} was closed with ${code} ${reason}`);
    this.opened = new Promise((resolve) => (this.socket.onopen = resolve));
  }

  send() {
    this.input.write(digits(++this.sent, NUMBER_BYTES), this.input.length - NUMBER_BYTES, "latin1");
    this.socket.send(this.input);
  }

  #receive(message) {
    const reply = answer?.(message);
    if (reply) return this.socket.send(reply);
    const tick = Number(message.toString("latin1", prefix.length, prefix.length + NUMBER_BYTES));
    const isNext = this.last ? tick === this.tick + 1 : tick > 0;
    if (!isNext || message.length !== prefix.length + BROADCAST_BYTES) {
      fail(`after broadcast ${this.tick}, ${this.name} got ${JSON.stringify(message.toString("latin1"))}`);
    }
    this.tick = tick;
    this.last = message;
    deliveries++;
  }
}

const joining = setTimeout(fail, JOIN_SECONDS * 1000, `the members have not joined within ${JOIN_SECONDS} s`);
const games = [];
while (games.length < rooms) {
  const game = (await paths(port, games.length, SEATS)).map((path, seat) => new Member(path, games.length, seat));
  await Promise.all(game.map(({ opened }) => opened));
  games.push(game);
}
const members = Array.from({ length: SEATS }, (_, seat) => games.map((game) => game[seat])).flat();
while (!members.every(({ last }) => last)) await sleep(20);
clearTimeout(joining);

await play(Math.max(warmUp, 1 / INPUTS_PER_SECOND));
const before = sample();
await play(duration);
const spent = Object.fromEntries(Object.entries(sample()).map(([key, value]) => [key, value - before[key]]));
const pace = spent.deliveries / (spent.seconds * members.length * TICKS_PER_SECOND);
if (pace < PACE_MIN) fail(`only ${Math.floor(pace * 100)}% of the broadcasts that were due have arrived`);
for (const deadline = now() + SETTLE_SECONDS; !games.every(isSettled); await sleep(20)) {
  if (now() > deadline) fail(`room ${games.findIndex((game) => !isSettled(game))} does not show its inputs`);
}
const report = {
  seconds: spent.seconds,
  deliveries_per_second: spent.deliveries / spent.seconds,
  inputs_per_second: spent.inputs / spent.seconds,
  server_cpu_ns_per_delivery: { total: (spent.server * 1e9) / spent.deliveries },
  server_busy: spent.server / spent.seconds,
  client_busy: spent.client / spent.seconds,
  client_was_bottleneck: spent.client / spent.seconds >= SATURATED,
};
console.log(JSON.stringify(report));
process.exit(0);

/** The members take turns at even intervals, whether or not the server keeps up. */
async function play(seconds) {
  const [start, first, perSecond] = [now(), inputs, members.length * INPUTS_PER_SECOND];
  for (let elapsed = 0; elapsed < seconds; ) {
    await sleep(1);
    elapsed = Math.min(now() - start, seconds);
    while (inputs < first + elapsed * perSecond) members[inputs++ % members.length].send();
  }
}

function sample() {
  return { seconds: now(), deliveries, inputs, server: cpuSeconds({ pid }), client: cpuSeconds(process) };
}

/** Whether each member has been told of every input to its room, and of the last of each seat. */
function isSettled(game) {
  const count = digits(game.reduce((sum, { sent }) => sum + sent, 0), NUMBER_BYTES);
  const expected = count + game.map(({ input }) => input.subarray(-INPUT_BYTES)).join("");
  return game.every(({ last }) => last.toString("latin1", prefix.length + NUMBER_BYTES) === expected);
}

function fail(message) {
  console.error(`error: ${message}`);
  process.exit(1);
}
