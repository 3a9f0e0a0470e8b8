// The first example of the reference on rooms: its application, and its two lines for the JavaScript client.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Client } from "lapps-client";
import WebSocket from "ws";
import { temporaryFolder } from "../shipping/setup.js";
import { examplesOf } from "../support/pages.js";
import { onBothReactors, startServer } from "../support/server.js";
import { until } from "../support/until.js";

const blocks = examplesOf("docs/reference/rooms.md");
const AsyncFunction = (async () => {}).constructor;

onBothReactors("the auction of the reference on rooms takes a bid", async (t, io) => {
  const folder = temporaryFolder(t);
  writeFileSync(join(folder, "app.lua"), blocks("lua")[0]);
  let client = undefined;
  // Before the server's own hook, so that the client does not try to reconnect.
  t.after(() => client?.close());
  const server = await startServer(t, io, folder);
  client = new Client(server.url("/api"), { WebSocket });

  const shown = [];
  const follow = new AsyncFunction("client", "render", `${blocks("js")[0]}return lot;`);
  const lot = await follow(client, ({ high }) => shown.push(high));
  await until("the bid is broadcast", () => shown.length > 1);
  assert.deepEqual(shown, [0, 120]);

  await assert.rejects(lot.call("bid", [120]), { code: 409, message: "too low" });
  assert.deepEqual(await (await fetch(server.url("/lots/lot-7"))).json(), { high: 120 });
});
