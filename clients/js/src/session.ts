// The succession of connections behind a client.

import { socketAddress, withToken } from "./address.js";
import { Backoff } from "./backoff.js";
import { Calls, type Request } from "./calls.js";
import { dataOf, PRESENCE_CHANGE, ROOM_MESSAGE, SERVER_CALL, TOPIC_MESSAGE, USER_MESSAGE } from "./codec.js";
import type { Incoming } from "./codec.js";
import { BROKEN, Connection, NORMAL_CLOSURE, PROTOCOL_ERROR } from "./connection.js";
import { LappsError } from "./errors.js";
import { Handlers, type Handler } from "./handlers.js";
import { Login, tokenOf } from "./login.js";
import { settingsOf, type Settings } from "./options.js";
import { Rooms } from "./rooms.js";
import { Topics } from "./topics.js";
import type * as api from "./types.js";

const UNSUPPORTED_DATA = 1003;
const [EXPIRED, TIMED_OUT, TOO_MANY] = [4401, 4408, 4429];

/** A connection that ends sooner counts as a failed attempt, or a server that accepts and closes would be hammered. */
const STABLE_MS = 5000;

/** How `ws` and React Native word an upgrade that got 401. Browsers, and Node's own class, keep the status back. */
const REFUSED_LOGIN = /\bresponse\b.*[ ']401\b/i;

/** A program that does not watch the state is told after this many in a row, which a restart seldom takes. */
const FAILED_ATTEMPTS_TO_REPORT = 5;

/** Only a browser tells when the network is back. */
const network = globalThis as Partial<EventTarget>;

interface Channel {
  cid: number;
  listener: (...message: unknown[]) => void;
}

export class Session {
  readonly #address: string;
  readonly #settings: Settings;
  readonly #backoff: Backoff;
  readonly #calls: Calls;
  readonly #topics: Topics;
  readonly #rooms: Rooms;
  readonly #handlers: Handlers;
  readonly #channels = new Set<Channel>();
  #state: api.State = "connecting";
  #closedError?: LappsError;
  /** Stands for the current attempt, so that a token which comes too late is not used. */
  #attempt?: symbol;
  /** Attempts since a connection last opened. */
  #attempts = 0;
  #connection?: Connection;
  #login?: Login;
  /** Until the next attempt, until this one is given up, or until its connection is stable. */
  #timer?: ReturnType<typeof setTimeout>;

  constructor(url: string | URL, options: api.ClientOptions) {
    this.#settings = settingsOf(options);
    this.#address = socketAddress(url);
    this.#backoff = new Backoff(this.#settings);
    this.#calls = new Calls(this.#settings);
    this.#topics = new Topics(this.#settings, this.#guard);
    this.#rooms = new Rooms(this.#settings, this.#guard, this.#calls);
    this.#handlers = new Handlers(this.#report);
    network.addEventListener?.("online", this.#connect);
    this.#connect();
  }

  get state(): api.State {
    return this.#state;
  }

  request(method: string, bytes: Uint8Array, kind: Request["kind"], timeoutMs = this.#settings.timeoutMs, id?: number) {
    if (this.#closedError) throw this.#closedError;
    return this.#calls.add({ method, bytes, kind, timeoutMs, id });
  }

  listen(channel: Channel): () => void {
    this.#channels.add(channel);
    return () => void this.#channels.delete(channel);
  }

  handle(method: string, handler: Handler): () => void {
    return this.#handlers.add(method, handler);
  }

  subscribe(topic: string, options: api.SubscribeOptions): api.Subscription {
    if (this.#closedError) throw this.#closedError;
    return this.#topics.add(topic, options);
  }

  join(name: api.RoomName, options: api.JoinOptions): Promise<api.Room> {
    if (this.#closedError) throw this.#closedError;
    return this.#rooms.join(name, options);
  }

  close(): void {
    this.#finish({ code: NORMAL_CLOSURE, reason: "" });
  }

  readonly #connect = (): void => {
    if (this.#attempt) return;
    const attempt = (this.#attempt = Symbol());
    this.#attempts++;
    this.#after(this.#settings.timeoutMs, () => {
      this.#ended({ code: BROKEN, reason: "connecting took too long" });
    });
    tokenOf(this.#settings)
      .then((token) => {
        if (this.#attempt === attempt) this.#dial(token);
      })
      .catch((error: unknown) => {
        if (this.#attempt === attempt) this.#ended({ code: BROKEN, reason: "connecting failed" });
        this.#report(error);
      });
  };

  #dial(token: string | undefined): void {
    const address = token === undefined ? this.#address : withToken(this.#address, token);
    const connection = new Connection(address, this.#settings, {
      opened: () => {
        this.#attempts = 0;
        this.#after(STABLE_MS, () => {
          this.#backoff.reset();
        });
        if (typeof this.#settings.token === "function") {
          this.#login = new Login(connection, this.#settings, this.#report);
          this.#login.present(token);
        }
        // Subscriptions go first, so that they hear what the waiting calls publish.
        this.#topics.resume(connection);
        this.#calls.resume(connection);
        this.#rooms.resume(connection);
        // A room's callback may have closed the client.
        if (!this.#closedError) this.#enter("open");
      },
      notified: (incoming) => {
        if (incoming.cid === SERVER_CALL) void this.#handlers.serve(connection, incoming);
        else if (incoming.cid === ROOM_MESSAGE) this.#rooms.receive(incoming, connection);
        else this.#route(incoming);
      },
      ended: (closure) => {
        const isRefused = closure.code === BROKEN && REFUSED_LOGIN.test(closure.reason);
        this.#ended(isRefused && typeof this.#settings.token === "string" ? { ...closure, code: EXPIRED } : closure);
      },
    });
    this.#connection = connection;
  }

  #route(incoming: Incoming): void {
    if (incoming.cid === TOPIC_MESSAGE || incoming.cid === PRESENCE_CHANGE) {
      this.#topics.receive(incoming);
      return;
    }
    if (incoming.cid === USER_MESSAGE) {
      this.#guard(() => this.#settings.onMessage?.(dataOf(incoming), { topic: "", position: "" }));
      return;
    }
    for (const { listener } of [...this.#channels].filter(({ cid }) => cid === incoming.cid)) {
      this.#guard(() => {
        listener(...(incoming.message ?? []));
      });
    }
  }

  #ended(closure: api.Closure): void {
    let isWorthRetrying = this.#isTemporary(closure.code);
    this.#guard(() => (isWorthRetrying = this.#settings.shouldReconnect?.(closure) ?? isWorthRetrying));
    if (isWorthRetrying && !this.#closedError) {
      this.#hangUp(closure);
      this.#after(this.#backoff.nextMs(), this.#connect);
      this.#enter("reconnecting", closure);
      if (this.#attempts === FAILED_ATTEMPTS_TO_REPORT && !this.#settings.onState) {
        const message = `no connection after ${this.#attempts} attempts, and more will follow: ${closure.reason}`;
        this.#report(new LappsError("disconnected", message, closure));
      }
    } else {
      this.#finish(closure);
    }
  }

  /** Codes from 4500 on are `app.fail` with a server error; the application's lower ones turn this client away. */
  #isTemporary(code: number): boolean {
    if (code === EXPIRED) return typeof this.#settings.token !== "string";
    if (code === TIMED_OUT || code === TOO_MANY || code >= 4500) return true;
    return code < 3000 && ![NORMAL_CLOSURE, PROTOCOL_ERROR, UNSUPPORTED_DATA].includes(code);
  }

  #finish(closure: api.Closure): void {
    if (this.#closedError) return;
    const cause = `${closure.code} ${closure.reason}`.trim();
    this.#closedError = new LappsError("closed", `the client is closed (${cause})`, closure);
    network.removeEventListener?.("online", this.#connect);
    this.#calls.rejectAll(this.#closedError);
    this.#rooms.endAll(this.#closedError);
    this.#hangUp(closure);
    this.#enter("closed", closure);
    if (closure.code !== NORMAL_CLOSURE && !this.#settings.onState) this.#report(this.#closedError);
  }

  #hangUp({ code }: api.Closure): void {
    clearTimeout(this.#timer);
    this.#login?.stop();
    this.#connection?.close(code === BROKEN);
    this.#attempt = this.#connection = this.#login = undefined;
    this.#topics.suspend(code);
    this.#rooms.suspend();
    this.#calls.suspend();
  }

  #after(delayMs: number, action: () => void): void {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(action, delayMs);
  }

  #enter(state: api.State, closure?: api.Closure): void {
    this.#state = state;
    this.#guard(() => this.#settings.onState?.(state, closure));
  }

  readonly #guard = (callback: () => void): void => {
    try {
      callback();
    } catch (error) {
      this.#report(error);
    }
  };

  readonly #report = (error: unknown): void => {
    try {
      this.#settings.onError(error);
    } catch (thrown) {
      // It goes uncaught, but not through the client's own work.
      queueMicrotask(() => {
        throw thrown;
      });
    }
  };
}
