import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { openPage, screenshot } from "../support/browser.js";
import { onBothReactors, startServer } from "../support/server.js";

onBothReactors("a customer signs up, orders and attaches a file, and two tabs see the payment", async (t, io) => {
  const server = await startServer(t, io, "examples/orders", { env: { WEBHOOK_SECRET: "sesame" } });
  const page = await openPage(t, server.url("/"), {}, /status of 401/);
  await page.getByLabel("Name").fill("ann");
  await page.getByLabel("Password").fill("correct horse");
  await page.getByText("Sign up").click();
  await page.getByLabel("Product").selectOption("teapot");
  const other = await page.context().newPage();
  await other.goto(server.url("/"));
  await page.getByRole("button", { name: "Order" }).click();
  await other.getByText("1 × teapot, €29.90").waitFor();

  const file = { name: "<b>note.txt", mimeType: "text/plain", buffer: Buffer.from("wrap it") };
  await page.locator("li input").setInputFiles(file);
  const link = await other.getByText("<b>note.txt").getAttribute("href");
  assert.equal(await other.evaluate(async (path) => (await fetch(path)).text(), link), "wrap it");

  const body = JSON.stringify({ order: await page.locator("small").textContent() });
  const headers = { "x-signature": createHmac("sha256", "sesame").update(body).digest("hex") };
  await fetch(server.url("/webhooks/paid"), { method: "POST", headers, body });
  await Promise.all([page, other].map((tab) => tab.locator("mark.paid").waitFor()));
  await screenshot(page, "orders");
  await page.getByText("Log out").click();
  await page.getByText("Sign up").waitFor();
});
