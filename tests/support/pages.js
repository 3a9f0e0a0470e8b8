// The examples in the project's pages.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "./server.js";

/** A function that gives the page's blocks in one language, of which there must be one at least. */
export const examplesOf = (page) => (language) => {
  const rests = readFileSync(join(ROOT, page), "utf8").split("```" + language + "\n").slice(1);
  assert.ok(rests.length > 0, `${page} has no block of ${language}`);
  return rests.map((rest) => rest.split("```")[0]);
};
