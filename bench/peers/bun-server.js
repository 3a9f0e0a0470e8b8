// Bun's built-in server and clients, with nothing switched on that the rows do not need.
const { PORT, TLS_CERT, TLS_KEY, STATIC_FILE, DATABASE_URL, REDIS_URL, POOL_SIZE = 10 } = process.env;

const page = await Bun.file(STATIC_FILE).bytes();
const sql = DATABASE_URL && new Bun.SQL({ url: DATABASE_URL, max: Number(POOL_SIZE) });
const redis = REDIS_URL && new Bun.RedisClient(REDIS_URL);

function changed(document) {
  document.ok = true;
  return document;
}

// A socket's data is the handler of its messages, and nothing for an echo.
const upgrade = (data) => (request) => (server.upgrade(request, { data }) ? undefined : new Response(null, { status: 426 }));

function joinRoom(request) {
  const topic = `room:${request.params.room}`;
  const publish = (_, message) => server.publish(topic, JSON.stringify(changed(JSON.parse(message))));
  return upgrade(Object.assign(publish, { topic }))(request);
}

const server = Bun.serve({
  hostname: "127.0.0.1",
  port: Number(PORT),
  tls: TLS_CERT ? { cert: Bun.file(TLS_CERT), key: Bun.file(TLS_KEY) } : undefined,
  development: false,
  idleTimeout: 0,
  routes: {
    "/json": {
      GET: upgrade((socket, message) => socket.send(JSON.stringify(changed(JSON.parse(message))))),
      POST: async (request) => Response.json(changed(await request.json())),
    },
    "/topics/:room": joinRoom,
    "/postgres": upgrade(async (socket, message) => {
      const key = message.charCodeAt(0) * 32 + message.charCodeAt(1);
      const [row] = await sql`select id, name, email, score, active from users where id = ${key}`;
      row.request = message;
      socket.send(JSON.stringify(row));
    }),
    "/redis": upgrade(async (socket, message) => {
      await redis.set(`key:${message.slice(0, 2)}`, message);
      socket.send(message);
    }),
    "/echo": upgrade(undefined),
    "/fanout": upgrade((socket, message) => {
      if (message === "subscribe") socket.subscribe("all");
      else server.publish("all", message);
    }),
    "/hello/:name": (request) => new Response(`Hello ${request.params.name}`),
    // A ready response is served without running any JavaScript.
    "/static/page.txt": new Response(page, { headers: { "Content-Type": "text/plain; charset=utf-8" } }),
  },
  websocket: {
    perMessageDeflate: false,
    idleTimeout: 0,
    sendPings: false,
    maxPayloadLength: 2 ** 30,
    backpressureLimit: 2 ** 30,
    open(socket) {
      if (socket.data?.topic) socket.subscribe(socket.data.topic);
    },
    message(socket, message) {
      if (socket.data) socket.data(socket, message);
      else socket.send(message);
    },
  },
});
