// Opens pages in the system's Chromium, which is started once for a file of tests.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after } from "node:test";
import { chromium } from "playwright-core";

let browser;

after(async () => (await browser)?.close());

function launch() {
  const candidates = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
  const executablePath = process.env.CHROMIUM ?? candidates.find(existsSync);
  assert.ok(executablePath, "chromium is not on PATH; install it, or set CHROMIUM to a browser's path");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/**
 * A tab with storage of its own; `options` are those of Playwright's `newContext`. The test fails if the page throws
 * or logs an error, other than for a WebSocket that could not connect, or one that is `expected`.
 */
export async function openPage(t, url, options = {}, expected = /$^/) {
  browser ??= launch();
  const context = await (await browser).newContext({ viewport: { width: 1100, height: 700 }, ...options });
  const page = await context.newPage();
  const errors = [];
  page.on("pageerror", (error) => errors.push(error.stack));
  page.on("console", (message) => {
    const isExpected = [/^WebSocket connection to/, expected].some((pattern) => pattern.test(message.text()));
    if (message.type() === "error" && !isExpected) errors.push(message.text());
  });
  // A hook that throws would keep the later ones from ending their processes, so the check is queued behind them.
  t.after(async () => {
    await context.close();
    t.after(() => assert.deepEqual(errors, [], "errors in the page"));
  });
  await page.goto(url);
  return page;
}

/** Saves a picture to look at, if SCREENSHOTS names a folder. */
export async function screenshot(page, name) {
  if (process.env.SCREENSHOTS) await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`) });
}
