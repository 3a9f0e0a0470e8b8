import assert from "node:assert/strict";
import { until } from "../support/until.js";
import { clientTest, OlderServer, range, reaches } from "./setup.js";

/** A client that records messages by their numbers, and gaps by their topics. */
async function watch({ connect, proxy, direct }, path, options) {
  const seen = [];
  const record = { onMessage: ({ n }) => seen.push(n), onGap: (topic) => seen.push(`gap in ${topic}`) };
  const client = connect({ ...record, ...options }, proxy.url(path));
  // The client's own requests take two round trips.
  const settle = async () => {
    for (let i = 0; i < 2; i++) await client.call("echo", [], { idempotent: true });
  };
  await settle();
  return {
    client,
    async has(expected) {
      await until(`${expected.length} events have come`, () => seen.length >= expected.length);
      await settle();
      assert.deepEqual(seen, expected);
    },
    /** Cuts the connection, and publishes these meanwhile. */
    async misses(...published) {
      proxy.goDown();
      await reaches(client, "reconnecting");
      if (published.length > 0) await direct.call("publish", published);
      proxy.restore();
      await settle();
    },
  };
}

for (const [topic, what, missed, expected] of [
  ["kept", "is resumed", [2], [1, 2, 100]],
  ["quote", "is resumed with its newest message", [2, 4], [1, 4, 100]],
  ["short", "has a gap past its history", [2, 9], [1, "gap in short", 100]],
  ["private", "has a gap, as `allow` keeps the client from its history", [2], [1, "gap in private", 100]],
]) {
  clientTest(`the topic "${topic}" of \`open\` ${what}`, async (context) => {
    const { has, misses } = await watch(context, `/pushed/${topic}/0`);
    await context.direct.call("publish", [topic, 1]);
    await has([1]);
    await misses(topic, ...missed);
    await context.direct.call("publish", [topic, 100]);
    await has(expected);
    await misses();
    await has(expected);
  });
}

clientTest("a subscription that has had no message is resumed too", async (context) => {
  const { has, misses } = await watch(context, "/pushed/kept/0");
  await misses("kept", 1, 2);
  await has([1, 2]);
});

clientTest("there is no gap where `open` replays what was missed", async (context) => {
  const { has, misses } = await watch(context, "/pushed/private/5");
  await context.direct.call("publish", ["private", 1]);
  await has([1]);
  await misses("private", 2);
  await has([1, 1, 2]);
});

clientTest("a method's subscription ends with a gap, which is an error by default", async (context) => {
  const { client, has, misses } = await watch(context, "/api", { onGap: undefined });
  await client.call("join", ["kept"]);
  await client.call("publish", ["kept", 1]);
  await misses("kept", 2);
  await misses("kept", 3);
  await has([1]);
  const errors = client.errors.splice(0).map(({ code, message }) => [code, message.split(":")[0]]);
  assert.deepEqual(errors, [[410, "kept"]]);
});

clientTest("a topic that the program takes over is resumed once", async (context) => {
  const { client, has, misses } = await watch(context, "/pushed/kept/0");
  const own = [];
  await new Promise((onSubscribed) => client.subscribe("kept", { onSubscribed, onMessage: ({ n }) => own.push(n) }));
  await misses("kept", 1, 2);
  await has([]);
  assert.deepEqual(own, [1, 2]);
});

clientTest("resuming many topics does not count against the route's `rate`", async (context) => {
  const { connect, proxy, direct } = context;
  const topics = range(1, 50).map((n) => `many:${n}`);
  const settled = new Set();
  const options = { onMessage: (_, { topic }) => settled.add(topic), onGap: (topic) => settled.add(topic) };
  const client = connect(options, proxy.url("/limited"));
  await client.call("echo");
  proxy.goDown();
  await reaches(client, "reconnecting");
  for (const topic of topics) await direct.call("publish", [topic, 1]);
  proxy.restore();
  await until("each is settled", () => settled.size === topics.length);
  assert.equal(client.states.filter(({ code }) => code === 1008).length, 0);
  assert.equal(await client.call("echo", ["still here"]), "still here");
});

clientTest("a server that cannot list its subscriptions leaves a gap in each", async (context) => {
  const { has, misses } = await watch(context, "/pushed/kept/0", { WebSocket: OlderServer });
  await context.direct.call("publish", ["kept", 1]);
  await has([1]);
  await misses("kept", 2);
  await context.direct.call("publish", ["kept", 3]);
  await has([1, "gap in kept", 3]);
});

clientTest("cuts at any byte hide no loss and repeat nothing", async ({ connect, proxy, direct }) => {
  const seen = [];
  const options = { onMessage: ({ n }) => seen.push(n), onGap: () => seen.push("gap") };
  const client = connect(options, proxy.url("/pushed/kept/0"));
  await client.call("publish", ["kept", 1]);
  proxy.budget = () => 100 + ((proxy.attempts * 617) % 2000);
  proxy.cut();
  for (let n = 2; n <= 300; n++) await direct.call("publish", ["kept", n]);
  proxy.budget = () => Infinity;
  proxy.cut();
  for (let i = 0; i < 3; i++) await client.call("echo", [], { idempotent: true });
  await client.call("publish", ["kept", 301]);
  const numbers = seen.filter((n) => n !== "gap");
  assert.ok(numbers.every((n, i) => i === 0 || n > numbers[i - 1]), String(seen));
  const lastHole = numbers.findLast((n, i) => i > 0 && n > numbers[i - 1] + 1);
  // A gap is told after the message before it, though perhaps after some that follow it too.
  if (lastHole) assert.ok(seen.lastIndexOf("gap") > seen.indexOf(numbers[numbers.indexOf(lastHole) - 1]), String(seen));
  assert.equal(numbers.at(-1), 301);
});

clientTest("a program has all of a route's `rate` to itself", async ({ connect, proxy }) => {
  const client = connect({ onMessage() {} }, proxy.url("/limited"));
  assert.deepEqual(await Promise.all(range(1, 10).map((n) => client.call("echo", [n]))), range(1, 10));
});
