// The links among the project's pages, and the pages that its source names.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { dirname, join, normalize } from "node:path";
import { test } from "node:test";
import { ROOT } from "../support/server.js";

const read = (path) => readFileSync(join(ROOT, path), "utf8");
const prose = (page) => read(page).replace(/^ *```[^]*?^ *```$/gm, "");
const FILES = execFileSync("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"], { cwd: ROOT })
  .toString()
  .split("\0")
  .filter((path) => path && existsSync(join(ROOT, path)));
const PAGES = FILES.filter((path) => path.endsWith(".md"));

/** As GitHub makes them of the headings. */
const anchorsOf = (page) =>
  Array.from(prose(page).matchAll(/^#+ (.*)/gm), ([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );

const LINKS = PAGES.flatMap((page) =>
  Array.from(prose(page).matchAll(/\]\((?!\w+:)([^)#]*)#?([^)]*)\)/g), ([, path, anchor]) => ({
    page,
    target: path ? normalize(join(dirname(page), path)) : page,
    anchor,
  })),
);

const show = ({ page, target, anchor }) => `${page}: ${target}${anchor && "#"}${anchor}`;

test("every link leads to a file, and to a heading in it", () => {
  assert.ok(LINKS.length > 100);
  const isBroken = ({ target, anchor }) =>
    !existsSync(join(ROOT, target)) || (anchor && !anchorsOf(target).includes(anchor));
  assert.deepEqual(LINKS.filter(isBroken).map(show), []);
});

test("the table of contents has every page of the manual", () => {
  const listed = LINKS.filter(({ page }) => page === "docs/README.md").map(({ target }) => target);
  const isMissing = (page) => /^docs\/.*\//.test(page) && !listed.includes(page);
  assert.deepEqual(PAGES.filter(isMissing), []);
});

test("the guide never sends its reader to the pages on installations", () => {
  const isDetour = ({ page, target }) => page.startsWith("docs/guide/") && target.startsWith("docs/installations/");
  assert.deepEqual(LINKS.filter(isDetour).map(show), []);
});

test("every page that a file names by its path exists", () => {
  const named = FILES.flatMap((file) => (read(file).match(/\bdocs\/[\w/-]+\.md/g) ?? []).map((page) => [file, page]));
  assert.ok(named.length > 10);
  assert.deepEqual(
    named.filter(([, page]) => !PAGES.includes(page)),
    [],
  );
});
