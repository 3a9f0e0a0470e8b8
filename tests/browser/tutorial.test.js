import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { openPage, screenshot } from "../support/browser.js";
import { examplesOf } from "../support/pages.js";
import { startProxy } from "../support/proxy.js";
import { BINARY, onBothReactors, startServer } from "../support/server.js";

const blocks = examplesOf("docs/guide/tutorial.md");

/** The folder of step 1. */
function starter(t) {
  const parent = mkdtempSync(join(tmpdir(), "lapps-tutorial-"));
  t.after(() => rmSync(parent, { recursive: true }));
  execFileSync(BINARY, ["new", "poll"], { cwd: parent, stdio: "ignore" });
  return join(parent, "poll");
}

async function restart(server, tabs) {
  await server.stop();
  for (const tab of tabs) await tab.getByRole("status").getByText("Reconnecting…").waitFor();
  for (const tab of tabs) assert.equal(await tab.getByRole("button", { disabled: false }).count(), 0);
  await server.start();
}

onBothReactors("the starter's page outlives a restart", async (t, io) => {
  const server = await startServer(t, io, starter(t));
  const page = await openPage(t, (await startProxy(t, server)).url("/"));
  await page.getByRole("heading", { name: "Hello, world" }).waitFor();
  await restart(server, [page]);
  await page.getByLabel("Message").fill("<b>Still here</b>");
  await page.getByRole("button", { name: "Send" }).click();
  await page.getByRole("listitem").getByText("<b>Still here</b>").waitFor();
  await screenshot(page, "starter");
});

onBothReactors("the tutorial's tabs show the right counts after the restart of step 5", async (t, io) => {
  const folder = starter(t);
  writeFileSync(join(folder, "app.lua"), blocks("lua").slice(0, -1).join(""));
  writeFileSync(join(folder, "public/index.html"), blocks("html")[0]);
  const server = await startServer(t, io, folder, { env: { POLL_KEY: "sesame" } });
  const proxy = await startProxy(t, server);
  const tabs = [await openPage(t, proxy.url("/")), await openPage(t, proxy.url("/"))];
  const allShow = (name) => Promise.all(tabs.map((tab) => tab.getByRole("button", { name }).waitFor()));

  await tabs[0].getByRole("button", { name: "tea: 0" }).click();
  await allShow("tea: 1");
  await restart(server, tabs);
  await allShow("tea: 1");
  await tabs[1].getByRole("button", { name: "water: 0" }).click();
  await allShow("water: 1");
  assert.equal(await tabs[0].getByRole("status").textContent(), "");
  await screenshot(tabs[0], "tutorial");

  await server.reload((source) => source.replace('"water" }', '"water", "juice" }'));
  const vote = async () => (await (await fetch(server.url("/api/votes/coffee"), { method: "POST" })).json()).votes;
  assert.equal(new Set(await Promise.all(Array.from({ length: 50 }, vote))).size, 50);
  await allShow("coffee: 50");
  await allShow("juice: 0");
  await fetch(server.url("/api/votes"), { method: "DELETE", headers: { authorization: "Bearer sesame" } });
  await allShow("water: 0");
});
