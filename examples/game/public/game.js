import { Client } from "./lapps.js";
import { draw, HEIGHT, WIDTH } from "./view.js";

const [field, card, status] = ["#field", "#card", "#status"].map((id) => document.querySelector(id));
const HINT = "Point where you want to go. Open another tab for a rival.";

// The secret is this tab's login. It outlasts a refresh, and so does the seat.
sessionStorage.secret ??= crypto.getRandomValues(new Uint32Array(4)).join("-");
let client, aim;

async function play(name) {
  card.hidden = true;
  aim = undefined;
  status.textContent = "Finding a match…";
  client?.close();
  client = new Client(`/play?name=${encodeURIComponent(name)}`, {
    token: sessionStorage.secret,
    maxDelayMs: 2000,
    onState: (state) => state === "reconnecting" && (status.textContent = "Reconnecting…"),
  });
  let match, world;
  try {
    match = await client.join("match", await client.call("find", [], { idempotent: true }), {
      onJoined: () => (status.textContent = HINT),
      onMessage(news) {
        draw((world = news), match?.joined.seat);
        // One input for each tick at most, however fast the pointer moves.
        if (aim) match?.notify("aim", aim).catch(() => {});
        aim = undefined;
      },
      onLeft(why) {
        if (why === "refused") play(name); // The seat is gone, after a long absence or a restart.
        else finish(why === "destroyed" ? verdict(world) : "You are playing in another tab");
      },
    });
    sessionStorage.playing = name;
  } catch {
    finish("No match could be found");
  }
}

function verdict(world) {
  const [first, second] = world?.players.toSorted((a, b) => b.score - a.score) ?? [];
  return first?.score === second?.score ? "It is a draw" : `${first.name} wins`;
}

function finish(title) {
  client.close();
  delete sessionStorage.playing;
  card.querySelector("h2").textContent = title;
  card.hidden = false;
  status.textContent = "";
}

field.onpointermove = field.onpointerdown = ({ clientX, clientY }) => {
  const { left, top, width, height } = field.getBoundingClientRect();
  const clamp = (share) => Math.min(Math.max(share, 0), 1);
  aim = [clamp((clientX - left) / width) * WIDTH, clamp((clientY - top) / height) * HEIGHT];
};

card.onsubmit = (event) => {
  event.preventDefault();
  play(card.elements.name.value);
};

if (sessionStorage.playing) play((card.elements.name.value = sessionStorage.playing));
