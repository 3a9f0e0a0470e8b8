// What outlasts a reload. Each item has a key of its own, so that two tabs do not undo each other's changes.

let items = {};
try {
  items = localStorage;
} catch {
  // A browser that blocks cookies blocks this too. The items then last as long as the page.
}

/** The items of one user and one kind. Setting `undefined` deletes. */
export function storage(user, kind) {
  const prefix = `chat/${encodeURIComponent(user)}/${kind}/`;
  return {
    get: (key) => JSON.parse(items[prefix + key] ?? "null"),
    set(key, value) {
      if (value === undefined) delete items[prefix + key];
      else items[prefix + key] = JSON.stringify(value);
    },
    all: () => Object.keys(items).flatMap((key) => (key.startsWith(prefix) ? [JSON.parse(items[key])] : [])),
  };
}
