// What the harness itself asks a server over HTTP.

const ANSWER_MS = 120_000;

/** With a `wish` it is a POST. */
export async function askForJson(port, path, wish) {
  const post = wish && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(wish) };
  return (await ask(port, path, post)).json();
}

export async function ask(port, path, options) {
  const response = await fetch(`http://127.0.0.1:${port}${path}`, { ...options, signal: AbortSignal.timeout(ANSWER_MS) });
  if (response.ok) return response;
  throw new Error(`${path} was answered with ${response.status} ${(await response.text()).slice(0, 200)}`);
}

/** Calls these rooms of rooms/app.lua from inside the server, and gives their answers. */
export function callRooms(port, kind, name, ids, { timeout = 10, patience = 0 } = {}) {
  return askForJson(port, `/calls/${kind}/${name}`, { ids: ids.map(String), timeout, patience });
}

export const range = (first, length) => Array.from({ length }, (_, place) => first + place);
