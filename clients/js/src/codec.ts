// The messages of the LAppS protocol, as CBOR.
//
// Nothing may leave that the server cannot read: it answers even a broken notification, and as responses may be matched
// by order, that answer would be taken for another call's.

import { decode, encode } from "cborg";
import type { LeftReason, User } from "./types.js";

export const RESPONSE = 0;
export const TOPIC_MESSAGE = -1;
export const PRESENCE_CHANGE = -2;
export const USER_MESSAGE = -3;
export const SERVER_CALL = -4;
export const ROOM_MESSAGE = -5;
/** The server says that it answers requests with an id in any order. */
export const IDS_NOTICE = -6;

const MAX_DEPTH = 256;
const MAX_PARAMS = 255;

export interface Incoming {
  cid: number;
  result?: unknown[];
  error?: { code: number; message: string; data?: unknown };
  message?: unknown[];
  topic?: string;
  position?: string;
  kind?: string;
  /** Of a call in either direction, or of a room. */
  id?: number | string;
  room?: string;
  left?: LeftReason | "gap";
  method?: string;
  params?: unknown[];
}

export interface WireChange {
  joined?: User[];
  left?: string[];
}

/** With a `cid`, it is a notification. With an `id`, a route with `concurrent` runs it beside others. */
export function encodeRequest(method: string, params: unknown[], cid?: number, id?: number): Uint8Array {
  return encode(plain({ lapps: 1, method, params, cid, id }, 1));
}

/** To a call from the server. */
export function encodeAnswer(id: Incoming["id"], outcome: Pick<Incoming, "params" | "error">): Uint8Array {
  return encode(plain({ lapps: 1, method: "_answer", cid: id, ...outcome }, 1));
}

export function checkRequest(method: unknown, params: unknown): void {
  if (typeof method !== "string" || !/^[^_.][^.]*$/.test(method)) {
    throw new TypeError("a method's name is a string with no dot and no leading _");
  }
  checkParams(method, params);
}

export function checkParams(method: string, params: unknown): void {
  if (!Array.isArray(params) || params.length > MAX_PARAMS) {
    throw new TypeError(`the params of ${method} must be an array, of ${MAX_PARAMS} items at most`);
  }
}

export function decodeIncoming(frame: unknown): Incoming {
  if (typeof frame === "string") throw new TypeError("it is text; an RPC route sends with conn:notify, not conn:send");
  const incoming = decode(new Uint8Array(frame as ArrayBuffer)) as Partial<Incoming> | null;
  if (typeof incoming?.cid !== "number") throw new TypeError("it has no cid");
  return incoming as Incoming;
}

/** What was published. */
export function dataOf({ message, kind }: Incoming): unknown {
  const data = message?.[0];
  return kind === "binary" ? Uint8Array.from(atob(data as string), (char) => char.charCodeAt(0)) : data;
}

/** Treats `undefined` and `toJSON` as JSON does, but throws where that would lose a value. */
function plain(given: unknown, depth: number): unknown {
  // Programs give BigInt a `toJSON` to make up for JSON, which CBOR does not need.
  const value = typeof given === "object" && given && "toJSON" in given ? toJson(given) : given;
  if (value === undefined || value === null) return null;
  if (typeof value === "string" || typeof value === "boolean" || Number.isFinite(value)) return value;
  if (typeof value === "bigint" && value >= -(1n << 63n) && value < 1n << 64n) return value;
  if (typeof value === "number" || typeof value === "bigint") throw new TypeError(`cannot send ${value}`);
  if (depth > MAX_DEPTH) throw new TypeError("cannot send a value that is circular, or nested so deeply");
  if (Array.isArray(value)) return Array.from(value, (item) => plain(item, depth + 1));
  const type = Object.prototype.toString.call(value).slice("[object ".length, -1);
  if (type !== "Object") throw new TypeError(`cannot send a value of the type ${type}`);
  const members = Object.entries(value).filter(([, member]) => member !== undefined);
  return new Map(members.map(([key, member]) => [key, plain(member, depth + 1)]));
}

function toJson(value: { toJSON: unknown }): unknown {
  return typeof value.toJSON === "function" ? (value as { toJSON(): unknown }).toJSON() : value;
}
