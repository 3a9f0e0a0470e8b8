import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { WebSocket } from "ws";
import { openPage } from "../../support/browser.js";

const ANN = { name: "ann", password: "tea-for-two" };

export default async function (t, reader) {
  await reader.follow();
  const { server } = reader;
  const post = (path, form, headers) =>
    fetch(server.url(path), { method: "POST", body: new URLSearchParams(form), headers });
  const refusal = async (headers) => (await once(new WebSocket(server.url("/live"), { headers }), "error"))[0].message;

  const setCookie = (await post("/login", ANN)).headers.get("set-cookie");
  assert.match(setCookie, /HttpOnly/);
  const cookie = setCookie.split(";")[0];
  const database = join(server.folder, ".lapps/data/files/accounts.db");
  const stored = [database, `${database}-wal`].map((file) => readFileSync(file)).join();
  assert.ok(stored.includes("$argon2id$") && !stored.includes(ANN.password) && !stored.includes(cookie.split("=")[1]));

  assert.match(await refusal({}), /401/);
  assert.match(await refusal({ cookie, origin: "https://other.example" }), /403/);
  assert.equal((await post("/logout", {}, { cookie, "sec-fetch-site": "cross-site" })).status, 403);
  assert.equal((await post("/signup", ANN)).status, 409);
  assert.equal((await post("/signup", { ...ANN, name: "<b>" })).status, 422);
  assert.equal((await post("/login", { ...ANN, name: "nobody" })).status, 401);

  const first = await openPage(t, server.url());
  const says = (tab, words) => tab.getByRole("status").getByText(reader.promised(words)).waitFor();
  await first.getByLabel("Name").fill(ANN.name);
  await first.getByLabel("Password").fill(ANN.password);
  await first.getByRole("button", { name: "Log in" }).click();
  await says(first, "Hello, ann");
  const second = await first.context().newPage();
  await second.goto(server.url());
  await says(second, "Hello, ann");
  await second.getByRole("button", { name: "Log out" }).click();
  for (const tab of [first, second]) await says(tab, "logged out");
  assert.equal((await fetch(server.url("/me"), { headers: { cookie } })).status, 200, "her other session goes on");

  const tries = await Promise.all(Array.from({ length: 11 }, () => post("/login", {})));
  assert.ok(tries.some(({ status }) => status === 429));

  // As in production, and with sessions that are over as soon as they begin.
  await server.reload((code) => code.replace("PLAIN_HTTP", "NOT_SET").replace("7 * 24 * 3600", "0"));
  const expired = (await post("/signup", { ...ANN, name: "bob" })).headers.get("set-cookie");
  assert.match(expired, /Secure/);
  assert.equal((await fetch(server.url("/me"), { headers: { cookie: expired.split(";")[0] } })).status, 401);
}
