import assert from "node:assert/strict";
import { Client } from "lapps-client";
import WebSocket from "ws";
import { startRedis } from "../support/redis.js";
import { onBothReactors, startServer } from "../support/server.js";
import { until } from "../support/until.js";
import { enter, range } from "./setup.js";

onBothReactors("members go on by themselves when their room's node is killed", async (t, io) => {
  const [clients, errors] = [[], []];
  t.after(() => clients.forEach((client) => client.close()));
  const args = ["--broker", await startRedis(t), "--name", "counters"];
  const start = (NODE) => startServer(t, io, "tests/client/app", { args, env: { NODE } });
  const nodes = await Promise.all(["0", "1", "2"].map(start));
  const connect = (node, path, token) => {
    const [states, onError] = [[], (error) => errors.push(error)];
    const onState = (state, closure) => states.push(closure?.code ?? state);
    clients.push(new Client(node.url(path), { WebSocket, token, timeoutMs: 60_000, minDelayMs: 20, onState, onError }));
    return Object.assign(clients.at(-1), { states });
  };

  // Only the server can join anybody to "private". The other room is one that has landed on the same node.
  const scout = connect(nodes[0], "/seated");
  const ownerOf = async (id) => (await enter(scout, id)).call("node");
  const owner = await ownerOf("private");
  let id = 0;
  await until("a room is on that node", async () => (await ownerOf(String(++id))) === owner);
  scout.close();
  const survivors = nodes.filter((node) => node !== nodes[owner]);
  const [annClient, seatedClient] = [connect(survivors[0], "/api", "ann"), connect(survivors[1], "/seated")];
  const ann = await enter(annClient, String(id));
  const bob = await enter(connect(survivors[1], "/api", "bob"), String(id));
  const seated = await enter(seatedClient, "private");
  await seated.call("add", [7]);

  const calls = range(1, 100).map((n) => ann.call("once", [`key ${n}`], { idempotent: true }));
  await calls[10];
  await nodes[owner].stop("SIGKILL");
  // The first may have reached the dead node, so its outcome is unknown. The second has not.
  const [first, second] = await Promise.allSettled([bob.call("members"), bob.call("node")]);
  assert.ok(first.status === "fulfilled" || first.reason.code === 504, first.reason);
  assert.ok(second.status === "fulfilled" && second.value !== owner, second.reason);
  assert.deepEqual(await Promise.all(calls), range(1, 100));
  assert.deepEqual(annClient.states, ["open"]);

  // Each count follows the last, unless a join has said where to go on.
  assert.equal(await bob.call("add", [1]), 101);
  const counts = bob.heard.filter((it) => it !== "welcome");
  assert.equal(counts.filter((it) => "joined" in it).length, 2);
  counts.forEach((it, i) => "n" in it && assert.equal(it.n, (counts[i - 1].n ?? counts[i - 1].joined) + 1));

  await until("the server has joined it again", () => seated.joined.n === 7);
  assert.deepEqual(seatedClient.states, ["open", 1013, "open"]);
  assert.deepEqual(errors, []);
});
