// Runs deploy/compose.yaml as plain processes. Each has a loopback address of its own, as a container would.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { closeSync, openSync, readFileSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { REACTORS, startServer } from "../support/server.js";
import { until } from "../support/until.js";
import { APP, readCompose, temporaryFolder } from "./setup.js";

const [PROXY, BROKER, DNS] = ["127.0.0.2", "127.0.0.3", "127.0.0.4"];
const FIRST_NODE = 10;

/** A port that stays taken on 127.0.0.1, and so stays free for this test on the other addresses. */
async function reservePort(t) {
  const holder = createServer().listen(0, "127.0.0.1");
  t.after(() => holder.close());
  await once(holder, "listening");
  return holder.address().port;
}

/** Stands in for Docker's DNS server: any name has the addresses that `addresses` gives (RFC 1035, section 4.1). */
async function startDns(t, addresses) {
  const socket = createSocket("udp4").bind(0, DNS);
  t.after(() => socket.close());
  socket.on("message", (query, peer) => {
    const records = addresses().map((ip) => [0xc0, 12, 0, 1, 0, 1, 0, 0, 2, 88, 0, 4, ...ip.split(".").map(Number)]);
    const answer = Buffer.concat([query, Buffer.from(records.flat())]);
    answer.writeUInt16BE(0x8180, 2);
    answer.writeUInt16BE(records.length, 6);
    socket.send(answer, peer.port, peer.address);
  });
  await once(socket, "listening");
  return `${DNS}:${socket.address().port}`;
}

/** Runs a program until the test ends, and waits until it listens. Returns a function that reads its output. */
async function startProgram(t, [command, ...args], host, port) {
  const folder = temporaryFolder(t);
  const log = () => readFileSync(join(folder, "log"), "utf8");
  // nginx opens /dev/stdout, which fails for Node's pipes.
  const output = openSync(join(folder, "log"), "a");
  const child = spawn(command, args, { cwd: folder, stdio: ["ignore", output, output] });
  closeSync(output);
  t.after(() => child.kill() && once(child, "exit"));
  await once(child, "spawn");
  await until(`${command} listens`, () => {
    assert.equal(child.exitCode, null, log());
    const socket = connect(port, host);
    return once(socket, "connect").then(() => socket.destroy(), () => false);
  });
  return log;
}

function replaceEach(text, replacements) {
  for (const [from, to] of Object.entries(replacements)) {
    assert.ok(text.includes(from), `no ${from} to replace`);
    text = text.replaceAll(from, to);
  }
  return text;
}

/** Only addresses, temporary folders and the length of the drain differ from the committed files. */
export async function startLayout(t) {
  const { services, configs } = await readCompose();
  const [port, adminPort] = [await reservePort(t), await reservePort(t)];
  const nodes = new Set();
  let started = 0;

  async function startNode() {
    const address = `127.0.0.${FIRST_NODE + started}`;
    const env = {
      ...services.node.environment,
      LAPPS_ADMIN: `${address}:${adminPort}`,
      LAPPS_BROKER: replaceEach(services.node.environment.LAPPS_BROKER, { "valkey:6379": `${BROKER}:${port}` }),
      LAPPS_DRAIN: "0.5",
      LAPPS_NAME: "app",
      // Like the committed ranges, this one may hold clients too.
      LAPPS_TRUSTED_PROXY: "127.0.0.0/8",
      NODE: address,
    };
    const io = REACTORS[started++ % REACTORS.length];
    const server = await startServer(t, io, APP, { env, args: ["--listen", `${address}:${port}`] });
    const probe = async (path) => (await fetch(`http://${env.LAPPS_ADMIN}${path}`)).status;
    await until("the node is ready", async () => (await probe("/readyz")) === 200);
    // As with Compose, a node stays in the DNS while it drains.
    const node = { address, stop: () => server.stop().then(() => nodes.delete(node)) };
    nodes.add(node);
    return node;
  }

  const place = ["--bind", BROKER, "--port", `${port}`, "--dir", temporaryFolder(t)];
  await startProgram(t, [...services.valkey.command, ...place], BROKER, port);
  await Promise.all(Array.from({ length: services.node.deploy.replicas }, startNode));

  const folder = temporaryFolder(t);
  const configuration = replaceEach(readFileSync(configs.nginx.file, "utf8"), {
    "/tmp/": `${folder}/`,
    "127.0.0.11": await startDns(t, () => [...nodes].map((node) => node.address)),
    [`listen ${services.proxy.ports[0].target};`]: `listen ${PROXY}:${port};`,
    "node:5083": `node:${port}`,
  });
  writeFileSync(join(folder, "nginx.conf"), configuration);
  // Under root it would switch to the group that it was built with, which this system may lack.
  const globals = process.getuid() === 0 ? "daemon off; user root;" : "daemon off;";
  const nginx = ["nginx", "-e", "stderr", "-c", join(folder, "nginx.conf"), "-g", globals];
  const proxyLog = await startProgram(t, nginx, PROXY, port);

  return { nodes, startNode, proxyLog, url: (path = "") => `http://${PROXY}:${port}${path}` };
}
