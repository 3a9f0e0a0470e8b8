// The counters of rooms/app.lua as Durable Objects.

export class Plain {
  count = 0;

  fetch(request) {
    if (!request.headers.has("Upgrade")) return Response.json(this.count);
    const [client, socket] = Object.values(new WebSocketPair());
    socket.binaryType = "arraybuffer";
    socket.accept();
    socket.addEventListener("message", ({ data }) => this.receive(socket, data));
    socket.addEventListener("close", () => socket.close());
    return new Response(null, { status: 101, webSocket: client });
  }

  receive(socket, data) {
    this.count++;
    socket.send(data);
  }
}

export class Durable extends Plain {
  waiting = [];

  constructor({ storage }, env) {
    super();
    this.gathers = Boolean(env.GATHERS);
    this.kv = storage.kv;
    this.count = this.kv.get("count") ?? 0;
  }

  /** workerd commits after each event that writes. Messages share a commit only if the program gathers them. */
  receive(socket, data) {
    this.count++;
    this.waiting.push([socket, data]);
    if (!this.gathers) this.commit();
    else if (this.waiting.length === 1) setTimeout(() => this.commit(), 0);
  }

  /** The output gate holds the echoes until the count is on the disk. */
  commit() {
    this.kv.put("count", this.count);
    for (const [socket, data] of this.waiting.splice(0)) socket.send(data);
  }
}

let dealt = 0;

export default {
  async fetch(request, env) {
    const [, what, kind, rooms] = new URL(request.url).pathname.split("/");
    const room = (id) => (kind === "durable" ? env.durable.getByName(String(id)) : env.plain.get(String(id)));
    if (what === "counters") return room(++dealt % rooms).fetch(request);
    const counts = [];
    while (counts.length < rooms) counts.push(await (await room(counts.length).fetch(request.url)).json());
    return Response.json(counts);
  },
};
