import assert from "node:assert/strict";
import { until } from "../support/until.js";
import { clientTest, range } from "./setup.js";

/** Records messages by their numbers, and gaps. */
function follow(client, topic, options = {}) {
  const seen = [];
  let subscription;
  const ready = new Promise((onSubscribed) => {
    const record = { onMessage: ({ n }) => seen.push(n), onGap: () => seen.push("gap") };
    subscription = client.subscribe(topic, { ...record, onSubscribed, ...options });
  });
  const gets = async (expected) => {
    await until(`${expected.length} events have come`, () => seen.length >= expected.length);
    assert.deepEqual(seen, expected);
  };
  return { subscription, seen, ready, gets };
}

clientTest("kept messages come first, from `last` or `since`", async ({ connect, direct }) => {
  await direct.call("publish", ["kept", 1, 5]);
  const first = follow(connect(), "kept", { last: 2 });
  await first.ready;
  assert.deepEqual(first.seen, [4, 5]);
  const since = first.subscription.position;
  await direct.call("publish", ["kept", 6, 7]);
  await first.gets([4, 5, 6, 7]);
  await follow(connect(), "kept", { since, last: 100 }).gets([6, 7]);
});

clientTest("cuts at any byte lose and repeat nothing", async ({ connect, proxy, direct }) => {
  // From within the upgrade's response to some dozens of messages later; the step is prime to the range.
  proxy.budget = () => 100 + ((proxy.attempts * 617) % 2000);
  await direct.call("publish", ["kept", 1, 100]);
  const client = connect();
  const { gets } = follow(client, "kept", { last: 1000 });
  for (let n = 101; n < 900; n += 20) await direct.call("publish", ["kept", n, n + 19]);
  await gets(range(1, 900));
  assert.ok(proxy.attempts > 20, `only ${proxy.attempts} connections`);
});

clientTest("a subscription that has had no message resumes too", async ({ connect, proxy, direct }) => {
  const { ready, gets } = follow(connect(), "kept");
  await ready;
  proxy.goDown();
  await direct.call("publish", ["kept", 1, 3]);
  proxy.restore();
  await gets([1, 2, 3]);
});

clientTest("a gap is announced, and the subscription starts afresh", async ({ connect, proxy, server, direct }) => {
  const client = connect();
  const [told, untold] = [follow(client, "short", { last: 2 }), connect()];
  await Promise.all([told.ready, follow(untold, "short", { onGap: undefined }).ready]);
  await direct.call("publish", ["short", 1]);
  await told.gets([1]);
  proxy.goDown();
  await direct.call("publish", ["short", 2, 9]);
  proxy.restore();
  await told.gets([1, "gap", 8, 9]);
  assert.equal((await until("the gap is an error", () => untold.errors.pop())).code, 410);
  untold.close();

  await server.stop();
  await server.start();
  await client.call("publish", ["short", 10], { idempotent: true });
  await told.gets([1, "gap", 8, 9, "gap", 10]);
});

clientTest("a `latest` topic resumes with its newest message", async ({ connect, proxy, direct }) => {
  const { ready, gets } = follow(connect(), "quote");
  await ready;
  await direct.call("publish", ["quote", 1]);
  await gets([1]);
  proxy.goDown();
  await direct.call("publish", ["quote", 2, 3]);
  proxy.restore();
  await gets([1, 3]);
  await direct.call("publish", ["quote", 4]);
  await gets([1, 3, 4]);
});

clientTest("messages under way do not reach the next subscription", async ({ direct }) => {
  const first = follow(direct, "kept");
  await first.ready;
  const published = direct.call("publish", ["kept", 1, 5]);
  first.subscription.unsubscribe();
  const second = follow(direct, "kept", { last: 2 });
  await Promise.all([published, direct.call("publish", ["kept", 6])]);
  await second.gets([4, 5, 6]);
  assert.deepEqual(first.seen, []);
});

clientTest("a refusal ends a subscription, but a 503 does not", async ({ direct }) => {
  const error = await new Promise((onError) => direct.subscribe("secret", { onError }));
  assert.equal(error.code, 403);
  direct.subscribe("secret");
  assert.match((await until("it is reported", () => direct.errors.pop())).message, /^secret: /);
  await follow(direct, "busy").ready;
  assert.equal(await direct.call("peek", ["asked"]), 3);
});

clientTest("the server's own subscriptions, and binary data", async ({ connect }) => {
  const heard = [];
  const client = connect({ onMessage: (data, { topic }) => heard.push([topic, data]) });
  await client.call("join", ["private"]);
  await client.call("publish_bytes", ["private"]);
  await until("it has come", () => heard.length);
  assert.deepEqual(heard, [["private", Uint8Array.of(0, 255, 128)]]);
});

clientTest("presence tells each change once, across a cut too", async ({ connect, proxy, server, direct }) => {
  const changes = [];
  const ann = connect({ token: "ann" });
  const { subscription, ready } = follow(ann, "room", {
    onPresence: (_, { joined, left }) =>
      changes.push(...joined.map(({ id }) => `+${id}`), ...left.map(({ id }) => `-${id}`)),
  });
  await ready;
  const enter = async (token) => {
    const client = connect({ token }, server.url("/api"));
    await follow(client, "room").ready;
    return client;
  };
  const present = async () =>
    (await direct.presence("room"))
      .map(({ id }) => id)
      .sort()
      .join();
  const tabs = [await enter("bo"), await enter("bo")];
  await until("Bo is known", () => changes.length > 1);
  assert.deepEqual(subscription.users.at(-1), { id: "bo", info: { initial: "b" } });

  proxy.goDown();
  tabs.forEach((tab) => tab.close());
  const cy = await enter("cy");
  await until("only Cy is there", async () => (await present()) === "cy");
  proxy.restore();
  await until("Ann has caught up", () => changes.includes("-bo"));
  cy.close();
  await until("Cy has left", () => changes.includes("-cy"));
  assert.deepEqual(changes, ["+ann", "+bo", "+cy", "-bo", "-cy"]);
});
