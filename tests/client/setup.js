import assert from "node:assert/strict";
import { Client } from "lapps-client";
import WebSocket from "ws";
import { startProxy } from "../support/proxy.js";
import { onBothReactors, startServer } from "../support/server.js";
import { until } from "../support/until.js";

/** `connect` makes clients behind the proxy, which record their states and errors; `direct` is not behind it. */
export function clientTest(name, body) {
  onBothReactors(name, async (t, io) => {
    const clients = [];
    t.after(() => clients.forEach((client) => client.close()));
    const server = await startServer(t, io, "tests/client/app");
    const proxy = await startProxy(t, server);
    const connect = (options = {}, url = proxy.url("/api")) => {
      const [states, errors] = [[], []];
      const client = new Client(url, {
        WebSocket,
        timeoutMs: 30_000,
        minDelayMs: 5,
        maxDelayMs: 20,
        onState: (state, closure) => states.push({ state, ...closure }),
        onError: (error) => errors.push(error),
        ...options,
      });
      clients.push(client);
      return Object.assign(client, { states, errors });
    };
    await body({ t, server, proxy, connect, direct: connect({}, server.url("/api")) });
    assert.deepEqual(
      clients.flatMap((client) => client.errors),
      [],
      "errors that the test did not take",
    );
  });
}

const garble = (bytes, name) =>
  Uint8Array.from(Buffer.from(Buffer.from(bytes).toString("latin1").replace(name, name.toUpperCase()), "latin1"));

/** A socket to a server that seems to have neither the method `_subscriptions` nor `expires_in`. */
export class OlderServer extends WebSocket {
  send(bytes) {
    super.send(garble(bytes, "_subscriptions"));
  }
  set onmessage(listener) {
    super.onmessage = listener && (({ data }) => listener({ data: garble(data, "expires_in").buffer }));
  }
}

export const reaches = (client, state) => until(`the client is ${state}`, () => client.state === state);

export const range = (first, last) => Array.from({ length: last - first + 1 }, (_, i) => first + i);

/** Joins a counter. The room's `heard` has what its callbacks were told, in order. */
export async function enter(client, id, options = {}) {
  const heard = [];
  const room = await client.join("counter", id, {
    onMessage: (data) => heard.push(data),
    onJoined: ({ n }) => heard.push({ joined: n }),
    onLeft: (left, { code }) => heard.push({ left, code }),
    ...options,
  });
  return Object.assign(room, { heard });
}
