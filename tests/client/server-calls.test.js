import assert from "node:assert/strict";
import { LappsError } from "../../clients/js/dist/lapps.js";
import { until } from "../support/until.js";
import { clientTest } from "./setup.js";

clientTest("a handler answers the server, from inside the client's own call", async ({ connect }) => {
  const errors = [];
  const client = connect({ onError: (error) => errors.push(error.message) });
  const remove = client.handle("add", async (a, b) => ({ sum: a + b }));
  client.handle("nothing", () => {});
  client.handle("refuse", () => Promise.reject(new LappsError(409, "not now")));
  client.handle("fail", () => Promise.reject(new Error("a secret")));
  client.handle("unsendable", () => NaN);
  assert.throws(() => client.handle("add", () => 0), /has a handler already/);

  const ask = (...params) => client.call("ask", params);
  assert.deepEqual(await ask("add", 2, 3), { value: { sum: 5 } });
  assert.deepEqual(await ask("nothing"), {});
  assert.deepEqual(await ask("refuse"), { reason: "not now" });
  assert.deepEqual([await ask("fail"), await ask("unsendable")], Array(2).fill({ reason: "Internal error" }));
  assert.deepEqual(errors, ["a secret", "cannot send NaN"]);
  remove();
  assert.deepEqual(await ask("add", 2, 3), { reason: "Method not found" });
});

clientTest("a message to its user comes with no topic", async ({ connect, direct }) => {
  const heard = [];
  await connect({ token: "zoe", onMessage: (data, { topic }) => heard.push([data, topic]) }).call("echo");
  await direct.call("nudge", ["zoe", { n: 1 }]);
  await until("it has come", () => heard.length);
  assert.deepEqual(heard, [[{ n: 1 }, ""]]);
});

clientTest("a new `info` is a change, and no join", async ({ connect }) => {
  const [ann, changes] = [connect({ token: "ann" }), []];
  const onPresence = (_, { joined, changed }) => changes.push(...joined.map(({ id }) => id), ...changed);
  await new Promise((onSubscribed) => ann.subscribe("room", { onSubscribed, onPresence }));
  assert.equal(await ann.call("move", [{ x: 1 }]), true);
  await until("it has come", () => changes.length > 1);
  assert.deepEqual(changes, ["ann", { id: "ann", info: { x: 1 } }]);
});
