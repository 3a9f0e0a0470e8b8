// The game of rooms/app.lua on Colyseus, run by Bun. It sends raw bytes, and has no schema to patch.
import { BunWebSockets } from "@colyseus/bun-websockets";
import { Room, Server } from "@colyseus/core";

const [TICK_MS, MESSAGE_TYPE, ZERO] = [50, 0, "0".charCodeAt(0)];
const [NUMBER_BYTES, INPUT_BYTES, BROADCAST_BYTES] = [10, 20, 100];

class Game extends Room {
  onCreate() {
    const broadcast = Buffer.alloc(BROADCAST_BYTES, "0");
    let [ticks, inputs] = [0, 0];
    this.onMessageBytes(MESSAGE_TYPE, (_, input) => {
      inputs++;
      broadcast.set(input, 2 * NUMBER_BYTES + (input[0] - ZERO) * INPUT_BYTES);
    });
    this.setSimulationInterval(() => {
      writeNumber(broadcast, NUMBER_BYTES, ++ticks);
      writeNumber(broadcast, 2 * NUMBER_BYTES, inputs);
      this.broadcastBytes(MESSAGE_TYPE, broadcast);
    }, TICK_MS);
    // Before there is a simulation, this would start a timer of 60 Hz in place of the patches.
    this.patchRate = null;
  }
}

/** In digits that end before `end`, over a number that is no larger. */
function writeNumber(bytes, end, number) {
  for (let rest = number; rest > 0; rest = Math.floor(rest / 10)) bytes[--end] = ZERO + (rest % 10);
}

const transport = new BunWebSockets({ perMessageDeflate: false, idleTimeout: 0, sendPings: false });
const server = new Server({ transport, greet: false, gracefullyShutdown: false });
server.define("game", Game);
await server.listen(Number(process.env.PORT), "127.0.0.1");
