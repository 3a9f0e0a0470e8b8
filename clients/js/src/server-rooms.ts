// The rooms that the server joins the connection to, with `conn:join`. Each is left with its connection.

import { dataOf, type Incoming } from "./codec.js";
import { LappsError } from "./errors.js";
import { labelOf, leftError } from "./membership.js";
import type { Settings } from "./options.js";
import { GAP } from "./subscription.js";
import type { RoomName } from "./types.js";

/** As many as a connection can be in. The server does not say when it takes one out. */
const ROOMS_MAX = 1000;

export class ServerRooms {
  /** The one that was heard last comes last. */
  readonly #heard = new Map<string, RoomName>();

  constructor(
    private readonly settings: Settings,
    private readonly guard: (callback: () => void) => void,
  ) {}

  receive(room: RoomName, incoming: Incoming): void {
    const { onMessage, onError } = this.settings;
    const { left } = incoming;
    this.forget(room);
    if (left !== undefined) {
      this.guard(() => onError(leftError(room, left)));
    } else if (onMessage) {
      const [oldest] = this.#heard.values();
      if (oldest && this.#heard.size >= ROOMS_MAX) this.forget(oldest);
      this.#heard.set(labelOf(room), room);
      this.guard(() => onMessage(dataOf(incoming), { topic: "", position: "", room }));
    }
  }

  forget(room: RoomName): void {
    this.#heard.delete(labelOf(room));
  }

  /** A room keeps no messages, so each reconnection is a gap. */
  resume(): void {
    const { onGap, onError } = this.settings;
    for (const [label, room] of [...this.#heard]) {
      this.forget(room);
      this.guard(() => {
        if (onGap) onGap("", room);
        else onError(new LappsError(GAP, `${label}: messages may have been missed while there was no connection`));
      });
    }
  }
}
