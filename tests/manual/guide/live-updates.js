import assert from "node:assert/strict";
import { openPage } from "../../support/browser.js";
import { startProxy } from "../../support/proxy.js";

export default async function (t, reader) {
  await reader.follow();
  const { server } = reader;
  const post = async (text, key = "sesame") => {
    const request = { method: "POST", headers: { "x-key": key }, body: new URLSearchParams({ text }) };
    return (await fetch(server.url("/headlines"), request)).status;
  };
  const shows = async (tab, headlines) => {
    await tab.getByText(headlines.at(-1)).waitFor();
    assert.deepEqual(await tab.getByRole("listitem").allTextContents(), headlines);
  };
  assert.deepEqual([await post("Forged", "guess"), await post("")], [401, 422]);

  const proxy = await startProxy(t, server);
  const [ann, bob] = [await openPage(t, proxy.url("/?name=ann")), await openPage(t, server.url("/?name=bob"))];
  const headlines = ["Rain at noon", "Sun by three"];
  for (const tab of [ann, bob]) {
    await shows(tab, headlines);
    await tab.getByText(/^Reading: (ann, bob|bob, ann)$/).waitFor();
  }

  proxy.goDown();
  await bob.getByText("Reading: bob", { exact: true }).waitFor();
  headlines.push("<b>Fog</b>");
  await post(headlines.at(-1));
  await shows(bob, headlines);
  proxy.restore();
  await shows(ann, headlines);

  const events = async (flags) =>
    (await reader.type(`curl -sN ${flags} ${server.url("/events")}`, (output) => output.includes("Fog"))).output;
  const [, second] = (await events("")).match(/(?<=^id: ).*/gm);
  assert.deepEqual((await events(`-H 'Last-Event-ID: ${second}'`)).match(/^data: .*/gm), [
    'data: {"text":"<b>Fog</b>"}',
  ]);

  await server.stop();
  await server.start();
  await post("A new day");
  await shows(ann, ["A new day"]);
}
