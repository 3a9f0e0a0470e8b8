// What the first release has stored opens in this server. README.md says how it was made.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import WebSocket from "ws";
import { connect, temporaryFolder } from "../shipping/setup.js";
import { startRedis } from "../support/redis.js";
import { onBothReactors, startServer } from "../support/server.js";
import { until } from "../support/until.js";

const STORED = join(import.meta.dirname, "stored");

/** The first release gave its client this one, of the oldest message that it has kept. */
const POSITION = "567bd98025d8e151-2";

/** The path and the limit are those of the descriptor, and the greeting is from a file in a folder. */
async function assertGreets(server) {
  const socket = new WebSocket(server.url("/greet"));
  await once(socket, "open");
  socket.send("world");
  assert.equal(String((await once(socket, "message"))[0]), "Grüezi, world");
  socket.send("x".repeat(65));
  assert.equal((await once(socket, "close"))[0], 1009);
}

onBothReactors("the first release: the installation that it has saved serves", async (t, io) => {
  await assertGreets(await startServer(t, io, join(STORED, "installation")));
});

onBothReactors("the first release: its archive is deployed", async (t, io) => {
  const home = temporaryFolder(t);
  cpSync(join(STORED, "installation"), home, { recursive: true });
  rmSync(join(home, "apps/greeter"), { recursive: true });
  writeFileSync(join(home, "etc/conf/lapps.json"), "{}");
  mkdirSync(join(home, "deploy"));
  cpSync(join(STORED, "greeter.lar"), join(home, "deploy/greeter.lar"));
  await assertGreets(await startServer(t, io, home));
});

onBothReactors("the first release: its history at the broker is read, resumed and continued", async (t, io) => {
  const broker = await startRedis(t);
  execFileSync("redis-cli", ["-u", broker], { input: readFileSync(join(STORED, "broker.txt")) });
  const server = await startServer(t, io, join(STORED, "writer"), { args: ["--broker", broker, "--name", "site"] });
  const client = connect(t, server.url("/api"));
  const follow = (options) => {
    const heard = [];
    const follower = connect(t, server.url("/api"));
    follower.subscribe("news:é", { ...options, onMessage: (data) => heard.push(data), onGap: () => heard.push("gap") });
    return heard;
  };
  const [newcomer, returner] = [follow({ last: 10 }), follow({ since: POSITION })];
  await until("both have caught up", () => newcomer.length >= 3 && returner.length >= 2);
  await client.call("publish", ["new"]);
  await until("both have the new message", () => newcomer.length >= 4 && returner.length >= 3);

  const later = [Uint8Array.of(0, 255), { list: [], whole: 3, half: 0.5, none: null }, "new"];
  assert.deepEqual(newcomer, ["text with  spaces\r\nand é", ...later]);
  assert.deepEqual(returner, later);
});
