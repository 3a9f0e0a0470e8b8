import { Client } from "./lapps.js";

const LOTS = ["vase", "print", "clock"];
const PATIENCE_MS = 120_000;

sessionStorage.guest ??= `Guest ${Math.floor(Math.random() * 9000) + 1000}`;
const name = new URLSearchParams(location.search).get("name") || sessionStorage.guest;
document.querySelector("#name").value = name;

const client = new Client(`/auction?name=${encodeURIComponent(name)}`, {
  maxDelayMs: 2000,
  onState(state) {
    document.querySelector("#status").textContent = state === "open" ? "Live" : "Reconnecting";
    document.body.classList.toggle("live", state === "open");
  },
});

const money = (amount) => `€${amount.toLocaleString("en")}`;

function rowOf(bid) {
  const row = document.createElement("li");
  row.classList.toggle("own", bid.name === name);
  for (const text of [bid.name, money(bid.amount)]) row.appendChild(document.createElement("span")).textContent = text;
  return row;
}

async function showLot(id) {
  const card = document.querySelector("template").content.firstElementChild.cloneNode(true);
  const [picture, heading, clock, price, form, notice, list] = card.children;
  const [input] = form.elements;
  picture.src = `${id}.svg`;
  document.querySelector("main").append(card);

  // The server says how long is left, so this machine's clock may be wrong.
  let closesMs;
  function countDown() {
    if (closesMs === undefined) return;
    const seconds = Math.max(0, Math.ceil((closesMs - performance.now()) / 1000));
    clock.textContent = `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")} left`;
  }
  setInterval(countDown, 250);

  function render({ title, minimum, bids, seconds }) {
    const [best] = bids;
    card.ariaLabel = heading.textContent = title;
    price.textContent = money(best?.amount ?? minimum);
    list.replaceChildren(...bids.map(rowOf));
    if (document.activeElement !== input && input.value < minimum) input.value = minimum;
    form.hidden = seconds === undefined;
    closesMs = form.hidden ? undefined : performance.now() + seconds * 1000;
    if (form.hidden) clock.textContent = best ? `Sold to ${best.name}` : "Not sold";
    countDown();
  }

  const lot = await client.join("lot", id, { onJoined: render, onMessage: render, timeoutMs: PATIENCE_MS });
  form.onsubmit = async (event) => {
    event.preventDefault();
    input.blur();
    notice.textContent = "Sending…";
    try {
      // The room knows a repeated bid, so one that a crash has left unanswered can be sent again.
      await lot.call("bid", [input.valueAsNumber], { idempotent: true, timeoutMs: PATIENCE_MS });
      notice.textContent = "";
    } catch (error) {
      notice.textContent = error.code < 500 ? error.message : "No answer came. The list shows whether the bid counts.";
    }
  };
}

LOTS.forEach(showLot);
