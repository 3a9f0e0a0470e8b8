import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";

export default async function (_, reader) {
  await reader.follow();
  const { server } = reader;
  const order = async (id, value) =>
    (await fetch(server.url(`/orders/${id}`), { method: "PUT", body: JSON.stringify(value) })).status;

  const bad = [null, [], { sku: "tea' --", quantity: 1 }, ...[0, 1.5, "1"].map((it) => ({ sku: "tea", quantity: it }))];
  for (const value of bad) assert.equal(await order("bad", value), 422, JSON.stringify(value));

  const rush = await Promise.all(Array.from({ length: 20 }, (_, i) => order(`b${i}`, { sku: "tea", quantity: 1 })));
  assert.deepEqual(rush.sort(), [...Array(3).fill(201), ...Array(17).fill(409)]);

  const migration = join(server.folder, "migrations", reader.promised("002_prices.sql"));
  writeFileSync(migration, "insert into products values ('mate', 1);");
  await server.stop("SIGKILL");
  await server.start();
  assert.deepEqual(await (await fetch(server.url("/products"))).json(), [
    { sku: "mate", stock: 1 },
    { sku: "tea", stock: 0 },
  ]);
}
