// The rows that publish through a broker. The publishers are inside the server, so there is no client to limit them.
import { cpuNanoseconds } from "./processes.js";

/** A node may also publish for itself, to say that it is alive. */
const OWN_PUBLISHES_PER_SECOND = 2;

export async function loadByPublishing({ row, port, server, broker }, { duration, warmUp }) {
  const publish = async (seconds) => {
    const body = JSON.stringify({ publishers: row.connections, bytes: row.bytes, waits: row.waits, seconds });
    const response = await fetch(`http://127.0.0.1:${port}/publish`, { method: "POST", body });
    if (!response.ok) throw new Error(`POST /publish was answered with ${response.status}`);
    return response.json();
  };
  await publish(warmUp);
  const published = broker.publishes();
  const [serverBefore, shardsBefore] = [cpuNanoseconds(server.child), broker.cpuTimes()];
  const { publishes, seconds } = await publish(duration);
  const serverTime = cpuNanoseconds(server.child) - serverBefore;
  const shardTime = Math.max(...broker.cpuTimes().map((time, place) => time - shardsBefore[place]));
  const counted = broker.publishes() - published;
  if (!(counted >= publishes && counted <= publishes + Math.ceil(seconds) * OWN_PUBLISHES_PER_SECOND)) {
    throw new Error(`the server has counted ${publishes} publishes, and the broker ${counted}`);
  }
  return {
    seconds,
    publishes_per_second: publishes / seconds,
    server_cpu_ns_per_publish: { total: serverTime / publishes },
    busiest_shard_cpu_ns_per_publish: shardTime / publishes,
    server_busy: serverTime / 1e9 / seconds,
  };
}
