import assert from "node:assert/strict";
import { once } from "node:events";
import { appendFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import WebSocket from "ws";
import { openPage, screenshot } from "../support/browser.js";
import { onBothReactors, startServer } from "../support/server.js";
import { until } from "../support/until.js";

async function start(t, io, env = {}) {
  const server = await startServer(t, io, "tests/browser/dashboard", { args: ["--admin", "0", "--drain", "60"], env });
  return { server, admin: server.log.match(/admin on (\S+)/)[1] };
}

async function connect(t, server, path) {
  const socket = new WebSocket(server.url(path));
  t.after(() => socket.terminate());
  await once(socket, "open");
  return socket;
}

/** The browser logs an error for each refusal, and these tests expect some. */
const expectingRefusals = async (t) => (await openPage(t, "about:blank")).context().newPage();

onBothReactors("the dashboard shows traffic, workers and errors, and steers services", async (t, io) => {
  const { server, admin } = await start(t, io);
  const page = await openPage(t, "about:blank", { viewport: { width: 1280, height: 1300 } });
  const requests = [];
  page.on("request", (request) => requests.push(request.url()));
  page.on("dialog", (dialog) => dialog.accept());
  await page.goto(admin);
  const chart = (title) => page.locator("figure", { has: page.getByRole("heading", { name: title, exact: true }) });

  const paths = ["/echo", "/chat/room", "/chat/room", "/chat/room", "/chat/room"];
  const sockets = await Promise.all(paths.map((path) => connect(t, server, path)));
  const chatter = setInterval(() => sockets.forEach((socket) => socket.send("hello")), 20);
  t.after(() => clearInterval(chatter));
  const markup = "<img src=x onerror=alert(1)>";
  for (let n = 0; n < 2; n++) await fetch(server.url(`/chat/fail?with=${encodeURIComponent(markup)}`));

  await chart("Connections").getByText("WebSocket 5").waitFor();
  await chart("Messages a second").getByText(/received [1-9]/).waitFor();
  await chart("Handler time").getByText(/p99 [\d.]+ [µm]?s/).waitFor();
  await chart("Memory").getByText(/Lua [\d.]+ [KM]iB/).waitFor();
  const hasLine = await chart("Connections").locator("canvas").evaluate((canvas) => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return data.some((red, at) => at % 4 === 0 && data[at + 3] > 200 && data[at + 2] - red > 150);
  });
  assert.ok(hasLine, "the chart has its blue line");
  assert.equal(await page.locator("#workers tbody tr", { hasText: "chat" }).count(), 2);

  await page.locator("#errors summary", { hasText: "×2" }).getByText(markup).click();
  assert.equal(await page.locator("#errors img").count(), 0);
  const about = await page.locator("#about").textContent();
  await until("the page is updated", async () => (await page.locator("#about").textContent()) !== about);
  assert.ok(await page.locator("#errors pre", { hasText: "traceback" }).isVisible(), "the error stays open");
  await screenshot(page, `dashboard-${io}`);

  const closed = once(sockets[0], "close");
  await page.getByRole("button", { name: "Stop echo" }).click();
  assert.equal((await closed)[0], 1001);
  await page.getByRole("button", { name: "Start echo", exact: true }).click();
  await page.getByText("started `echo`").waitFor();
  await connect(t, server, "/echo");
  await page.getByRole("button", { name: "Reload code" }).click();
  await page.getByText("reloaded `chat`").waitFor();

  await page.setViewportSize({ width: 380, height: 800 });
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 380);
  assert.deepEqual(requests.filter((url) => !url.startsWith(admin)), []);
  await page.close();
});

onBothReactors("the dashboard shows rooms", async (t, io) => {
  const { server, admin } = await start(t, io);
  const page = await openPage(t, admin, { viewport: { width: 1280, height: 1500 } });
  const chart = (title) => page.locator("figure", { has: page.getByRole("heading", { name: title, exact: true }) });
  const sockets = await Promise.all([..."aabcd"].map((id) => connect(t, server, `/chat/tables/${id}`)));
  const moves = setInterval(() => sockets.forEach((socket) => socket.send("move")), 50);
  t.after(() => clearInterval(moves));

  await chart("Rooms").getByText("awake 4").waitFor();
  await chart("Rooms").getByText("members 5").waitFor();
  await chart("Commits a second").getByText(/confirmed [1-9]/).waitFor();
  await chart("Commit time").getByText(/p99 [\d.]+ [µm]?s/).waitFor();
  const awake = await page.locator("#rooms .bar").allTextContents();
  assert.deepEqual([awake.length, Number(awake[0]) + Number(awake[1])], [2, 4]);
  await screenshot(page, `dashboard-rooms-${io}`);
  await page.close();
});

test("the answer to an order is on the screen, and clears", async (t) => {
  const { admin } = await start(t, "auto");
  const page = await openPage(t, admin, { viewport: { width: 1000, height: 500 } });
  page.on("dialog", (dialog) => dialog.accept());
  await page.getByRole("button", { name: "Restart echo" }).click();
  const answer = page.getByText("restarted `echo`");
  await answer.waitFor();
  assert.ok((await page.evaluate(() => scrollY)) > 0, "the button is below the first screen");
  const { y, height } = await answer.boundingBox();
  assert.ok(y >= 0 && y + height <= 500, `it is at ${y}`);
  assert.equal(await page.getByText("no Stop or Restart").isVisible(), false);
  await screenshot(page, "dashboard-answer");
  await answer.waitFor({ state: "hidden" });
});

test("an application by itself says why it has no Stop, and no label of an axis is cut", async (t) => {
  const server = await startServer(t, "auto", "examples/chat", { args: ["--admin", "0"] });
  const page = await openPage(t, "about:blank", { viewport: { width: 1280, height: 1000 } });
  await page.addInitScript(() => {
    const { prototype } = CanvasRenderingContext2D;
    const { fillText } = prototype;
    window.labels = new Map();
    prototype.fillText = function (text, x, y) {
      const { actualBoundingBoxLeft: left, actualBoundingBoxAscent: ascent } = this.measureText(text);
      window.labels.set(text, Math.min(x - left, y - ascent));
      fillText.call(this, text, x, y);
    };
  });
  let lua_bytes = 900 * 1024;
  await page.route("**/api/status", async (route) => {
    const json = await (await route.fetch()).json();
    await route.fulfill({ json: { ...json, figures: { ...json.figures, lua_bytes } } });
  });
  await page.goto(server.log.match(/admin on (\S+)/)[1]);
  await page.getByText("This application is the whole server, so it has no Stop").waitFor();
  assert.equal(await page.getByRole("button", { name: "Stop" }).count(), 0);
  assert.equal(await page.getByRole("heading", { name: /Rooms|Commit/ }).count(), 0, "it has no rooms");
  for (const [bytes, top] of [
    [900 * 1024, "1 MiB"],
    [700 * 1024 ** 2, "800 MiB"],
    [1010 * 1024 ** 2, "1 GiB"],
  ]) {
    lua_bytes = bytes;
    await until(`the axis ends at ${top}`, () => page.evaluate((top) => window.labels.has(top), top));
  }
  assert.deepEqual(await page.evaluate(() => [...window.labels].filter(([, margin]) => margin < 0)), []);
  await screenshot(page, "dashboard-alone");
  await page.unrouteAll({ behavior: "ignoreErrors" });
});

test("with the token, it tells of a failed reload, a drain and a server that is gone", async (t) => {
  const { server, admin } = await start(t, "auto", { LAPPS_ADMIN_TOKEN: "sesame" });
  const page = await expectingRefusals(t);
  await page.goto(admin.replace("//", "//me:sesame@"));
  const state = page.locator("#state");
  await state.getByText("ready", { exact: true }).waitFor();

  appendFileSync(join(server.folder, "apps/chat/app.lua"), "error('unfinished')");
  await page.getByRole("button", { name: "Reload code" }).click();
  await page.locator("#outcome.bad", { hasText: "unfinished" }).waitFor();
  await screenshot(page, "dashboard-failure");
  await page.getByRole("button", { name: "Dismiss" }).click();
  await page.locator("#outcome").waitFor({ state: "hidden" });

  const stopped = server.stop();
  await state.getByText("draining").waitFor();
  await Promise.all([server.stop("SIGKILL"), stopped]);
  await state.getByText("unreachable").waitFor();
});

test("a page from another origin can neither read nor control it", async (t) => {
  const { server, admin } = await start(t, "auto");
  const site = createServer((_, response) => response.setHeader("Content-Type", "text/html").end("<body>"));
  await once(site.listen(0, "127.0.0.1"), "listening");
  t.after(() => site.close().closeAllConnections());
  const page = await expectingRefusals(t);
  await page.goto(`http://127.0.0.1:${site.address().port}/`);

  const read = (url) => page.evaluate((url) => fetch(url).then((it) => it.text(), () => "refused"), url);
  assert.deepEqual([await read(`${admin}/metrics`), await read(`${admin}/api/status`)], ["refused", "refused"]);
  const [response] = await Promise.all([
    page.waitForResponse(/stop$/),
    page.evaluate((action) => {
      document.body.appendChild(Object.assign(document.createElement("form"), { action, method: "post" })).submit();
    }, `${admin}/api/services/echo/stop`),
  ]);
  assert.equal(response.status(), 403);
  await connect(t, server, "/echo");
});
