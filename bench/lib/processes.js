// Starting, awaiting and stopping servers and clients. None outlives the comparison.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, readdirSync } from "node:fs";
import { connect, createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

const START_MS = 10_000;
const STOP_MS = 3_000;
const STDERR_CHARACTERS_KEPT = 2_000;
const TICKS_PER_SECOND = 100;

const running = new Set();
process.on("exit", () => running.forEach((child) => child.kill("SIGKILL")));

export async function outputOf(client) {
  const [code, signal] = await once(client.child, "close");
  if (code === 0) return client.stdout;
  throw new Error(client.stderr.trim().replace(/^error: /, "") || `the client ended with ${signal ?? code}`);
}

/** taskset replaces itself with the command, so the child's id is the command's. */
export function launch(cpus, command, { stdout = "pipe", ...options } = {}) {
  const args = ["--cpu-list", cpus.join(","), ...command.map(String)];
  const child = spawn("taskset", args, { ...options, stdio: ["ignore", stdout, "pipe"] });
  const launched = { child, stdout: "", stderr: "" };
  child.stdout?.on("data", (text) => (launched.stdout += text));
  child.stderr.on("data", (text) => (launched.stderr = (launched.stderr + text).slice(-STDERR_CHARACTERS_KEPT)));
  running.add(child.on("exit", () => running.delete(child)));
  return launched;
}

export async function stop(child) {
  if (!running.has(child)) return;
  const deadline = setTimeout(() => child.kill("SIGKILL"), STOP_MS);
  child.kill();
  child.kill("SIGCONT");
  await once(child, "exit");
  clearTimeout(deadline);
}

/** Of all its threads that still run. */
export function cpuNanoseconds({ pid }) {
  const timeOf = (thread) => Number(readFileSync(`/proc/${pid}/task/${thread}/schedstat`, "utf8").split(" ")[0]);
  return readdirSync(`/proc/${pid}/task`).reduce((sum, thread) => sum + timeOf(thread), 0);
}

/** Coarser, but with the threads that have ended. Fields 14 and 15 of proc_pid_stat(5). */
export function cpuSeconds({ pid }) {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1).split(" ").slice(11, 13);
  return (Number(user) + Number(system)) / TICKS_PER_SECOND;
}

export function residentBytes({ pid }) {
  return Number(readFileSync(`/proc/${pid}/smaps_rollup`, "utf8").match(/^Rss:\s*(\d+) kB/m)[1]) * 1024;
}

export async function freePort() {
  const listener = createServer().listen(0, "127.0.0.1");
  await once(listener, "listening");
  const { port } = listener.address();
  await once(listener.close(), "close");
  return port;
}

export async function untilListening(server, port) {
  for (const deadline = Date.now() + START_MS; Date.now() < deadline; await sleep(20)) {
    if (!running.has(server)) throw new Error(`the server ended with ${server.signalCode ?? server.exitCode}`);
    const socket = connect(port, "127.0.0.1");
    const isListening = await once(socket, "connect").then(Boolean, () => false);
    socket.destroy();
    if (isListening) return;
  }
  throw new Error(`the server did not listen on 127.0.0.1:${port} within ${START_MS / 1000} s`);
}

/** The kernel lists them as in "0-3,8". */
export function allowedCpus() {
  const [, list] = readFileSync("/proc/self/status", "utf8").match(/^Cpus_allowed_list:\s*(.+)$/m);
  return list.split(",").flatMap((range) => {
    const [first, last = first] = range.split("-").map(Number);
    return Array.from({ length: last - first + 1 }, (_, index) => String(first + index));
  });
}
