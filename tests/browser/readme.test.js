import assert from "node:assert/strict";
import { cpSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { openPage } from "../support/browser.js";
import { examplesOf } from "../support/pages.js";
import { onBothReactors, startServer } from "../support/server.js";
import { until } from "../support/until.js";

const PACKAGE = join(import.meta.dirname, "../../clients/js");
const blocks = examplesOf("clients/js/README.md");

onBothReactors("the example in the client's README prints what it says", async (t, io) => {
  const folder = mkdtempSync(join(tmpdir(), "lapps-readme-"));
  t.after(() => rmSync(folder, { recursive: true }));
  cpSync(join(PACKAGE, "dist/lapps.js"), join(folder, "public/lapps.js"));
  writeFileSync(join(folder, "app.lua"), blocks("lua")[0]);
  writeFileSync(join(folder, "public/main.js"), blocks("js")[0]);
  writeFileSync(join(folder, "public/index.html"), '<!doctype html><link rel="icon" href="data:,">');
  const page = await openPage(t, (await startServer(t, io, folder)).url("/"));
  const printed = [];
  page.on("console", (message) => printed.push(message.text()));
  await page.addScriptTag({ type: "module", url: "main.js" });
  await until("it has printed", () => printed.length > 1);
  assert.deepEqual(printed, ["5", "hello"]);
});
