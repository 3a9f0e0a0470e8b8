// The subscriptions that the server makes, with `conn:subscribe`. Each ends with its connection, and `open` may make
// it anew. What was published in between is fetched, or told as a gap.

import { dataOf, type Incoming } from "./codec.js";
import type { Connection } from "./connection.js";
import { LappsError } from "./errors.js";
import type { Settings } from "./options.js";
import { GAP } from "./subscription.js";
import type { Origin } from "./types.js";

/** A server may subscribe a connection to one topic after another without end, and does not say when it stops one. */
const TOPICS_MAX = 100_000;

const POLICY_VIOLATION = 1008;

interface Progress {
  position: string;
  /** The position at a break, until it is settled what came after it. Messages may go on meanwhile. */
  brokeAt?: string;
}

export class ServerSubscriptions {
  /** The one that was heard of first comes first. */
  readonly #topics = new Map<string, Progress>();
  #mayAsk = true;

  constructor(
    private readonly settings: Settings,
    private readonly guard: (callback: () => void) => void,
    /** Whether the program has subscribed to a topic by itself. */
    private readonly isTaken: (topic: string) => boolean,
  ) {}

  receive(incoming: Incoming): void {
    const { onMessage } = this.settings;
    if (!onMessage) return;
    const { topic = "", position = "" } = incoming;
    const progress = this.#progressOf({ topic, position });
    progress.position = position;
    // The server has begun with kept messages that reach back to the break.
    if (progress.brokeAt === position) progress.brokeAt = undefined;
    this.guard(() => onMessage(dataOf(incoming), { topic, position }));
  }

  forget(topic: string): void {
    this.#topics.delete(topic);
  }

  resume(connection: Connection): void {
    if (!this.settings.onMessage) return;
    for (const [topic, progress] of [...this.#topics]) {
      // Messages have come since an earlier break that was never settled. To fetch from there would repeat them.
      const isUnsettled = progress.brokeAt !== undefined && progress.brokeAt !== progress.position;
      progress.brokeAt = progress.position;
      if (isUnsettled) this.#tellGap(topic);
    }
    const takeList = (result: unknown) => {
      const starts = new Map(((result ?? []) as Origin[]).map(({ topic, position }) => [topic, position]));
      for (const [topic, progress] of [...this.#topics]) this.#catchUp(connection, topic, progress, starts.get(topic));
      for (const [topic, position] of starts) if (!this.isTaken(topic)) this.#progressOf({ topic, position });
    };
    if (!this.#mayAsk) {
      takeList([]);
      return;
    }
    // The answer comes after `open`. A server that is too old to give one leaves a gap in each topic.
    connection.ask("_subscriptions", [], (_, result) => {
      takeList(result);
    });
  }

  suspend(closeCode: number): void {
    // An older server counts the question against the route's `rate`, so it could end every new connection.
    if (closeCode === POLICY_VIOLATION) this.#mayAsk = false;
  }

  /** `start` is where the subscription of this connection begins, if there is one. */
  #catchUp(connection: Connection, topic: string, progress: Progress, start: string | undefined): void {
    const since = progress.brokeAt;
    if (since === undefined || this.#topics.get(topic) !== progress) return;
    if (start === undefined) {
      this.forget(topic);
      this.#tellGap(topic);
      return;
    }
    const settle = (isGap: boolean) => {
      if (this.#topics.get(topic) !== progress) return;
      progress.brokeAt = undefined;
      if (progress.position === since) progress.position = start;
      if (isGap) this.#tellGap(topic);
    };
    if (start === since) {
      settle(false);
      return;
    }
    // The topic's `allow` decides, since the history may hold messages from before this user was let in.
    connection.ask("_subscribe", [topic, { since }], (error) => {
      settle(error !== undefined);
    });
  }

  #progressOf({ topic, position }: Origin): Progress {
    let progress = this.#topics.get(topic);
    if (!progress) {
      const [oldest] = this.#topics.keys();
      if (oldest !== undefined && this.#topics.size >= TOPICS_MAX) this.forget(oldest);
      this.#topics.set(topic, (progress = { position }));
    }
    return progress;
  }

  #tellGap(topic: string): void {
    const { onGap, onError } = this.settings;
    this.guard(() => {
      if (onGap) onGap(topic);
      else onError(new LappsError(GAP, `${topic}: messages may have been missed while there was no connection`));
    });
  }
}
