import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

export default async function (_, reader) {
  await reader.follow();
  const [code, database] = ["app.lua", ".lapps/data/files/notes.db"].map((file) => join(reader.home, "notes", file));

  const filtered = await reader.type(`lapps test notes ${reader.promised("--filter watcher")}`);
  assert.match(filtered.output, /^1 passed, 0 failed/m);
  assert.ok(!existsSync(database), "tests leave the real database alone");

  writeFileSync(code, readFileSync(code, "utf8").replace("201", "200"));
  const failed = await reader.type("lapps test notes");
  assert.equal(failed.code, 1);
  assert.match(failed.output, /app_test\.lua:\d+: [^]*(200[^]*201|201[^]*200)[^]*the server's log/);
}
