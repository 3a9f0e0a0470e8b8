// A file of its own, since the fake clock would get in the way of real sockets that are still closing.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Client } from "lapps-client";
import { range } from "./setup.js";

test("the waits between attempts double, up to a limit, and differ", async (t) => {
  t.mock.timers.enable({ apis: ["setTimeout"] });
  let now = 0;
  const attempts = new Map(range(1, 20).map((n) => [`ws://127.0.0.1/${n}`, []]));
  class Refused {
    constructor(url) {
      attempts.get(url).push(now);
      queueMicrotask(() => this.onclose({ code: 1006 }));
    }
    close() {}
  }
  const options = { WebSocket: Refused, minDelayMs: 100, maxDelayMs: 800, onState() {} };
  for (const url of attempts.keys()) new Client(url, options);
  for (; now < 5000; now++) {
    await new Promise(setImmediate);
    t.mock.timers.tick(1);
  }
  for (const times of attempts.values()) {
    [100, 200, 400, 800, 800, 800].forEach((limit, i) => {
      const wait = times[i + 1] - times[i];
      assert.ok(wait >= limit / 4 && wait <= limit + 1, `wait ${i} was ${wait} ms`);
    });
  }
  assert.ok(new Set([...attempts.values()].map((times) => times[4])).size > 10);
});
