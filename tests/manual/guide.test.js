// Runs the code of each page of the guide. Its module in guide/ follows the page, and checks the page's claims.

import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { basename } from "node:path";
import { describe } from "node:test";
// Imported outside any test, so that the browser closes after the last test and not after the first.
import "../support/browser.js";
import { onBothReactors } from "../support/server.js";
import { GUIDE, Reader } from "./reader.js";

const TESTED_ELSEWHERE = ["tutorial.md", "deploying.md"];

const pages = readdirSync(GUIDE).filter((page) => !TESTED_ELSEWHERE.includes(page));

describe("the guide", { concurrency: 2 }, () => {
  for (const page of pages) {
    onBothReactors(`${page} works as it says`, async (t, io) => {
      // A page without such a module fails here.
      const { default: check } = await import(`./guide/${basename(page, ".md")}.js`);
      const reader = new Reader(t, io, page);
      await check(t, reader);
      assert.deepEqual(reader.unused, [], "blocks that the test has not followed");
      assert.doesNotMatch(reader.server?.log ?? "", /^error/m);
    });
  }
});
