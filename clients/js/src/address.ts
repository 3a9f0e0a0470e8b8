// The address of the socket, as text. React Native's `URL` has parts that cannot be set, and adds a slash to a path.

/** In a page, the address may be relative. */
export function socketAddress(given: string | URL): string {
  const text = String(given).trim();
  const isAbsolute = /^[a-z][a-z\d+.-]*:\/\//i.test(text);
  // It throws for a malformed address, absolute or not.
  const parsed = new URL(text, isAbsolute ? undefined : (globalThis as { location?: Location }).location?.href);
  const [, secure, rest] = /^(?:http|ws)(s?):\/\/([^#]*)/i.exec(isAbsolute ? text : parsed.href) ?? [];
  if (!rest) throw new TypeError("Client: the address must start with ws:// or wss://");
  return `${secure ? "wss" : "ws"}://${rest}`;
}

export function withToken(address: string, token: string): string {
  const [path, ...query] = address.split("?");
  const others = query
    .join("?")
    .split("&")
    .filter((pair) => pair !== "" && pair.split("=")[0] !== "access_token");
  return `${path}?${[...others, `access_token=${encodeURIComponent(token)}`].join("&")}`;
}
