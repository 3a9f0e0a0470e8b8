import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { openPage } from "../../support/browser.js";

export default async function (t, reader) {
  await reader.follow("Deleting a file");
  const { server } = reader;
  const saved = () => readdirSync(join(server.folder, ".lapps/data/files/uploads"));
  const upload = (...field) => {
    const body = new FormData();
    body.append("file", ...field);
    return fetch(server.url("/files"), { method: "POST", body });
  };
  assert.equal((await upload("only text")).status, 422);
  assert.equal((await upload(new Blob(["x"]), "n".repeat(256))).status, 422);
  assert.equal(saved().length, 1, "a refused upload leaves nothing");

  await reader.follow();
  assert.deepEqual(saved(), []);
  assert.equal((await fetch(server.url("/files/..%2Ffiles.db"), { method: "DELETE" })).status, 404);

  const script = "<script>alert(1)</script>";
  for (const name of ["../app.lua", "page.html", 'a "b"\r\n\tü.svg', ".."]) {
    const answer = await (await upload(new Blob([script], { type: "text/html" }), name)).json();
    const response = await fetch(server.url(answer.url));
    assert.equal(await response.text(), script, name);
    assert.equal(response.headers.get("content-type"), "application/octet-stream");
    assert.match(response.headers.get("content-disposition"), /^attachment/);
  }
  for (const name of saved()) assert.match(name, /^[\da-f-]{36}$/);
  assert.equal((await fetch(server.url("/files/..%2Fapp.lua"))).status, 404);

  const page = await openPage(t, server.url());
  const file = { name: "Tea &amp; café.txt", mimeType: "text/plain", buffer: Buffer.from("Green") };
  await page.getByLabel("File").setInputFiles(file);
  await page.getByRole("button", { name: "Upload" }).click();
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByRole("link", { name: file.name }).click(),
  ]);
  assert.equal(download.suggestedFilename(), file.name);
  assert.deepEqual(readFileSync(await download.path()), file.buffer);
}
