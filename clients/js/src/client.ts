// The public face. It checks what it is given, and passes it on.

import { checkRequest, encodeRequest } from "./codec.js";
import type { Handler } from "./handlers.js";
import { check } from "./options.js";
import { Session } from "./session.js";
import type * as api from "./types.js";

let lastCallId = 0;

/** A connection to a route of `app.rpc`. It connects at once, and reconnects until it is closed. */
export class Client {
  /**
   * Vue and others put a Proxy around a client, and around each object in it. A `#` member cannot be reached through
   * one, but what a function returns is left as it is.
   * @internal
   */
  private readonly _session: () => Session;

  constructor(url: string | URL, options: api.ClientOptions = {}) {
    const session = new Session(url, options);
    this._session = () => session;
  }

  get state(): api.State {
    return this._session().state;
  }

  /** Runs a method, and gives its result. While there is no connection, the call waits for one. */
  async call<Result = unknown>(method: string, params: unknown[] = [], options: api.CallOptions = {}): Promise<Result> {
    checkRequest(method, params);
    check("call", options);
    const kind = options.idempotent ? "idempotent" : "call";
    const id = ++lastCallId;
    const bytes = encodeRequest(method, params, undefined, id);
    return (await this._session().request(method, bytes, kind, options.timeoutMs, id)) as Result;
  }

  /** Runs a method, with no answer. Resolves once the socket has the message, which does not prove its arrival. */
  async notify(method: string, params: unknown[] = [], options: api.NotifyOptions = {}): Promise<void> {
    checkRequest(method, params);
    check("notify", options);
    const bytes = encodeRequest(method, params, options.cid ?? 1);
    await this._session().request(method, bytes, "notification", options.timeoutMs);
  }

  /** Listens to what the server sends with `conn:notify(cid, ...)`. Returns a function that stops it. */
  channel<Message extends unknown[]>(cid: number, listener: (...message: Message) => void): () => void {
    const channel = { cid, listener: listener as (...message: unknown[]) => void };
    check("channel", channel);
    return this._session().listen(channel);
  }

  /**
   * Answers the server's `conn:call(method, params)` with what the handler returns or resolves to. A `LappsError` with
   * a number as its code refuses the call. Returns a function that removes the handler.
   */
  handle<Params extends unknown[]>(method: string, handler: (...params: Params) => unknown): () => void {
    check("handle", { method, handler });
    return this._session().handle(method, handler as Handler);
  }

  /** Follows a topic, across reconnections. A client has one subscription to a topic at a time. */
  subscribe<Data = unknown>(topic: string, options: api.SubscribeOptions<Data> = {}): api.Subscription {
    if (typeof topic !== "string") throw new TypeError("subscribe: the topic must be a string");
    check("subscribe", options);
    return this._session().subscribe(topic, options as api.SubscribeOptions);
  }

  /** Becomes a member of a room, and joins again after each break. A client is in a room once at a time. */
  async join<Joined = unknown, Data = unknown>(
    kind: string,
    id: string,
    options: api.JoinOptions<Joined, Data> = {},
  ): Promise<api.Room<Joined>> {
    if (typeof kind !== "string" || typeof id !== "string") throw new TypeError("join: kind and id must be strings");
    check("join", options);
    return (await this._session().join({ kind, id }, options as api.JoinOptions)) as api.Room<Joined>;
  }

  /** Who is subscribed to a topic now. */
  async presence(topic: string): Promise<api.User[]> {
    const bytes = encodeRequest("_presence", [topic]);
    return (await this._session().request("_presence", bytes, "idempotent")) as api.User[];
  }

  /** Stops for good, and rejects the calls that are waiting. */
  close(): void {
    this._session().close();
  }
}
