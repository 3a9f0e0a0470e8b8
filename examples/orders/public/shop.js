const find = (selector, parent = document) => parent.querySelector(selector);
const price = (cents) => (cents / 100).toLocaleString("en", { style: "currency", currency: "EUR" });
const rows = new Map();

/** Gives whether it has succeeded, and otherwise shows why not. */
async function post(path, body) {
  const response = await fetch(path, { method: "POST", body: body instanceof FormData ? body : JSON.stringify(body) });
  find("[role=alert]").textContent = response.ok ? "" : (await response.json()).error.message;
  return response.ok;
}

function show(order) {
  const path = `/orders/${order.id}/attachment`;
  if (!rows.has(order.id)) {
    const row = find("template").content.firstElementChild.cloneNode(true);
    find("input", row).onchange = ({ target }) => {
      const form = new FormData();
      form.append("file", target.files[0]);
      post(path, form);
    };
    rows.set(order.id, row);
    find("ul").prepend(row);
  }
  const row = rows.get(order.id);
  find("strong", row).textContent = `${order.quantity} × ${order.sku}, ${price(order.total)}`;
  find("small", row).textContent = order.id;
  Object.assign(find("mark", row), { textContent: order.status, className: order.status });
  Object.assign(find("a", row), { textContent: order.attachment ?? "", href: path });
}

find("#login").onsubmit = async (event) => {
  event.preventDefault();
  if (await post(event.submitter.value, Object.fromEntries(new FormData(event.target)))) location.reload();
};
find("#order").onsubmit = (event) => {
  event.preventDefault();
  post("/orders", { sku: event.target.sku.value, quantity: event.target.quantity.valueAsNumber });
};
find("#logout").onclick = () => post("/logout").then(() => location.reload());

for (const product of await (await fetch("/products")).json()) {
  find("select").add(new Option(`${product.sku}, ${price(product.price)}`, product.sku));
}

// The list is read once the stream is open, so that no change falls between the two.
const live = new EventSource("/live");
let shown = Promise.resolve();
live.onopen = () => {
  shown = fetch("/orders").then(async (response) => (await response.json()).reverse().forEach(show));
  find("main").hidden = false;
};
live.onmessage = ({ data }) => shown.then(() => show(JSON.parse(data)));
live.onerror = () => {
  // A browser gives up only when it is refused.
  if (live.readyState === EventSource.CLOSED) [find("#login").hidden, find("main").hidden] = [false, true];
};
