import assert from "node:assert/strict";
import { openPage } from "../../support/browser.js";
import { startProxy } from "../../support/proxy.js";

export default async function (t, reader) {
  await reader.follow("Crash it");
  const { server } = reader;
  const proxy = await startProxy(t, server);
  const [ann, bob] = [await openPage(t, proxy.url("/?name=ann")), await openPage(t, proxy.url("/?name=bob"))];
  const bothSay = (words) => Promise.all([ann, bob].map((tab) => tab.getByText(words).waitFor()));
  const bid = async (tab, amount) => {
    await tab.getByLabel("Amount").fill(String(amount));
    await tab.getByRole("button").click();
  };
  const crash = async () => {
    await server.stop("SIGKILL");
    await server.start();
  };

  await bothSay("nobody leads at 80");
  await bid(ann, 100);
  await bothSay(reader.promised("ann leads at 100"));
  await bid(bob, 90);
  await bob.getByText(reader.promised("Bid more than 100.")).waitFor();
  assert.equal(await ann.getByRole("alert").textContent(), "");

  await crash();
  await reader.follow();
  assert.equal((await fetch(server.url("/lots/sofa"))).status, 404);

  // The next bid replaces the alarm with one that a test can wait for.
  await server.reload((code) => code.replace("QUIET_SECONDS = 120", "QUIET_SECONDS = 1"));
  await bid(bob, 110);
  await bob.getByText(/bob (leads at|for) 110/).waitFor();
  await crash();
  await bothSay("Sold to bob for 110");
  await bid(ann, 200);
  await ann.getByText("This lot is sold.").waitFor();
}
