import type { LappsError } from "./errors.js";

export type State = "connecting" | "open" | "reconnecting" | "closed";

/** Why a connection ended. The code is 1006 if it broke or never opened, but 4401 for a fixed token that got 401. */
export interface Closure {
  code: number;
  reason: string;
}

export interface ClientOptions {
  /** Sent as `?access_token=`. A function is asked for each connection, and again before the login expires. */
  token?: string | (() => string | Promise<string>);
  /** A standard WebSocket class, where there is no global one: in Node 20, that of the package `ws`. */
  WebSocket?: new (url: string) => unknown;
  /** For a call, and for an attempt to connect. Default: 10,000. */
  timeoutMs?: number;
  /** A dead connection is noticed within three times this. Default: 10,000. */
  heartbeatMs?: number;
  /** The longest wait before the first attempt to reconnect. It doubles with each failure. Default: 500. */
  minDelayMs?: number;
  /** The longest wait before any attempt. Default: 15,000. */
  maxDelayMs?: number;
  /** Calls and notifications that may wait to be sent or answered. Default: 10,000. */
  maxPending?: number;
  /** Bytes that may wait to be sent. Default: 16 MiB. */
  maxBufferedBytes?: number;
  /** Replaces the rule for which closes are final. */
  shouldReconnect?: (closure: Closure) => boolean;
  /** `closure` comes with `reconnecting`, after each failed attempt too, and with `closed`. */
  onState?: (state: State, closure?: Closure) => void;
  /** For topics and rooms that the server has put it in. A room's messages, and `app.user`'s, have the topic "". */
  onMessage?: (data: unknown, origin: Origin) => void;
  /** Messages of such a topic or room may have been missed during a reconnection. Default: an error, 410. */
  onGap?: (topic: string, room?: RoomName) => void;
  /** Takes the errors that have no other place, and what callbacks throw. Default: `console.error`. */
  onError?: (error: unknown) => void;
}

export interface CallOptions {
  timeoutMs?: number;
  /** The method is safe to run twice, so the call is sent again if the connection breaks before its answer. */
  idempotent?: boolean;
}

export interface NotifyOptions {
  timeoutMs?: number;
  /** Default: 1. */
  cid?: number;
}

export interface Origin {
  topic: string;
  position: string;
  room?: RoomName;
}

export interface User {
  id: string;
  info?: unknown;
}

export interface PresenceChange {
  joined: User[];
  left: User[];
  /** Those who were there already, and have a new `info`. */
  changed: User[];
}

export interface SubscribeOptions<Data = unknown> {
  /** Begin with up to this many kept messages; after a gap too. */
  last?: number;
  /** Begin after this position. `last` then counts only after a gap. */
  since?: string;
  /** Binary data comes as a `Uint8Array`. */
  onMessage?: (data: Data, origin: Origin) => void;
  /** The kept messages have come, and the rest are live. Called after each reconnection too. */
  onSubscribed?: () => void;
  /** Everyone who is there, and how that differs from the last call. */
  onPresence?: (users: User[], change: PresenceChange) => void;
  /** Messages may have been missed, and cannot be had. The subscription then starts afresh. Default: an error, 410. */
  onGap?: () => void;
  /** The server refused, which ends the subscription. Default: the client's `onError`. */
  onError?: (error: LappsError) => void;
}

export interface Subscription {
  readonly topic: string;
  /** How far it has come. Keep it, to go on with `since` in another client. */
  readonly position: string | undefined;
  /** Who was there when the server last said so. */
  readonly users: User[];
  /** No callback is called after this. */
  unsubscribe(): void;
}

export interface RoomName {
  readonly kind: string;
  readonly id: string;
}

/** `refused` is an attempt to join again that has failed for good. The rest are the server's words. */
export type LeftReason = "replaced" | "destroyed" | "removed" | "left" | "refused";

export interface JoinOptions<Joined = unknown, Data = unknown> {
  /** For the room's `join`. A function is asked for it at each attempt. */
  data?: unknown;
  /** For the first join. Later ones go on until they succeed or are refused. */
  timeoutMs?: number;
  /** Binary data comes as a `Uint8Array`. */
  onMessage?: (data: Data) => void;
  /** Takes the result of each join, the first too, before any later message. Earlier ones may have been missed. */
  onJoined?: (joined: Joined) => void;
  /** The server has ended the membership. Calls reject with `error` from now on. Default: the client's `onError`. */
  onLeft?: (why: LeftReason, error: Error) => void;
}

export interface Room<Joined = unknown> extends RoomName {
  /** What the room's `join` returned the last time. */
  readonly joined: Joined;
  /** Runs one of the room's `methods`, and gives its result. While the client joins again, the call waits. */
  call<Result = unknown>(method: string, params?: unknown[], options?: CallOptions): Promise<Result>;
  /** Likewise with no answer. Resolves once the socket has the message, which does not prove its arrival. */
  notify(method: string, params?: unknown[], options?: Pick<NotifyOptions, "timeoutMs">): Promise<void>;
  /** No callback is called after this. */
  leave(): void;
}
