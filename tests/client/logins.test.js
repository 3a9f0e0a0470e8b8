import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";
import WebSocket from "ws";
import { until } from "../support/until.js";
import { clientTest, OlderServer, reaches } from "./setup.js";

clientTest("a login is renewed on its connection, though the source fails once", async ({ connect }) => {
  let asked = 0;
  const token = async () => (++asked === 2 ? assert.fail("no token now") : asked === 1 ? "ann:3" : "ann:600");
  const client = connect({ token });
  const { exp } = await client.call("user");
  await until("it is renewed", async () => (await client.call("user")).exp > exp + 500);
  assert.equal(asked, 3);
  assert.deepEqual(client.states, [{ state: "open" }]);
  assert.deepEqual(
    client.errors.splice(0).map(({ message }) => message),
    ["no token now"],
  );
});

clientTest("a login that does expire is replaced, or is the end", async ({ connect }) => {
  const fixed = connect({ token: "ann:0.2" });
  // Another user's token cannot renew the login, but does for the next connection.
  let asked = 0;
  const changing = connect({ token: () => (asked++ ? "bo" : "ann:1") });
  await reaches(fixed, "closed");
  assert.equal(fixed.states.at(-1).code, 4401);
  await until("it has expired", () => changing.states.some(({ code }) => code === 4401));
  assert.equal((await changing.call("user")).id, "bo");
  for (const { code } of changing.errors.splice(0)) assert.equal(code, 403);
});

clientTest("a clock that is fast asks for no more tokens", async ({ t, connect }) => {
  const now = Date.now;
  t.mock.method(Date, "now", () => now() + 300_000);
  let asked = 0;
  const client = connect({ token: () => (asked++, "ann:120") });
  await client.call("user");
  // The longest wait between two attempts is 20 ms here.
  await setTimeout(200);
  assert.equal(asked, 1);
});

clientTest("a clock that is slow does not let the login expire", async ({ t, connect }) => {
  const now = Date.now;
  t.mock.method(Date, "now", () => now() - 300_000);
  let asked = 0;
  const client = connect({ token: () => (asked++ ? "ann:600" : "ann:3") });
  const { exp } = await client.call("user");
  await until("it is renewed", async () => (await client.call("user")).exp > exp + 500);
  assert.deepEqual(client.states, [{ state: "open" }]);
});

clientTest("a login is renewed though the server does not say how long it has", async ({ connect }) => {
  let asked = 0;
  const client = connect({ token: () => (asked++ ? "ann:600" : "ann:3"), WebSocket: OlderServer });
  const { exp } = await client.call("user");
  await until("it is renewed", async () => (await client.call("user")).exp > exp + 500);
  assert.deepEqual(client.states, [{ state: "open" }]);
});

clientTest("a fixed token that gets 401 is the end, and the program is told", async ({ connect, proxy }) => {
  const watched = connect({ token: "ann:0" });
  await assert.rejects(watched.call("user"), { code: "closed", message: /4401.*401/ });
  assert.deepEqual(
    watched.states.map(({ state, code }) => [state, code]),
    [["closed", 4401]],
  );
  const unwatched = connect({ token: "ann:0", onState: undefined });
  assert.equal((await until("it is reported", () => unwatched.errors.pop())).data.code, 4401);
  assert.equal(proxy.attempts, 2);

  let asked = 0;
  assert.equal((await connect({ token: () => (++asked < 3 ? "ann:0" : "ann") }).call("user")).id, "ann");
});

clientTest("where the 401 is hidden, failing attempts are reported once", async ({ connect, proxy }) => {
  class AsInABrowser extends WebSocket {
    set onerror(listener) {
      this.on("error", () => listener({}));
    }
  }
  const client = connect({ token: "ann:0", onState: undefined, WebSocket: AsInABrowser });
  await until("it has tried often", () => proxy.attempts > 12);
  const [error, ...more] = client.errors.splice(0);
  assert.match(error.message, /no connection after 5 attempts.*login/);
  assert.deepEqual([more, client.state], [[], "reconnecting"]);
});
