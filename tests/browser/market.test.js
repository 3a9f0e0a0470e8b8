import assert from "node:assert/strict";
import { openPage, screenshot } from "../support/browser.js";
import { startProxy } from "../support/proxy.js";
import { onBothReactors, startServer } from "../support/server.js";
import { until } from "../support/until.js";

onBothReactors("the market example shows its feed, and outlives it", async (t, io) => {
  const feed = await startServer(t, io, "examples/market/feed");
  const FEED_URL = (await startProxy(t, feed)).url("/feed").replace("http", "ws");
  const relay = await startServer(t, io, "examples/market", { env: { FEED_URL } });
  const page = await openPage(t, relay.url("/"));
  const status = (page, text) => page.getByRole("status").getByText(text).waitFor();
  const prices = (page) => page.locator(".price").allTextContents();
  const line = async (page) => (await page.locator("svg path").getAttribute("d")) ?? "";
  const points = async (page) => (await line(page)).split("L").length;

  await status(page, "Live");
  await until("the chart grows", async () => (await points(page)) >= 10);
  await screenshot(page, "market");
  await page.getByRole("button", { name: "DUNE" }).click();
  await until("the chart has the prices of DUNE", async () => {
    const [top] = await page.locator("#prices span").allTextContents();
    return top > 20 && top < 40;
  });

  await feed.stop();
  await status(page, "Waiting for the feed");
  const last = await prices(page);
  assert.equal(last.filter((price) => price > 0).length, 6);

  // With no feed, all that a newcomer sees is what the topics have kept.
  const newcomer = await openPage(t, relay.url("/"));
  await until("it has the last quotes", async () => String(await prices(newcomer)) === String(last));
  await until("it has the chart", async () => (await points(newcomer)) >= 10);
  await status(newcomer, "Waiting for the feed");

  const strokes = async () => (await line(page)).split("M").slice(1);
  const before = (await strokes()).length;
  await feed.start();
  await status(page, "Live");
  await until("the quotes move again", async () => String(await prices(page)) !== String(last));
  const newStrokes = async () => (await strokes()).slice(before);
  await until("the chart goes on, in a new stroke", async () => (await newStrokes()).join().split("L").length > 10);
  await screenshot(page, "market-break");
  for (const stroke of await strokes()) {
    // A minute is 1 wide, and the feed was away for over two seconds.
    const xs = stroke.split("L").map(parseFloat);
    assert.ok(xs.every((x, i) => i === 0 || x - xs[i - 1] < 2 / 60), stroke);
  }
});
