import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { openPage } from "../support/browser.js";
import { examplesOf } from "../support/pages.js";
import { onBothReactors, startServer } from "../support/server.js";
import { until } from "../support/until.js";

const blocks = examplesOf("docs/reference/http.md");

const FORM = `<!doctype html><meta charset="utf-8"><script src="main.js"></script>
  <form method="post" action="/attachments" enctype="multipart/form-data"><input type="file" name="f"><button>`;

async function openManual(t, io) {
  const folder = mkdtempSync(join(tmpdir(), "lapps-http-"));
  t.after(() => rmSync(folder, { recursive: true }));
  const own = `app.static("/", "public") app.post("/cut", function() app.disconnect("news") return "" end)`;
  writeFileSync(join(folder, "app.lua"), ['local app = require "lapps"', ...blocks("lua"), own].join("\n"));
  mkdirSync(join(folder, "public"));
  writeFileSync(join(folder, "public/index.html"), FORM);
  writeFileSync(join(folder, "public/favicon.ico"), "");
  const script = "window.shown = []; const show = (data) => shown.push(data);" + blocks("js")[0] + "window.news = news;";
  writeFileSync(join(folder, "public/main.js"), script);
  const server = await startServer(t, io, folder);
  return { server, page: await openPage(t, server.url("/")) };
}

onBothReactors("a browser's EventSource resumes by itself", async (t, io) => {
  const { server, page } = await openManual(t, io);
  const post = (path, body) => fetch(server.url(path), { method: "POST", body });
  const shown = () => page.evaluate(() => globalThis.shown);
  await until("it listens", () => page.evaluate(() => globalThis.news.readyState === 1));
  await post("/news", "one\n\nevent: gap");
  await until("it has the first", async () => (await shown()).length === 1);
  await post("/cut");
  await post("/news", "missed");
  await until("it has the second", async () => (await shown()).length === 2);
  assert.deepEqual(await shown(), ["one\n\nevent: gap", "missed"]);
});

onBothReactors("a browser's form uploads a file", async (t, io) => {
  const { server, page } = await openManual(t, io);
  await page.evaluate(() => {
    const chosen = new globalThis.DataTransfer();
    chosen.items.add(new File(["ab\r\n".repeat(500_000)], "résumé; 2.txt"));
    globalThis.document.querySelector("input").files = chosen.files;
  });
  await Promise.all([page.waitForNavigation(), page.click("button")]);
  const [saved] = JSON.parse(await page.evaluate(() => globalThis.document.querySelector("pre").textContent));
  assert.deepEqual([saved.name, saved.bytes], ["résumé; 2.txt", 2_000_000]);
  const again = await fetch(server.url("/attachments/" + saved.id));
  assert.ok((await again.text()) === "ab\r\n".repeat(500_000));
});
