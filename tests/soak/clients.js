// The kinds of client of the soak. Each is one visit to the server, and throws at the first thing that is wrong.

import assert from "node:assert/strict";
import { on, once } from "node:events";
import { request } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import WebSocket from "ws";

const PADDING = "x".repeat(65536);

/** Every message starts with its number. `expect` checks the next one, and returns false if the connection ends. */
export async function connect(run, path) {
  const socket = new WebSocket(run.server.url(path));
  const messages = on(socket, "message", { close: ["close"] });
  await once(socket, "open");
  run.counts.connections++;
  const next = async () => (await messages.next()).value?.[0].toString();
  const expect = async (number, rest) => {
    const message = await next();
    if (message === undefined) return false;
    assert.ok(message === `${number} ${rest}`, `${path}: expected ${number}, got ${message.slice(0, 40)}`);
    run.counts.messages++;
    return true;
  };
  const close = async () => {
    socket.close(1000);
    assert.equal((await once(socket, "close"))[0], 1000);
  };
  return { socket, next, expect, close };
}

const paddingOf = (number) => PADDING.slice(0, (number * 7919) % 2000);

/** Bursts to a counter, whose count must survive reloads. Half of the visits end without a goodbye. */
export async function counting(run, path, bursts) {
  const { socket, expect, close } = await connect(run, path);
  for (let sent = 0; sent < bursts * 6 && !run.isOver; sent += 6) {
    const numbers = [1, 2, 3, 4, 5, 6].map((it) => sent + it);
    numbers.forEach((number) => socket.send(paddingOf(number)));
    for (const number of numbers) assert.ok(await expect(number, paddingOf(number)), `${path} was closed`);
    await sleep(250);
  }
  await (run.counts.connections % 2 ? close() : socket.terminate());
}

/** The only publisher of its room, for the whole run. It goes on until the subscribers have left. */
export async function publishing(run) {
  const { socket, expect, close } = await connect(run, "/site/rooms/main");
  for (let number = 1; !run.isOver || run.subscribers > 0; number++) {
    socket.send(`${number} ${paddingOf(number)}`);
    assert.ok(await expect(number, paddingOf(number)), "the publisher was closed");
    await sleep(50);
  }
  await close();
}

/** Starts in the history, and must then miss nothing. */
export async function subscribing(run, count) {
  run.subscribers++;
  const { next, expect, close } = await connect(run, "/site/rooms/main");
  const first = parseInt(await next());
  for (let number = first + 1; number < first + count && !run.isOver; number++) {
    assert.ok(await expect(number, paddingOf(number)), "a subscriber was closed");
  }
  await close();
  run.subscribers--;
}

/** Reads late. It gets all of 7 MiB. Of 40 MiB, which is past `max_buffered`, it gets a start with no gap. */
export async function stalling(run, isHopeless) {
  const { socket, expect, close } = await connect(run, "/site/flood");
  const count = isHopeless ? 640 : 112;
  socket.pause();
  socket.send(String(count));
  await sleep(4000);
  socket.resume();
  let received = 0;
  while (received < count && (await expect(received + 1, PADDING))) received++;
  assert.equal(received < count, isHopeless, `a slow reader got ${received} of ${count}`);
  run.counts[isHopeless ? "readers dropped" : "readers caught up"]++;
  if (!isHopeless) await close();
}

export async function posting(run) {
  const body = `${++run.counts.requests} ${PADDING}`;
  const [response] = await once(request(run.server.url("/site/echo"), { method: "POST", agent: false }).end(body), "response");
  assert.ok((await text(response)) === body, `a request got ${response.statusCode} and another body`);
}
