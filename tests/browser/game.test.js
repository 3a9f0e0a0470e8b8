import assert from "node:assert/strict";
import { openPage, screenshot } from "../support/browser.js";
import { startProxy } from "../support/proxy.js";
import { onBothReactors, startServer } from "../support/server.js";
import { until } from "../support/until.js";

async function enter(t, url, name) {
  const page = await openPage(t, url);
  await page.getByLabel("Your name").fill(name);
  await page.getByRole("button", { name: "Play" }).click();
  await page.locator("#scores .own").waitFor();
  return page;
}

const scores = (page) => page.locator("#scores li").allTextContents();
const ownScore = async (page) => Number((await page.locator("#scores .own").textContent()).split(": ").at(-1));

/** Points at a gem, as a player does, until the score is at least `goal`. */
const collect = (page, goal) =>
  until(`the score is ${goal}`, async () => {
    const { x, y } = await page.evaluate(() => document.querySelector("#gems i").getBoundingClientRect().toJSON());
    await page.mouse.move(x + 10, y + 10);
    return (await ownScore(page)) >= goal;
  });

onBothReactors("a seat in the game outlives a break, a refresh and a reload", async (t, io) => {
  const server = await startServer(t, io, "examples/game", { env: { ROUND_SECONDS: "600" } });
  const proxy = await startProxy(t, server);
  const ann = await enter(t, proxy.url("/"), "<b>Ann</b>");
  const bob = await enter(t, server.url("/"), "Bob");
  await collect(ann, 2);
  const points = await ownScore(ann);
  await until("Bob sees Ann's points", async () => (await scores(bob))[0] === (await scores(ann))[0]);
  assert.match((await scores(bob))[0], /^<b>Ann<\/b>: \d+$/);

  proxy.goDown();
  await bob.locator("#scores .seat-1.away").waitFor();
  await ann.getByRole("status").getByText("Reconnecting…").waitFor();
  proxy.restore();
  await bob.locator("#scores .seat-1:not(.away)").waitFor();
  await ann.reload();
  await ann.locator("#scores .seat-1.own").waitFor();
  assert.ok((await ownScore(ann)) >= points);

  const attempts = proxy.attempts;
  await server.reload((source) => source.replace("GEM_POINTS = 4, 6, 1", "GEM_POINTS = 4, 6, 1000"));
  await collect(ann, 1000);
  assert.ok((await ownScore(ann)) % 1000 >= points);
  assert.equal(proxy.attempts, attempts);

  // A match has four seats, so the fifth player gets another.
  const others = [];
  for (const name of ["Cy", "Di", "Ed"]) others.push(await enter(t, server.url("/"), name));
  assert.deepEqual([(await scores(bob)).length, (await scores(others[2])).length], [4, 1]);
  await screenshot(bob, "game");
  for (const page of [bob, ...others]) await page.close();

  await server.stop("SIGKILL");
  await server.start();
  await until("Ann has a new match", async () => (await scores(ann)).length === 1);
  assert.doesNotMatch(server.log, /error/);
});

onBothReactors("a round of the game ends with a winner, and another follows", async (t, io) => {
  const server = await startServer(t, io, "examples/game", { env: { ROUND_SECONDS: "5" } });
  const page = await enter(t, server.url("/"), "Ann");
  await page.getByRole("heading", { name: "Ann wins" }).waitFor();
  await screenshot(page, "game-over");
  await page.getByRole("button", { name: "Play" }).click();
  await page.locator("#clock").getByText(/[1-5] s/).waitFor();
  assert.doesNotMatch(server.log, /error/);
});
