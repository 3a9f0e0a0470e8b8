// One subscription, across connections: its position, and who is there.

import { Backoff } from "./backoff.js";
import { dataOf, PRESENCE_CHANGE, type Incoming, type WireChange } from "./codec.js";
import type { Connection } from "./connection.js";
import { LappsError } from "./errors.js";
import type { Settings } from "./options.js";
import type { SubscribeOptions, Subscription, User } from "./types.js";

export const GAP = 410;
const UNAVAILABLE = 503;

interface Owner {
  settings: Settings;
  /** Runs the program's code, so that what it throws harms nothing. */
  guard(callback: () => void): void;
  remove(isKnownToServer: boolean): void;
}

export class TopicSubscription implements Subscription {
  position: string | undefined;
  #users = new Map<string, User>();
  #phase: "waiting" | "asked" | "live" | "ended" = "waiting";
  #retry?: ReturnType<typeof setTimeout>;
  readonly #options: SubscribeOptions;
  readonly #owner: Owner;
  readonly #backoff: Backoff;

  constructor(
    readonly topic: string,
    options: SubscribeOptions,
    owner: Owner,
  ) {
    this.position = options.since;
    this.#options = options;
    this.#owner = owner;
    this.#backoff = new Backoff(owner.settings);
  }

  get users(): User[] {
    return [...this.#users.values()];
  }

  unsubscribe(): void {
    if (this.#phase === "ended") return;
    const isKnownToServer = this.#phase !== "waiting";
    this.suspend();
    this.#phase = "ended";
    this.#owner.remove(isKnownToServer);
  }

  resume(connection: Connection): void {
    if (this.#phase !== "waiting") return;
    this.#phase = "asked";
    const [since, last] = [this.position, this.#options.last];
    const start = since === undefined ? (last ? [{ last }] : []) : [{ since }];
    connection.ask("_subscribe", [this.topic, ...start], (error, result) => {
      if (this.#phase === "ended") return;
      if (error) {
        this.#refused(error, connection);
        return;
      }
      const { position, presence } = result as { position: string; presence?: User[] };
      // Where messages have come meanwhile, the last of them is what the program has really seen.
      if (this.position === since) this.position = position;
      this.#phase = "live";
      this.#backoff.reset();
      if (presence) this.#setUsers(presence);
      this.#tell(() => this.#options.onSubscribed?.());
    });
  }

  suspend(): void {
    clearTimeout(this.#retry);
    this.#phase = "waiting";
  }

  receive(incoming: Incoming): void {
    if (incoming.cid !== PRESENCE_CHANGE) {
      const [data, position] = [dataOf(incoming), incoming.position ?? ""];
      this.position = position;
      this.#tell(() => this.#options.onMessage?.(data, { topic: this.topic, position }));
    } else if (this.#phase === "live") {
      this.#changeUsers(incoming.message?.[0] as WireChange);
    }
  }

  #refused(error: LappsError, connection: Connection): void {
    const { onGap, onError = this.#owner.settings.onError } = this.#options;
    const report = () => {
      onError(new LappsError(error.code, `${this.topic}: ${error.message}`, error.data));
    };
    this.#phase = "waiting";
    if (error.code === UNAVAILABLE) {
      this.#retry = setTimeout(() => {
        this.resume(connection);
      }, this.#backoff.nextMs());
    } else if (error.code === GAP && this.position !== undefined) {
      this.position = undefined;
      // In this order, a call that `onGap` makes to fetch the state runs once the subscription stands.
      this.resume(connection);
      this.#tell(onGap ?? report);
    } else {
      this.unsubscribe();
      this.#owner.guard(report);
    }
  }

  #setUsers(users: User[]): void {
    const before = this.#users;
    this.#users = new Map(users.map((user) => [user.id, user]));
    const joined = users.filter(({ id }) => !before.has(id));
    const changed = users.filter((user) => isChanged(before.get(user.id), user));
    const left = [...before.values()].filter(({ id }) => !this.#users.has(id));
    this.#tell(() => this.#options.onPresence?.(this.users, { joined, left, changed }));
  }

  /** The server may name a user who is known as joined, and one who is not as left. */
  #changeUsers(change: WireChange): void {
    const joined = (change.joined ?? []).filter(({ id }) => !this.#users.has(id));
    const changed = (change.joined ?? []).filter((user) => isChanged(this.#users.get(user.id), user));
    const left = (change.left ?? []).flatMap((id) => this.#users.get(id) ?? []);
    for (const { id } of left) this.#users.delete(id);
    for (const user of change.joined ?? []) this.#users.set(user.id, user);
    this.#tell(() => this.#options.onPresence?.(this.users, { joined, left, changed }));
  }

  #tell(callback: () => void): void {
    if (this.#phase !== "ended") this.#owner.guard(callback);
  }
}

/** The server sorts keys, so equal values have equal texts. */
function isChanged(before: User | undefined, now: User): boolean {
  const text = (user: User) =>
    JSON.stringify(user.info, (_, value: unknown) => (typeof value === "bigint" ? String(value) : value));
  return before !== undefined && text(before) !== text(now);
}
