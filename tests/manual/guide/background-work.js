import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { until } from "../../support/until.js";

export default async function (_, reader) {
  await reader.follow("On a schedule");
  const { server } = reader;
  const logs = (words) => until(`the log says "${words}"`, () => server.log.includes(reader.promised(words)));
  const post = async (path, form) =>
    (await fetch(server.url(path), { method: "POST", body: new URLSearchParams(form) })).status;
  await logs("mail to ann: Welcome");

  await reader.follow();
  assert.equal(await post("/signups/a%0Ab"), 422);
  for (const seconds of ["", "-1", "nan", "inf"]) assert.equal(await post("/reminders/ann", { seconds }), 422);

  // Each second in place of each minute. Once that task has run, the loop beside it has subscribed too.
  await server.reload((code) => code.replace('"* * * * *"', '"* * * * * *"'));
  await logs("mail to admin: All is well");
  await post("/signups/ann");
  await logs("mail to sales: ann has signed up");

  // No mail can go out before the crash, however slow this test is.
  await server.reload((code) => code.replace("app.sleep(0.5)", "app.sleep(600)"));
  assert.equal(await post("/signups/bob"), 202);
  assert.equal(await post("/reminders/ann", { seconds: 0.2 }), 202);
  await server.stop("SIGKILL");
  const file = join(server.folder, "app.lua");
  writeFileSync(file, readFileSync(file, "utf8").replace("app.sleep(600)", ""));
  await server.start();
  await logs("mail to ann: Your tea is ready");
  assert.doesNotMatch(server.log, /bob/);
}
