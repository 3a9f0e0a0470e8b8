import { Client } from "./lapps.js";

const [form, answer, status] = ["form", "article", "[role=status]"].map((it) => document.querySelector(it));
const [question, ask, stop] = form.elements;
const client = new Client("/chat");

client.channel(1, (token) => answer.append(token));
stop.onclick = () => client.notify("stop");

form.onsubmit = async (event) => {
  event.preventDefault();
  [answer.textContent, status.textContent, ask.disabled] = ["", "writing", true];
  status.textContent = await client.call("ask", [question.value], { timeoutMs: 600_000 }).catch((it) => it.message);
  ask.disabled = false;
};
