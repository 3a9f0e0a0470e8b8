import assert from "node:assert/strict";
import { openPage, screenshot } from "../support/browser.js";
import { onBothReactors, startServer } from "../support/server.js";
import { until } from "../support/until.js";

onBothReactors("an answer comes token by token, and a stop or a closed tab reaches the model", async (t, io) => {
  const model = await startServer(t, io, "examples/relay");
  const server = await startServer(t, io, "examples/relay", { env: { MODEL_URL: model.url("/v1/chat/completions") } });
  const page = await openPage(t, server.url("/"));
  const departures = () => model.log.split("client has gone").length - 1;
  const ask = async () => {
    await page.getByRole("button", { name: "Ask" }).click();
    await page.getByText("You asked: <i>why?").waitFor();
  };
  await page.getByLabel("Your question").fill("<i>why?");
  await ask();
  await page.getByRole("button", { name: "Stop" }).click();
  await page.getByText("stopped", { exact: true }).waitFor();
  await until("the model has lost its client", () => departures() === 1);

  await ask();
  await page.getByText("done", { exact: true }).waitFor();
  assert.equal((await page.locator("article").textContent()).split("stop writing too.").length, 3);
  await screenshot(page, "relay");

  await ask();
  await page.close();
  await until("the model has lost it again", () => departures() === 2);
});
