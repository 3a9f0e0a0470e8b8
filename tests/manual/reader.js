// Follows a page of the guide as its reader would: saves its files, starts its server, and types its commands.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join, relative, resolve } from "node:path";
import { temporaryFolder } from "../shipping/setup.js";
import { BINARY, ROOT, startServer } from "../support/server.js";
import { until } from "../support/until.js";

export const GUIDE = join(ROOT, "docs/guide");

const ADDRESS = "127.0.0.1:5083";
const UUID = /[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}/g;

/** Each fenced block, with the paragraph that leads to it. */
function blocksOf(text) {
  const blocks = Array.from(text.matchAll(/^```(.*)\n([^]*?)^```$/gm), ({ 1: language, 2: code, index }) => {
    const lead = text.slice(0, index).trimEnd().split("\n\n").at(-1).replaceAll("\n", " ");
    return { language, code, lead, index };
  });
  assert.equal(text.match(/```|~~~/g).length, 2 * blocks.length, "a block is fenced in a way that is not understood");
  return blocks;
}

/** Leaves out what differs from run to run: ids, durations, and the order of JSON's fields. */
function comparable(output) {
  const text = output
    .trim()
    .replace(UUID, "UUID")
    .replace(/^id: \S+$/gm, "id: POSITION")
    .replace(/\(\d+ ms\)$|in [\d.]+ s$/gm, "DURATION");
  return /^[[{]/.test(text) ? JSON.parse(text) : text;
}

export class Reader {
  /** The page's server, once the page has started it. */
  server;
  #t;
  #io;
  #text;
  #blocks;
  #env;
  #isStale = false;
  /** For each id that the page shows, the one that the server has given. */
  #ids = new Map();

  constructor(t, io, page) {
    [this.#t, this.#io] = [t, io];
    this.#text = readFileSync(join(GUIDE, page), "utf8");
    this.#blocks = blocksOf(this.#text);
    /** Where the reader's terminals are. */
    this.home = temporaryFolder(t);
    const bin = join(this.home, ".bin");
    mkdirSync(bin);
    symlinkSync(resolve(BINARY), join(bin, "lapps"));
    const PATH = bin + delimiter + process.env.PATH;
    this.#env = { ...process.env, PATH, no_proxy: "*", LAPPS_IO: io, LAPPS_WORKERS: "2" };
  }

  /** The blocks that have not been followed. */
  get unused() {
    return this.#blocks.map(({ code }) => code);
  }

  /** Follows the blocks up to that heading, or else to the end of the page. */
  async follow(heading) {
    const end = heading ? this.#text.indexOf(`\n## ${heading}\n`) : Infinity;
    assert.ok(end > 0, `the page has no heading "${heading}"`);
    while (this.#blocks[0]?.index < end) {
      const block = this.#blocks.shift();
      if (block.language === "sh") await this.#start(block.code);
      else if (block.language === "console") await this.#replay(block.code);
      else this.#save(block);
    }
    await this.#reload();
  }

  /** Gives back words that the page's prose promises, having checked that it does. */
  promised(words) {
    assert.ok(this.#text.replaceAll("\n", " ").includes(words), `the page does not say "${words}"`);
    return words;
  }

  /** Runs a command in the reader's terminal. One that does not end by itself is ended once `isEnough(output)`. */
  async type(command, isEnough) {
    const options = { cwd: this.home, env: this.#env, stdio: ["ignore", "pipe", "inherit"] };
    const typed = command.replaceAll(ADDRESS, `127.0.0.1:${this.server?.port}`);
    const child = spawn("sh", ["-c", isEnough ? `exec ${typed}` : typed], options);
    const closed = once(child, "close");
    this.#t.after(() => child.kill());
    let output = "";
    child.stdout.setEncoding("utf8").on("data", (text) => (output += text));
    if (isEnough) await until(`${command} has said enough`, () => isEnough(output)).finally(() => child.kill());
    const [code] = await closed;
    return { output, code: isEnough ? 0 : code };
  }

  #save({ code, lead }) {
    const path = lead.match(/`(\w+\/[\w/]+\.(?:lua|js|html|sql))`[^`]*:$/)?.[1];
    assert.ok(path, `no file is named for the block after "${lead}"`);
    const name = lead.match(/Run `lapps new (\w+)`/)?.[1];
    if (name) execFileSync("lapps", ["new", name], { cwd: this.home, env: this.#env, stdio: "ignore" });
    const file = this.server ? join(this.server.folder, relative(this.name, path)) : join(this.home, path);
    mkdirSync(dirname(file), { recursive: true });
    (lead.includes("to the end of") ? appendFileSync : writeFileSync)(file, code);
    if (this.server && path.endsWith(".lua")) this.#isStale = true;
  }

  async #start(command) {
    const [, variables, name, watch] = command.match(/^((?:\w+=\S+ )*)lapps run (\w+)( --watch)?\n$/) ?? [];
    assert.ok(name && !this.server, `this is not the page's one \`lapps run\`: ${command}`);
    const env = Object.fromEntries(Array.from(variables.matchAll(/(\w+)=(\S+)/g), (match) => match.slice(1)));
    [this.name, this.isWatched] = [name, Boolean(watch)];
    this.server = await startServer(this.#t, this.#io, join(this.home, name), { env });
  }

  /** A signal stands in for `--watch`, so that each change is loaded exactly once. */
  async #reload() {
    if (!this.#isStale) return;
    assert.ok(this.isWatched, "the page changes the code of a server that has no --watch");
    this.#isStale = false;
    await this.server.reload();
  }

  async #replay(session) {
    await this.#reload();
    assert.ok(session.startsWith("$ "), session);
    for (const exchange of session.split(/^\$ /m).slice(1)) {
      const [, command, shown] = exchange.match(/(.*)\n([^]*)/);
      const lines = (text) => text.match(/.\n/g)?.length ?? 0;
      const isEnough = command.startsWith("curl -sN ") ? (output) => lines(output) >= lines(shown) : undefined;
      const typed = command.replace(UUID, (id) => this.#ids.get(id));
      const { output, code } = await this.type(typed, isEnough);
      assert.deepEqual({ command, code, output: comparable(output) }, { command, code: 0, output: comparable(shown) });
      shown.match(UUID)?.forEach((id, i) => this.#ids.set(id, output.match(UUID)[i]));
    }
  }
}
