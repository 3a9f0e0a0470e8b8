import assert from "node:assert/strict";
import { openPage, screenshot } from "../support/browser.js";
import { startProxy } from "../support/proxy.js";
import { onBothReactors, startServer } from "../support/server.js";
import { until } from "../support/until.js";

const vase = (page) => page.getByRole("article", { name: "Glazed vase" });

async function bid(page, amount) {
  await vase(page).getByLabel("Your bid").fill(String(amount));
  await vase(page).getByRole("button", { name: "Bid" }).click();
}

async function allShow(pages, ...rows) {
  const bids = (page) => vase(page).getByRole("listitem").allTextContents();
  for (const page of pages) await until(`the bids are ${rows}`, async () => String(await bids(page)) === String(rows));
}

onBothReactors("the auction loses no bid to kill -9, and counts none twice", async (t, io) => {
  const server = await startServer(t, io, "examples/auction");
  const [annProxy, bobProxy] = [await startProxy(t, server), await startProxy(t, server)];
  const ann = await openPage(t, annProxy.url("/?name=<b>Ann</b>"));
  const bob = await openPage(t, bobProxy.url("/?name=Bob"));
  await bid(ann, 100);
  await allShow([ann, bob], "<b>Ann</b>€100");
  await bid(bob, 105);
  await vase(bob).getByText("Bid at least 110.").waitFor();
  await screenshot(bob, "auction");

  // Ann's bid is taken and outbid, but she hears of neither. Bob's last one is made while the server is down.
  annProxy.lose("down");
  await bid(ann, 120);
  await allShow([bob], "<b>Ann</b>€120", "<b>Ann</b>€100");
  await bid(bob, 130);
  await allShow([bob], "Bob€130", "<b>Ann</b>€120", "<b>Ann</b>€100");
  await server.stop("SIGKILL");
  annProxy.cut();
  await bob.getByRole("status").getByText("Reconnecting").waitFor();
  await bid(bob, 1000);
  await server.start();
  await allShow([ann, bob], "Bob€1,000", "Bob€130", "<b>Ann</b>€120", "<b>Ann</b>€100");
  await until("Ann's bid is confirmed", async () => (await vase(ann).getByRole("alert").textContent()) === "");
});

onBothReactors("lots close after a crash, watched or not", async (t, io) => {
  const server = await startServer(t, io, "examples/auction", { env: { LOT_SECONDS: "6" } });
  const proxy = await startProxy(t, server);
  const page = await openPage(t, proxy.url("/?name=Ann"), { colorScheme: "dark" });
  await bid(page, 90);
  await allShow([page], "Ann€90");
  proxy.goDown();
  await bid(page, 500);
  await server.stop("SIGKILL");
  await server.start();
  await until("the vase is sold with nobody there", () => /closed vase .*"amount":90/.test(server.log));

  proxy.restore();
  await vase(page).getByText("Sold to Ann").waitFor();
  await vase(page).getByText("This lot is closed.").waitFor();
  await page.getByRole("article", { name: "Mountain print" }).getByText("Not sold").waitFor();
  assert.equal(await vase(page).getByRole("button").count(), 0);
  await allShow([page], "Ann€90");
  await screenshot(page, "auction-closed");
});
