// A client's place in one room, across connections and across the room's owners.

import { Backoff } from "./backoff.js";
import type { Gate } from "./calls.js";
import { dataOf, type Incoming } from "./codec.js";
import { MISSED_MESSAGES, type Connection } from "./connection.js";
import { LappsError } from "./errors.js";
import type { Settings } from "./options.js";
import type { JoinOptions, LeftReason, RoomName } from "./types.js";

const [FORBIDDEN, NOT_MEMBER, TOO_MANY, UNAVAILABLE, UNKNOWN_OUTCOME] = [403, 410, 429, 503, 504];

interface Owner {
  settings: Settings;
  /** Runs the program's code, so that what it throws harms nothing. */
  guard(callback: () => void): void;
  /** The gate has opened. */
  joined(): void;
  /** The gate has shut for good. */
  ended(error: Error, isKnownToServer: boolean): void;
}

export class Membership implements Gate {
  joined: unknown;
  /** Why it has ended. */
  error?: Error;
  /** Settled by the first join. */
  readonly ready: Promise<void>;
  #first?: { resolve(): void; reject(error: Error): void; timer: ReturnType<typeof setTimeout> };
  #phase: "waiting" | "asked" | "live" | "ended" = "waiting";
  /** Stands for the newest `_join`, whose answer alone counts. */
  #attempt?: symbol;
  #retry?: ReturnType<typeof setTimeout>;
  readonly #options: JoinOptions;
  readonly #owner: Owner;
  readonly #backoff: Backoff;

  constructor(
    readonly name: RoomName,
    options: JoinOptions,
    owner: Owner,
  ) {
    this.#options = options;
    this.#owner = owner;
    this.#backoff = new Backoff(owner.settings);
    const { timeoutMs = owner.settings.timeoutMs } = options;
    this.ready = new Promise((resolve, reject) => {
      const timer = setTimeout(() => {
        this.end(new LappsError("timeout", `${labelOf(name)}: not joined within ${timeoutMs} ms`));
      }, timeoutMs);
      this.#first = { resolve, reject, timer };
    });
  }

  get isOpen(): boolean {
    return this.#phase === "live";
  }

  /** The notice of a gap comes before the errors that it causes, which sets them apart from a method's own. */
  shouldRepeat({ code }: LappsError, isIdempotent: boolean): boolean {
    if (this.#phase === "live" || this.#phase === "ended") return false;
    return code === NOT_MEMBER || code === UNAVAILABLE || (code === UNKNOWN_OUTCOME && isIdempotent);
  }

  leave(): void {
    this.end(leftError(this.name, "left"));
  }

  resume(connection: Connection, isAfterGap = false): void {
    if (this.#phase !== "waiting") return;
    const attempt = (this.#attempt = Symbol());
    const { data } = this.#options;
    try {
      const given = typeof data === "function" ? (data as () => unknown)() : data;
      if (this.#attempt !== attempt) return;
      connection.ask("_join", [this.name.kind, this.name.id, given], (error, result) => {
        if (this.#attempt !== attempt) return;
        if (error) this.#refused(error, connection, isAfterGap);
        else this.#admitted(result);
      });
      this.#phase = "asked";
    } catch (error) {
      this.#lose("refused", error as Error);
    }
  }

  suspend(): void {
    clearTimeout(this.#retry);
    this.#attempt = undefined;
    this.#phase = "waiting";
  }

  receive(incoming: Incoming, connection: Connection): void {
    const { left } = incoming;
    if (left === undefined) this.#owner.guard(() => this.#options.onMessage?.(dataOf(incoming)));
    else if (left === "gap") this.#joinLater(connection, true);
    else this.#lose(left, leftError(this.name, left));
  }

  /** No callback is called after this. */
  end(error: Error, isKnownToServer = this.#phase !== "waiting"): void {
    if (this.#phase === "ended") return;
    this.suspend();
    this.#phase = "ended";
    this.error = error;
    this.#takeFirst()?.reject(error);
    this.#owner.ended(error, isKnownToServer);
  }

  #admitted(result: unknown): void {
    this.joined = result;
    this.#phase = "live";
    this.#backoff.reset();
    this.#takeFirst()?.resolve();
    // In this order, the calls that have waited stay ahead of those that `onJoined` makes.
    this.#owner.joined();
    this.#owner.guard(() => this.#options.onJoined?.(result));
  }

  #refused(error: LappsError, connection: Connection, isAfterGap: boolean): void {
    const { code } = error;
    if (code === UNAVAILABLE || code === UNKNOWN_OUTCOME || (code === TOO_MANY && !this.#first)) {
      this.#joinLater(connection, isAfterGap);
    } else if (code === FORBIDDEN && isAfterGap) {
      // It may have been let in by `conn:join` alone, and only a new connection runs `open` again.
      connection.end({ code: MISSED_MESSAGES, reason: "messages were missed" });
    } else {
      this.suspend();
      this.#lose("refused", error);
    }
  }

  #joinLater(connection: Connection, isAfterGap: boolean): void {
    this.suspend();
    this.#retry = setTimeout(() => {
      this.resume(connection, isAfterGap);
    }, this.#backoff.nextMs());
  }

  /** An end that the program has not asked for. Before the first join, `ready` tells of it. */
  #lose(why: LeftReason, error: Error): void {
    const hasJoined = !this.#first;
    // A `_join` that is under way could make it a member again.
    this.end(error, this.#phase === "asked");
    if (!hasJoined) return;
    const { onLeft } = this.#options;
    this.#owner.guard(() => {
      if (onLeft) onLeft(why, error);
      else this.#owner.settings.onError(error);
    });
  }

  #takeFirst() {
    const first = this.#first;
    clearTimeout(first?.timer);
    this.#first = undefined;
    return first;
  }
}

/** Unambiguous for the rooms that can exist, since a kind has no slash. */
export function labelOf({ kind, id }: RoomName): string {
  return `${kind}/${id}`;
}

export function leftError(name: RoomName, why: string): LappsError {
  return new LappsError(NOT_MEMBER, `${labelOf(name)}: not a member any more (${why})`, { ...name, why });
}
