import assert from "node:assert/strict";
import { until } from "../../support/until.js";

const PROBE = `
app.post("/silent", function() end)
app.use("/forgetful", function(req, next) next(req) end)
app.get("/forgetful", function() return "lost" end)`;

export default async function (_, reader) {
  await reader.follow();
  const { server } = reader;
  await until("the middleware has logged", () => server.log.includes("POST /users 422"));

  const created = await fetch(server.url("/users"), { method: "POST", body: '{"name":"bob"}' });
  assert.deepEqual([created.status, await created.json()], [201, { name: "bob" }]);
  assert.equal((await fetch(server.url("/users/"), { method: "POST", body: "{}" })).status, 404);

  const visit = async () => (await (await fetch(server.url("/users/ann"))).json()).visits;
  assert.equal(new Set(await Promise.all(Array.from({ length: 20 }, visit))).size, 20);

  await server.reload((code) => code + PROBE);
  assert.equal((await fetch(server.url("/silent"), { method: "POST" })).status, 404);
  assert.equal((await fetch(server.url("/forgetful"))).status, 404);
}
