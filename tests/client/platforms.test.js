// The built package, where programs put it: in Vue, in React Native and under TypeScript.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { cpSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { createContext, runInContext } from "node:vm";
import { isProxy, reactive, ref } from "@vue/reactivity";
import { buildSync } from "esbuild";
import { Client } from "lapps-client";
import WebSocket from "ws";
import { ROOT } from "../support/server.js";
import { until } from "../support/until.js";
import { clientTest } from "./setup.js";

clientTest("a client, a subscription and a room work inside Vue's ref()", async ({ connect }) => {
  const client = ref(connect({ token: "ann" }));
  assert.ok(isProxy(client.value));
  assert.deepEqual(await client.value.call("echo", reactive([{ list: [1] }])), { list: [1] });
  assert.equal(client.value.state, "open");

  const heard = [];
  const room = ref(client.value.subscribe("room", { onMessage: ({ n }) => heard.push(n) }));
  client.value.channel(1, (word) => heard.push(word));
  await client.value.notify("tell", [1, "told"]);
  await client.value.call("publish", ["room", 1]);
  assert.deepEqual(heard, ["told", 1]);
  assert.deepEqual([room.value.topic, room.value.users[0].id, typeof room.value.position], ["room", "ann", "string"]);
  room.value.unsubscribe();
  assert.deepEqual(await client.value.presence("room"), []);
  const counter = ref(await client.value.join("counter", "a"));
  assert.deepEqual([counter.value.joined.n, await counter.value.call("add", [2])], [0, 2]);
  counter.value.leave();
  client.value.close();
  assert.equal(client.value.state, "closed");
});

/** As in Libraries/Blob/URL.js of React Native 0.74: it parses nothing, adds a slash, and has no setters. */
class NativeUrl {
  #text;
  constructor(text) {
    this.#text = text.endsWith("/") ? text : `${text}/`;
  }
  get href() {
    return this.#text;
  }
  get protocol() {
    throw new Error("URL.protocol is not implemented");
  }
  get hash() {
    throw new Error("URL.hash is not implemented");
  }
  get searchParams() {
    return { set: () => assert.fail("URLSearchParams.set is not implemented") };
  }
}

/** Runs the client with only the globals that React Native has, and these. */
function inReactNative(polyfills) {
  const contents = 'import { Client } from "lapps-client"; globalThis.Client = Client;';
  const [{ text }] = buildSync({ stdin: { contents, resolveDir: ROOT }, bundle: true, write: false }).outputFiles;
  const timers = { setTimeout, clearTimeout, setInterval, clearInterval, queueMicrotask };
  const globals = createContext({ ...timers, ...polyfills, performance, atob, TextEncoder, URL: NativeUrl, WebSocket });
  runInContext(`"use strict"; ${text}`, globals);
  return globals.Client;
}

clientTest("React Native needs a polyfill for TextDecoder, and no other", async ({ t, server }) => {
  assert.throws(() => inReactNative({}), /TextDecoder/);
  const client = new (inReactNative({ TextDecoder }))(server.url("/api"), { token: "ann:600", timeoutMs: 30_000 });
  t.after(() => client.close());
  assert.equal((await client.call("user")).id, "ann");
  for (const value of ["żółć 🙂".repeat(20), 2n ** 63n - 1n]) assert.equal(await client.call("echo", [value]), value);
  const bytes = new Promise((onMessage) => client.subscribe("kept", { onMessage }));
  await client.call("publish_bytes", ["kept"]);
  assert.deepEqual([...(await bytes)], [0, 255, 128]);
});

test("a 401 is known in the words of Android and iOS, and only a 401", async (t) => {
  for (const [reason, expected] of [
    ["Expected HTTP 101 response but was '401 Unauthorized'", "closed"],
    ["Received bad response code from server: 401.", "closed"],
    ["Expected HTTP 101 response but was '502 Bad Gateway'", "reconnecting"],
    ["Failed to connect to /127.0.0.1:401", "reconnecting"],
  ]) {
    class Refused {
      constructor() {
        queueMicrotask(() => this.onclose({ code: 1006, reason }));
      }
      close() {}
    }
    const client = new Client("ws://127.0.0.1/", { WebSocket: Refused, token: "old", onState() {} });
    t.after(() => client.close());
    await until("it has failed", () => client.state !== "connecting");
    assert.equal(client.state, expected, reason);
  }
});

test("an address keeps its path and its query, and takes the token", async () => {
  for (const [given, token, expected] of [
    ["http://127.0.0.1/api#top", undefined, "ws://127.0.0.1/api"],
    [" HTTPS://[::1]:8/a?b=c?d ", "x+y&z=", "wss://[::1]:8/a?b=c?d&access_token=x%2By%26z%3D"],
    [new URL("wss://127.0.0.1/api?access_token=old&b#c"), "new", "wss://127.0.0.1/api?b&access_token=new"],
  ]) {
    let client;
    const dialled = await new Promise((resolve) => {
      class Recorder {
        constructor(address) {
          resolve(address);
        }
        close() {}
      }
      client = new Client(given, { WebSocket: Recorder, token });
    });
    client.close();
    assert.equal(dialled, expected);
  }
  for (const given of ["/api", "127.0.0.1:5083", "ftp://127.0.0.1/", "ws://", "ws://a b/"]) {
    assert.throws(() => new Client(given, { WebSocket }), TypeError, given);
  }
});

for (const [moduleResolution, module] of [
  ["node10", "commonjs"],
  ["nodenext", "nodenext"],
  ["bundler", "esnext"],
]) {
  test(`TypeScript finds the types with the resolution ${moduleResolution}`, (t) => {
    const folder = mkdtempSync(join(tmpdir(), "lapps-typescript-"));
    t.after(() => rmSync(folder, { recursive: true }));
    for (const name of ["package.json", "dist"]) {
      cpSync(join(ROOT, "clients/js", name), join(folder, "node_modules/lapps-client", name), { recursive: true });
    }
    const source = `
      import { Client, LappsError, type State } from "lapps-client";
      // Vue's UnwrapRef maps a class in this way, which would lose a private member.
      export const unwrapped = (client: { [Key in keyof Client]: Client[Key] }): Client => client;
      // @ts-expect-error
      export const wrong: State = "asleep";
      console.log(new LappsError(410, "gap").code);`;
    writeFileSync(join(folder, "main.ts"), source);
    const options = { module, moduleResolution, strict: true, types: [], skipDefaultLibCheck: true };
    const compilerOptions = { ...options, target: "es2022", ignoreDeprecations: "6.0" };
    writeFileSync(join(folder, "tsconfig.json"), JSON.stringify({ compilerOptions }));
    const node = (...args) => spawnSync(process.execPath, args, { cwd: folder, encoding: "utf8" });
    const { status, stdout } = node(join(ROOT, "node_modules/typescript/bin/tsc"));
    assert.equal(status, 0, stdout);
    assert.match(node("main.js").stdout, /410/);
  });
}
