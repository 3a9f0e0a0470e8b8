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

  assert.equal(await order("bad", { sku: "coffee", quantity: 1 }), 404);
  assert.equal(await order("a2", { sku: "tea", quantity: 1 }), 201, "the refused order has left its id free");

  const rush = await Promise.all(Array.from({ length: 20 }, (_, i) => order(`b${i}`, { sku: "tea", quantity: 1 })));
  assert.deepEqual(rush.sort(), [201, ...Array(19).fill(409)]);

  const migration = join(server.folder, "migrations", reader.promised("002_prices.sql"));
  writeFileSync(migration, "insert into products values ('mate', 1);");
  await server.stop("SIGKILL");
  await server.start();
  assert.deepEqual(await (await fetch(server.url("/products"))).json(), [
    { sku: "mate", stock: 1 },
    { sku: "tea", stock: 0 },
  ]);
}
