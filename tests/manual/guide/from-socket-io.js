import assert from "node:assert/strict";
import { openPage } from "../../support/browser.js";

export default async function (t, reader) {
  await reader.follow();
  const tabs = [await openPage(t, reader.server.url()), await openPage(t, reader.server.url())];

  await tabs[0].getByLabel("Message").fill("<b>Hello</b>");
  await tabs[0].getByRole("button").click();
  for (const tab of tabs) await tab.getByRole("listitem").getByText("<b>Hello</b>").waitFor();

  await tabs[1].getByRole("button").click();
  await tabs[1].getByText(reader.promised("Say something.")).waitFor();
  assert.equal(await tabs[0].getByRole("alert").textContent(), "");
}
