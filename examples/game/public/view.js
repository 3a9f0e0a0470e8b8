// Shows the world as the server has sent it. CSS smooths the way from one tick to the next.

export const [WIDTH, HEIGHT] = [160, 100];

/** Gives `parent` one child for each item, and keeps the children whose keys stay. */
function show(parent, tag, items, keyOf, update) {
  const old = new Map([...parent.children].map((child) => [child.dataset.key, child]));
  for (const item of items) {
    const key = String(keyOf(item));
    const child = old.get(key) ?? parent.appendChild(document.createElement(tag));
    old.delete((child.dataset.key = key));
    update(child, item);
  }
  for (const child of old.values()) child.remove();
}

function place(element, { x, y }) {
  element.style.left = `${(100 * x) / WIDTH}%`;
  element.style.top = `${(100 * y) / HEIGHT}%`;
}

export function draw({ players, gems, seconds }, ownSeat) {
  const seatOf = ({ seat }) => seat;
  const classOf = ({ seat, away }) => `seat-${seat} ${seat === ownSeat ? "own" : ""} ${away ? "away" : ""}`;
  show(document.querySelector("#gems"), "i", gems, ({ x, y }) => [x, y], place);
  show(document.querySelector("#players"), "div", players, seatOf, (element, player) => {
    element.className = classOf(player);
    element.dataset.name = player.name;
    place(element, player);
  });
  show(document.querySelector("#scores"), "li", players, seatOf, (element, player) => {
    element.className = classOf(player);
    element.textContent = `${player.name}: ${player.score}`;
  });
  document.querySelector("#clock").textContent = `${Math.max(0, Math.round(seconds))} s`;
}
