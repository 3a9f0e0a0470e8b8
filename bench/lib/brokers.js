// The broker of a row that publishes: one Valkey server, or a cluster. Each run has its own, on the client's CPU.
import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { cpuNanoseconds, freePort, launch, stop, untilListening } from "./processes.js";

const SLOTS = 16_384;

export class Broker {
  static async start(shardCount, cpus, { folder }) {
    if (spawnSync("valkey-server", ["--version"]).error) throw new Error("this row needs valkey-server on PATH");
    const broker = new Broker();
    while (broker.shards.length < shardCount) {
      const [port, busPort] = [await freePort(), await freePort()];
      const cluster = shardCount > 1 ? ["--cluster-enabled", "yes", "--cluster-port", busPort] : [];
      const command = ["valkey-server", "--bind", "127.0.0.1", "--port", port, "--save", "", ...cluster];
      const { child } = launch(cpus, command, { cwd: mkdtempSync(join(folder, "shard-")), stdout: "ignore" });
      await untilListening(child, port);
      broker.shards.push({ child, port, busPort });
    }
    if (shardCount > 1) await broker.#formCluster();
    return broker;
  }

  shards = [];

  get url() {
    return `redis://127.0.0.1:${this.shards[0].port}`;
  }

  /** What each shard has used so far, in nanoseconds. */
  cpuTimes() {
    return this.shards.map(({ child }) => cpuNanoseconds(child));
  }

  /** How many messages its scripts have published so far. */
  publishes() {
    const counts = this.shards.map((shard) => call(shard, "INFO", "commandstats").match(/cmdstat_s?publish:calls=(\d+)/));
    return counts.reduce((sum, count) => sum + Number(count?.[1] ?? 0), 0);
  }

  stop() {
    return Promise.all(this.shards.map(({ child }) => stop(child)));
  }

  async #formCluster() {
    const boundary = (place) => Math.floor((SLOTS * place) / this.shards.length);
    this.shards.forEach((shard, place) => {
      call(shard, "CLUSTER", "ADDSLOTSRANGE", boundary(place), boundary(place + 1) - 1);
      call(this.shards[0], "CLUSTER", "MEET", "127.0.0.1", shard.port, shard.busPort);
    });
    while (!this.shards.every((shard) => call(shard, "CLUSTER", "INFO").includes("cluster_state:ok"))) await sleep(50);
  }
}

function call({ port }, ...words) {
  return execFileSync("redis-cli", ["-p", port, ...words].map(String), { encoding: "utf8" });
}
