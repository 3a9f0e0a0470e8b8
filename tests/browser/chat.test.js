import assert from "node:assert/strict";
import { Client } from "lapps-client";
import WebSocket from "ws";
import { openPage, screenshot } from "../support/browser.js";
import { startProxy } from "../support/proxy.js";
import { onBothReactors, startServer } from "../support/server.js";
import { until } from "../support/until.js";

async function join(t, site, name, options) {
  const page = await openPage(t, site.url(`/?${new URLSearchParams({ name })}`), options);
  await page.getByRole("button", { name: `${name} (you)` }).waitFor();
  return page;
}

async function say(page, text) {
  await page.getByRole("textbox", { name: "Message" }).fill(text);
  await page.keyboard.press("Enter");
}

const list = (page, name) => page.getByRole("list", { name });
const pick = (page, title, name) => list(page, title).getByRole("button", { name }).click();
const log = (page) => page.getByRole("log").locator(".text, .notice");
const status = (page, text) => page.getByRole("status").getByText(text, { exact: true }).waitFor();

async function shows(locator, expected) {
  let texts;
  await until(`it shows ${expected}`, async () => {
    texts = await locator.allTextContents();
    return texts.join("\n") === expected.join("\n");
  }).catch(() => {});
  assert.deepEqual(texts, expected);
}

onBothReactors("two tabs chat, in rooms and directly", async (t, io) => {
  const server = await startServer(t, io, "examples/chat");
  const ann = await openPage(t, server.url("/"));
  await ann.getByLabel("Your name").fill("Ann");
  await screenshot(ann, "chat-welcome");
  await ann.keyboard.press("Enter");
  const lines = ["Is anyone here?", '<img src=x onerror="alert(1)"> & <b>not bold</b> żółć'];
  await say(ann, lines[0]);
  await shows(log(ann), [lines[0]]);

  const name = "<i>Bo</i> & ż";
  const bo = await join(t, server, name, { viewport: { width: 390, height: 700 }, colorScheme: "dark" });
  await say(bo, lines[1]);
  for (const page of [ann, bo]) await shows(log(page), lines);
  await shows(list(ann, "In this room").getByRole("button"), [name, "Ann (you)"]);

  await pick(bo, "In this room", "Ann");
  await say(bo, "Between us");
  await shows(log(bo), ["Between us"]);
  await shows(list(ann, "Direct messages").getByRole("button"), [`${name} 1 new`]);
  await shows(log(ann), lines);
  await screenshot(ann, "chat-room");
  await pick(ann, "Direct messages", name);
  await say(ann, "Of course");
  for (const page of [ann, bo]) await shows(log(page), ["Between us", "Of course"]);
  assert.equal(await ann.locator("img, b, i").count(), 0);
  await screenshot(bo, "chat-phone");

  await pick(bo, "Rooms", "help");
  await say(bo, "Elsewhere");
  await shows(log(bo), ["Elsewhere"]);
  await shows(list(ann, "In this room").getByRole("button"), ["Ann (you)"]);
  await ann.reload();
  await shows(log(ann), lines);
  await shows(list(ann, "Direct messages").getByRole("button"), [name]);
});

onBothReactors("a cut connection loses and repeats nothing, and a gap is shown", async (t, io) => {
  const server = await startServer(t, io, "examples/chat");
  const proxy = await startProxy(t, server);
  const [ann, bo] = await Promise.all([join(t, proxy, "Ann"), join(t, server, "Bo")]);
  const lines = ["Before the cut", "Arrives, but its answer is lost", "Lost on its way down"];
  await say(ann, lines[0]);
  await shows(log(ann), [lines[0]]);

  proxy.lose("down");
  await say(ann, lines[1]);
  await shows(log(bo), lines.slice(0, 2));
  await say(bo, lines[2]);
  await shows(log(bo), lines);
  proxy.lose("up", "down");
  await say(ann, "Lost on its way up");
  proxy.goDown();
  await status(ann, "Reconnecting…");
  await say(bo, "Said while Ann is away");
  await say(ann, "Typed with no connection");
  await shows(log(bo), [...lines, "Said while Ann is away"]);
  await shows(list(bo, "In this room").getByRole("button"), ["Bo (you)"]);
  await shows(log(ann), [lines[0]]);
  await screenshot(ann, "chat-away");

  // As a browser does when its network is back, which spares the test the wait for the next attempt.
  const reconnect = () => ann.evaluate(() => window.dispatchEvent(new Event("online")));
  proxy.restore();
  await reconnect();
  lines.push("Said while Ann is away", "Lost on its way up", "Typed with no connection");
  for (const page of [ann, bo]) await shows(log(page), lines);
  await shows(list(ann, "Not delivered yet").getByRole("listitem"), []);
  await shows(list(bo, "In this room").getByRole("button"), ["Ann", "Bo (you)"]);

  await bo.close();
  await server.stop();
  await server.start();
  await reconnect();
  await say(ann, "After the restart");
  await shows(log(ann), [...lines, "Some messages may be missing here.", "After the restart"]);
  await screenshot(ann, "chat-gap");
});

onBothReactors("each conversation keeps its draft, through a reload too", async (t, io) => {
  const server = await startServer(t, io, "examples/chat");
  const [ann, bo] = await Promise.all([join(t, server, "Ann"), join(t, server, "Bo")]);
  const box = bo.getByRole("textbox", { name: "Message" });
  await pick(bo, "In this room", "Ann");
  await box.fill("Between us");
  await pick(bo, "Rooms", "lobby");
  assert.equal(await box.inputValue(), "");
  await bo.keyboard.press("Enter");
  await box.fill("For all");
  await bo.reload();
  await pick(bo, "In this room", "Ann");
  await bo.keyboard.press("Enter");
  await shows(log(bo), ["Between us"]);
  await pick(bo, "Rooms", "lobby");
  await bo.keyboard.press("Enter");
  await shows(log(ann), ["For all"]);
  await pick(bo, "Direct messages", "Ann");
  assert.equal(await box.inputValue(), "");
});

onBothReactors("a reload loses no message that is being sent, and repeats none", async (t, io) => {
  const server = await startServer(t, io, "examples/chat");
  const proxy = await startProxy(t, server);
  const [ann, bo] = await Promise.all([join(t, proxy, "Ann"), join(t, server, "Bo")]);
  const outbox = list(ann, "Not delivered yet").getByRole("listitem");
  const reload = () => (proxy.cut(), ann.reload());
  const lines = ["Arrives, but its answer is lost", "Lost on its way up"];
  proxy.lose("down");
  await say(ann, lines[0]);
  await shows(log(bo), [lines[0]]);
  proxy.lose("up", "down");
  await say(ann, lines[1]);
  await shows(outbox, lines.map((line) => `Sending to # lobby: ${line}`));
  await reload();
  for (const page of [ann, bo]) await shows(log(page), lines);
  await shows(outbox, []);

  // An hour later the server would not know a repeat, so the user decides.
  proxy.lose("up", "down");
  await say(ann, "Left for an hour");
  await ann.clock.setFixedTime(Date.now() + 3_600_000);
  await reload();
  await outbox.getByText("Perhaps not sent to # lobby: Left for an hour").waitFor();
  await shows(log(ann), lines);
  await screenshot(ann, "chat-unsent");
  await outbox.getByRole("button", { name: "Send again" }).click();
  await shows(log(bo), [...lines, "Left for an hour"]);
  await shows(outbox, []);
});

onBothReactors("a room that is opened during or after a restart tells of what is lost", async (t, io) => {
  const server = await startServer(t, io, "examples/chat");
  const proxy = await startProxy(t, server);
  const ann = await join(t, proxy, "Ann");
  const start = (page) => page.getByRole("log").getByText(/^The server started on .* Earlier messages are not kept/);
  await say(ann, "Before the restart");
  await shows(log(ann), ["Before the restart"]);
  await pick(ann, "Rooms", "help");
  await start(ann).waitFor();

  await server.stop();
  await status(ann, "Reconnecting…");
  await pick(ann, "Rooms", "random");
  const placeholder = await ann.getByRole("log").evaluate((log) => getComputedStyle(log, "::after").content);
  assert.match(placeholder, /Waiting for the server/);
  await server.start();
  await start(ann).waitFor();
  await pick(ann, "Rooms", "lobby");
  await shows(log(ann), ["Before the restart", "Some messages may be missing here."]);
  await screenshot(ann, "chat-restart");
  await start(await join(t, server, "Bo")).waitFor();
});

onBothReactors("what has been read stays read", async (t, io) => {
  const server = await startServer(t, io, "examples/chat");
  const [ann, bo] = await Promise.all([join(t, server, "Ann"), join(t, server, "Bo")]);
  const direct = (page) => list(page, "Direct messages").getByRole("button");
  await pick(bo, "In this room", "Ann");
  await say(bo, "One");
  const twin = await ann.context().newPage();
  await twin.goto(ann.url());
  for (const page of [ann, twin]) await shows(direct(page), ["Bo 1 new"]);
  await pick(ann, "Direct messages", "Bo");
  await shows(direct(twin), ["Bo"]);
  await say(bo, "Two");
  await shows(log(ann), ["One", "Two"]);
  await ann.reload();
  await ann.getByText("The server started").waitFor();
  await shows(direct(ann), ["Bo"]);
  await say(bo, "Three");
  await shows(direct(ann), ["Bo 1 new"]);
  await ann.reload();
  await shows(direct(ann), ["Bo 1 new"]);
});

onBothReactors("the chat works in a browser that blocks storage", async (t, io) => {
  const server = await startServer(t, io, "examples/chat");
  const page = await openPage(t, "about:blank");
  await page.addInitScript(() => {
    const get = () => {
      throw new DOMException("Access is denied for this document.", "SecurityError");
    };
    Object.defineProperty(window, "localStorage", { get });
  });
  await page.goto(server.url("/?name=Ann"));
  await say(page, "Hello");
  await shows(log(page), ["Hello"]);
});

onBothReactors("the chat refuses what its page would not send", async (t, io) => {
  const server = await startServer(t, io, "examples/chat");
  const eve = new Client(server.url("/chat?name=Eve"), { WebSocket, timeoutMs: 30_000 });
  t.after(() => eve.close());
  for (const topic of ["inbox:Ann", "room:secret", "other"]) {
    assert.equal((await new Promise((onError) => eve.subscribe(topic, { onError }))).code, 403);
  }
  for (const [method, params, code] of [
    ["say", ["secret", "hello", "1"], 404],
    ["say", [{}, "hello", "1"], 404],
    ["say", ["lobby", " ", "1"], 400],
    ["say", ["lobby", { html: "" }, "1"], 400],
    ["say", ["lobby", "x".repeat(6001), "1"], 400],
    ["say", ["lobby", "hello"], 400],
    ["whisper", [null, "hello", "1"], 400],
    ["whisper", ["Eve", "hello", "1"], 400],
  ]) {
    await assert.rejects(eve.call(method, params), { code });
  }
  for (const query of ["", "?name=+", `?name=${"x".repeat(73)}`]) {
    const socket = new WebSocket(server.url(`/chat${query}`));
    assert.match((await new Promise((resolve) => socket.on("error", resolve))).message, /401/);
  }
});
