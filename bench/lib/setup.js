// Gets what the runs need: the binary, the peers, a certificate and a folder for temporary files.
import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

import { MIB } from "./rows.js";

export const BENCH = dirname(dirname(fileURLToPath(import.meta.url)));
export const BUN = join(BENCH, "node_modules/.bin/bun");
export const ROOT = dirname(BENCH);
export const STATIC_FILE = join(BENCH, "app/public/page.txt");

export function prepare({ lapps = build(), contestants, rows }) {
  if (!existsSync(lapps)) throw new Error(`--lapps: there is no file ${lapps}`);
  run("taskset", ["--version"]);
  if (rows.some(({ work }) => work === "http") && spawnSync("wrk", ["--version"]).error) {
    throw new Error("wrk is not on PATH; install it, or leave the http rows out");
  }
  const needs = (what) => contestants.some((it) => it.needs === what && rows.some(it.serves));
  if (needs("npm") || rows.some(({ work }) => work === "game")) installPackages();
  const folder = mkdtempSync(join(tmpdir(), "lapps-compare-"));
  process.on("exit", () => rmSync(folder, { recursive: true }));
  return {
    lapps,
    folder,
    nginx: needs("nginx") && findNginx(),
    floor: needs("floor") && buildFloor(folder),
    ...(rows.some(({ tls }) => tls) && makeCertificate(folder)),
  };
}

/** A copy in which every service's descriptor has these changes. */
export function alteredInstallation(original, changes, port, { folder }) {
  const copy = join(folder, String(port));
  cpSync(original, copy, { recursive: true });
  const file = join(copy, "etc/conf/lapps.json");
  const configuration = JSON.parse(readFileSync(file, "utf8"));
  Object.values(configuration.services).forEach((descriptor) => Object.assign(descriptor, changes));
  writeFileSync(file, JSON.stringify(configuration));
  return copy;
}

/** The binary itself, as the package's command may be a script that runs it as a child. */
export function findWorkerd() {
  return createRequire(import.meta.url)("workerd").default;
}

/** An empty one, on the same disk for every server. */
export function dataFolder({ folder }) {
  return mkdtempSync(join(folder, "data-"));
}

export function nginxConfiguration({ row, port, setup: { folder, cert, key } }) {
  const TLS = row.tls ? `ssl; ssl_certificate "${cert}"; ssl_certificate_key "${key}"` : "";
  const [file, words] = [join(folder, `${port}.conf`), { PORT: port, TLS, STATIC_FILE }];
  const template = readFileSync(join(BENCH, "peers/nginx.conf"), "utf8");
  writeFileSync(file, template.replace(/@(\w+)@/g, (_, word) => words[word]));
  return file;
}

function installPackages() {
  const { dependencies } = JSON.parse(readFileSync(join(BENCH, "package.json"), "utf8"));
  const areThere = Object.keys(dependencies).every((name) => existsSync(join(BENCH, "node_modules", name)));
  // Bun is there but does not run after an installation with --ignore-scripts.
  if (areThere && spawnSync(BUN, ["--version"]).status === 0) return;
  run("npm", ["ci", "--no-audit", "--no-fund"], { cwd: BENCH, stdio: ["ignore", 2, 2] });
}

function findNginx() {
  const nginx = "/usr/sbin/nginx";
  if ([nginx, "/usr/share/lua/5.1/nginx/websocket"].every(existsSync)) return nginx;
  throw new Error("nginx needs Debian's nginx, libnginx-mod-http-lua and lua-nginx-websocket; or use --contestants");
}

function buildFloor(folder) {
  const [floor, source] = [join(folder, "floor"), join(BENCH, "peers/floor.c")];
  try {
    run("cc", ["-O2", "-Wno-deprecated-declarations", source, "-o", floor, "-luring", "-lcrypto"]);
  } catch (cause) {
    throw new Error(`the floor needs cc, liburing-dev and libssl-dev; or use --contestants\n${cause.message}`, { cause });
  }
  return floor;
}

function build() {
  const args = ["build", "--release", "--bin", "lapps", "--message-format=json-render-diagnostics"];
  const messages = run("cargo", args, { cwd: ROOT, stdio: ["ignore", "pipe", 2], maxBuffer: 64 * MIB });
  return messages.trim().split("\n").map((line) => JSON.parse(line)).findLast((it) => it.executable).executable;
}

function makeCertificate(folder) {
  const [cert, key] = [join(folder, "cert.pem"), join(folder, "key.pem")];
  run("openssl", [
    ...["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "7"],
    ...["-subj", "/CN=localhost", "-addext", "subjectAltName=IP:127.0.0.1"],
    ...["-addext", "basicConstraints=critical,CA:FALSE", "-out", cert, "-keyout", key],
  ]);
  return { cert, key };
}

function run(program, args, options) {
  try {
    return execFileSync(program, args, { encoding: "utf8", stdio: "pipe", ...options });
  } catch (cause) {
    throw cause.code === "ENOENT" ? new Error(`${program} is not on PATH; install it`, { cause }) : cause;
  }
}
