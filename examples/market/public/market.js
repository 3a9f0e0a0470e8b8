import { drawChart } from "./chart.js";
import { Client } from "./lapps.js";

const CHART_TICKS = 600;
const STALE_MS = 2000;

const client = new Client("/api", { onState: showStatus });
const live = new Set(); // The symbols whose quotes are new ones, not kept ones.
let lastQuoteMs = -Infinity;
let chart;

function showStatus() {
  if (client.state !== "open") live.clear();
  const isFresh = performance.now() - lastQuoteMs < STALE_MS;
  const status = client.state !== "open" ? "Connecting" : isFresh ? "Live" : "Waiting for the feed";
  const element = document.querySelector("#status");
  if (element.textContent !== status) element.textContent = status;
  document.body.classList.toggle("live", status === "Live");
}

function addQuote(symbol) {
  const button = document.querySelector("#quote").content.firstElementChild.cloneNode(true);
  const [name, priceText, changeText] = button.children;
  name.textContent = button.value = symbol;
  button.onclick = () => showChart(symbol);
  document.querySelector("#quotes").append(button);

  client.subscribe(`quote:${symbol}`, {
    last: 1,
    onSubscribed: () => live.add(symbol),
    onGap() {}, // The relay has restarted, and has no quote yet. The old one stays, dimmed.
    onMessage({ price, change }) {
      priceText.textContent = price.toFixed(2);
      changeText.textContent = `${change < 0 ? "−" : "+"}${Math.abs(change * 100).toFixed(2)}%`;
      changeText.classList.toggle("down", change < 0);
      if (live.has(symbol)) lastQuoteMs = performance.now();
      showStatus();
    },
  });
}

function showChart(symbol) {
  document.querySelector("#symbol").textContent = symbol;
  for (const button of document.querySelectorAll("#quotes button")) button.ariaPressed = button.value === symbol;

  const ticks = [];
  drawChart(ticks);
  chart?.unsubscribe();
  chart = client.subscribe(`ticks:${symbol}`, {
    last: CHART_TICKS,
    onGap: () => (ticks.length = 0),
    onMessage(tick) {
      if (ticks.push(tick) > CHART_TICKS) ticks.shift();
      drawChart(ticks);
    },
  });
}

setInterval(showStatus, STALE_MS / 4);
const symbols = await client.call("symbols", [], { idempotent: true, timeoutMs: 60_000 });
symbols.forEach(addQuote);
showChart(symbols[0]);
