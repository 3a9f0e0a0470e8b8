import assert from "node:assert/strict";
import { until } from "../support/until.js";
import { clientTest, enter, range, reaches } from "./setup.js";

clientTest("members call a room, hear it, and leave", async ({ connect }) => {
  const client = connect({ token: "ann" });
  const ann = await enter(client, "a", { data: { seat: 3 } });
  const bob = await enter(connect({ token: "bob" }), "a");
  assert.deepEqual([ann.kind, ann.id, ann.joined], ["counter", "a", { n: 0, data: { seat: 3 }, resumed: false }]);
  await assert.rejects(client.join("counter", "a"), /already in counter\/a/);

  await ann.notify("add", [2]);
  assert.equal(await ann.call("add", [3]), 5);
  await bob.call("bytes");
  assert.deepEqual(bob.heard, ["welcome", { joined: 0 }, { n: 2 }, { n: 5 }, Uint8Array.of(0, 255)]);
  for (const code of [410, 503]) await assert.rejects(ann.call("refuse", [code]), { code, message: "as asked" });
  await assert.rejects(ann.call("dance"), { code: -32601 });

  // What is on its way at a leave is for neither this stay nor the next.
  const [count, last] = [ann.heard.length, ann.call("add", [1])];
  ann.leave();
  const again = await enter(client, "a");
  assert.deepEqual([await last, ann.heard.length, again.heard], [6, count, ["welcome", { joined: 6 }]]);
  assert.equal(again.joined.resumed, false);
  await assert.rejects(ann.call("add", [1]), { code: 410 });
  ann.leave();
  assert.equal(await again.call("members"), 2);
});

clientTest("misuse and a refusal reject the join, and 503 and 504 are tried again", async ({ connect }) => {
  const client = connect();
  await assert.rejects(client.join("counter", 7), TypeError);
  await assert.rejects(client.join("counter", "a", { onGap() {} }), /unknown option onGap/);
  await assert.rejects(client.join("counter", "a", { data: NaN }), /cannot send NaN/);
  await assert.rejects(client.join("counter", "private"), { code: 403 });
  await assert.rejects(client.join("nothing", "a"), { code: 403 });
  await assert.rejects(client.join("counter", "a", { data: { refuse: 429, times: 1 } }), { code: 429 });
  for (const refuse of [503, 504]) {
    await client.join("counter", `busy${refuse}`, { data: { refuse, times: 2 } });
    assert.equal(await client.call("peek", [`refused:busy${refuse}`]), 3);
  }
  const room = await client.join("counter", "a");
  await assert.rejects(room.call("add", 1), TypeError);
  await assert.rejects(room.notify("add", [1], { cid: 2 }), /unknown option cid/);
});

clientTest("a join ends with its timeout, or with the client", async ({ connect, proxy, direct }) => {
  const client = connect({ token: "ann" });
  const [watcher, room] = [await enter(direct, "a"), await enter(client, "b")];
  proxy.lose("down");
  await assert.rejects(client.join("counter", "a", { timeoutMs: 50 }), { code: "timeout" });
  await client.notify("count", ["behind the join"]);
  await until("the server has got that far", () => direct.call("peek", ["behind the join"]));
  assert.equal(await watcher.call("members"), 1);

  const joining = client.join("counter", "c");
  client.close();
  for (const it of [joining, room.call("members"), client.join("counter", "d")]) {
    await assert.rejects(it, { code: "closed" });
  }
});

clientTest("after a break it joins again, and its calls wait for that", async ({ connect, proxy, direct }) => {
  let data;
  const client = connect({ token: "ann" });
  const [ann, other] = [await enter(client, "a", { data: () => data }), await enter(direct, "a")];
  proxy.goDown();
  await reaches(client, "reconnecting");
  await other.call("add", [10]);
  data = { refuse: 503, times: 3 };
  const calls = [ann.call("add", [1]), ann.notify("add", [1]), ann.call("add", [1])];
  await assert.rejects(ann.call("add", [100], { timeoutMs: 1 }), { code: "timeout" });
  proxy.restore();
  assert.deepEqual(await Promise.all(calls), [11, undefined, 13]);
  assert.deepEqual(ann.joined, { n: 10, data, resumed: true });
  assert.deepEqual(ann.heard.slice(2), ["welcome", { joined: 10 }, { n: 11 }, { n: 12 }, { n: 13 }]);

  proxy.goDown();
  await reaches(client, "reconnecting");
  data = { refuse: 409, times: 100 };
  const waiting = ann.call("add", [1]);
  proxy.restore();
  await assert.rejects(waiting, { code: 409 });
  assert.deepEqual(ann.heard.at(-1), { left: "refused", code: 409 });
});

clientTest("it stays out once the server has ended its membership", async ({ connect, proxy, server }) => {
  const client = connect({ token: "ann" });
  const rooms = {};
  for (const why of ["replaced", "destroyed", "left"]) rooms[why] = await enter(client, why);
  await client.join("passing", "a");
  const successor = await enter(connect({ token: "ann" }, server.url("/api")), "replaced");
  await rooms.destroyed.call("destroy");
  await client.call("evict", ["left"]);
  await server.reload((source) => source.replace(/app.room\("passing".*/, ""));
  const error = await until("the kind is gone", () => client.errors.pop());
  assert.deepEqual([error.code, error.data], [410, { kind: "passing", id: "a", why: "removed" }]);

  proxy.cut();
  await client.call("echo", [], { idempotent: true });
  await client.call("echo");
  for (const [left, room] of Object.entries(rooms)) {
    assert.deepEqual(room.heard, ["welcome", { joined: 0 }, { left, code: 410 }]);
    await assert.rejects(room.call("members"), { code: 410 });
  }
  assert.equal(await successor.call("members"), 1);
});

clientTest("a reload goes unnoticed, and a crash loses no answered call", async ({ connect, server }) => {
  const room = await enter(connect(), "a");
  const add = (n) => room.call("once", [`key ${n}`], { idempotent: true });
  const [answers] = await Promise.all([Promise.all(range(1, 100).map(add)), server.reload()]);
  assert.deepEqual(answers, range(1, 100));
  assert.deepEqual(room.heard, ["welcome", { joined: 0 }, ...answers.map((n) => ({ n }))]);

  const calls = range(101, 200).map(add);
  await calls[10];
  await server.stop("SIGKILL");
  await server.start();
  assert.deepEqual(await Promise.all(calls), range(101, 200));
  await room.call("members");
  assert.ok(room.joined.n > 110);
});

clientTest("a room that the server has joined is heard, and can be taken over", async ({ connect, proxy }) => {
  const [heard, room] = [[], { kind: "counter", id: "private" }];
  const record = (...args) => heard.push(args);
  const client = connect({ onMessage: record, onGap: record }, proxy.url("/seated"));
  const welcome = ["welcome", { topic: "", position: "", room }];
  await client.call("echo");
  proxy.cut();
  await until("it is back", () => heard.length === 3);
  assert.deepEqual(heard, [welcome, ["", room], welcome]);

  const own = await enter(client, "private");
  assert.equal(await own.call("add", [1]), 1);
  proxy.cut();
  await until("it has joined again", () => own.joined.n === 1);
  assert.equal(heard.length, 3);

  const bystander = connect({}, proxy.url("/seated"));
  await bystander.call("echo");
  await own.call("destroy");
  assert.deepEqual((await until("it is told", () => bystander.errors.pop())).data, { ...room, why: "destroyed" });
});
