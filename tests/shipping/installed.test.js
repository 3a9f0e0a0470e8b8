// What any installed lapps must do. scripts/check-packages runs this with each package's binary and examples.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import WebSocket from "ws";
import { BINARY, onBothReactors, ROOT, startServer } from "../support/server.js";
import { until } from "../support/until.js";
import { APP, connect, get, run, temporaryFolder, tryWatchdogAndModules } from "./setup.js";

const EXAMPLES = process.env.LAPPS_EXAMPLES ?? join(ROOT, "examples");

async function exchange(server, path, text) {
  const socket = new WebSocket(server.url(path));
  await once(socket, "open");
  socket.send(text);
  const [answer] = await once(socket, "message");
  socket.terminate();
  return String(answer);
}

onBothReactors("the watchdog stops a compiled loop, and C modules load", async (t, io) => {
  await tryWatchdogAndModules(await startServer(t, io, APP));
});

test("every example is there, and loads", async (t) => {
  const names = readdirSync(EXAMPLES);
  assert.deepEqual(names, readdirSync(join(ROOT, "examples")));
  const options = { cwd: temporaryFolder(t), env: { ...process.env, JWT_SECRET: "x".repeat(32) } };
  for (const name of names) await run(BINARY, ["check", join(EXAMPLES, name)], options);
});

onBothReactors("the examples serve", async (t, io) => {
  const start = (name, options) => startServer(t, io, join(EXAMPLES, name), options);
  const names = ["chat", "clock", "echo", "market/feed", "pipeline", "rooms", "rpc-echo", "shootout"];
  const [chat, clock, echo, feed, pipeline, rooms, rpcEcho, shootout] = await Promise.all(names.map((it) => start(it)));

  assert.match((await get(chat, "/"))[1], /<\/html>/);
  const [ann, said] = [connect(t, chat.url("/chat?name=ann")), []];
  ann.subscribe("room:lobby", { last: 1, onMessage: ({ text }) => said.push(text) });
  await ann.call("say", ["lobby", "hello", "1"]);
  assert.equal(await until("the chat has the message", () => said[0]), "hello");

  const player = connect(t, (await start("game")).url(`/play?name=ann&access_token=${"x".repeat(16)}`));
  assert.equal((await player.join("match", await player.call("find"))).joined.seat, 1);
  const bidder = connect(t, (await start("auction")).url("/auction?name=ann"));
  assert.equal((await bidder.join("lot", "vase")).joined.minimum, 80);

  const market = await start("market", { env: { FEED_URL: `ws://127.0.0.1:${feed.port}/feed` } });
  const prices = [];
  connect(t, market.url("/api")).subscribe("quote:ACME", { onMessage: ({ price }) => prices.push(price) });
  await until("the market has a price", () => prices[0] > 0);

  const [watcher, times] = [connect(t, clock.url("/clock")), []];
  watcher.channel(1, (time) => times.push(time));
  await watcher.call("subscribe");
  await until("the clock ticks", () => times.length > 0);

  await connect(t, rooms.url("/rooms")).call("login", ["guest", "guest"]);
  assert.equal(await connect(t, rpcEcho.url("/echo")).call("echo", ["hello"]), "hello");
  assert.equal(await exchange(pipeline, "/words", "one two"), "2 words, 2 in all");
  assert.equal(await exchange(shootout, "/ws", '{"type":"echo"}'), '{"type":"echo"}');
  assert.equal(await exchange(echo, "/echo", "hello"), "hello");

  const load = { LOAD_URL: `ws://127.0.0.1:${echo.port}/echo`, LOAD_CONNECTIONS: "2", LOAD_SECONDS: "0.05" };
  const options = { cwd: temporaryFolder(t), env: { ...process.env, ...load } };
  assert.match(await run(BINARY, ["run", join(EXAMPLES, "load-generator"), "--io", io], options), /on 2 connections/);
});
