// Defaults, and checks for callers who have no compiler.

import type { ClientOptions } from "./types.js";

/** A timer that is set for longer fires at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

type Rule = [description: string, holds: (value: unknown) => boolean];

const CALLBACK: Rule = ["a function", (value) => typeof value === "function"];
const COUNT: Rule = ["a whole number above 0", (value) => Number.isSafeInteger(value) && (value as number) > 0];
const DURATION: Rule = [
  "a number of milliseconds above 0 and below 2^31",
  (value) => typeof value === "number" && value > 0 && value <= LONGEST_TIMER_MS,
];
const TEXT: Rule = ["a string that is not empty", (value) => typeof value === "string" && value !== ""];

const RULES = {
  Client: {
    token: ["a string or a function", (value) => typeof value === "string" || typeof value === "function"],
    WebSocket: CALLBACK,
    timeoutMs: DURATION,
    heartbeatMs: DURATION,
    minDelayMs: DURATION,
    maxDelayMs: DURATION,
    maxPending: COUNT,
    maxBufferedBytes: COUNT,
    shouldReconnect: CALLBACK,
    onState: CALLBACK,
    onMessage: CALLBACK,
    onGap: CALLBACK,
    onError: CALLBACK,
  },
  call: { timeoutMs: DURATION, idempotent: ["true or false", (value) => typeof value === "boolean"] },
  notify: { timeoutMs: DURATION, cid: COUNT },
  channel: { cid: COUNT, listener: CALLBACK },
  handle: { method: TEXT, handler: CALLBACK },
  join: {
    data: ["any value", () => true],
    timeoutMs: DURATION,
    onMessage: CALLBACK,
    onJoined: CALLBACK,
    onLeft: CALLBACK,
  },
  "room.notify": { timeoutMs: DURATION },
  subscribe: {
    last: ["a whole number", (value) => Number.isSafeInteger(value) && (value as number) >= 0],
    since: TEXT,
    onMessage: CALLBACK,
    onSubscribed: CALLBACK,
    onPresence: CALLBACK,
    onGap: CALLBACK,
    onError: CALLBACK,
  },
} satisfies Record<string, Record<string, Rule>>;

const DEFAULTS = {
  timeoutMs: 10_000,
  heartbeatMs: 10_000,
  minDelayMs: 500,
  maxDelayMs: 15_000,
  maxPending: 10_000,
  maxBufferedBytes: 16 * 1024 * 1024,
  onError: (error: unknown) => {
    console.error(error);
  },
};

export type Settings = ClientOptions & typeof DEFAULTS & Required<Pick<ClientOptions, "WebSocket">>;

export function check(caller: keyof typeof RULES, options: unknown): void {
  if (typeof options !== "object" || options === null) throw new TypeError(`${caller}: the options must be an object`);
  const rules = new Map<string, Rule>(Object.entries(RULES[caller]));
  for (const [name, value] of Object.entries(options)) {
    const rule = rules.get(name);
    if (!rule) throw new TypeError(`${caller}: unknown option ${name}; there are ${[...rules.keys()].join(", ")}`);
    if (value !== undefined && !rule[1](value)) throw new TypeError(`${caller}: ${name} must be ${rule[0]}`);
  }
}

export function settingsOf(options: ClientOptions): Settings {
  check("Client", options);
  const WebSocket = options.WebSocket ?? (globalThis as ClientOptions).WebSocket;
  if (!WebSocket)
    throw new TypeError('Client: there is no global WebSocket; pass that of "ws" as the option WebSocket');
  const given = Object.entries(options).filter(([, value]) => value !== undefined);
  return { ...DEFAULTS, ...Object.fromEntries(given), WebSocket };
}
