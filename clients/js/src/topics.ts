// A client's subscriptions, and which of them a message is for.

import { TOPIC_MESSAGE, type Incoming } from "./codec.js";
import type { Connection } from "./connection.js";
import { Leaving } from "./leaving.js";
import type { Settings } from "./options.js";
import { ServerSubscriptions } from "./server-subscriptions.js";
import { TopicSubscription } from "./subscription.js";
import type { SubscribeOptions, Subscription } from "./types.js";

export class Topics {
  readonly #subscriptions = new Map<string, TopicSubscription>();
  readonly #leaving = new Leaving();
  readonly #fromServer: ServerSubscriptions;
  #connection?: Connection;

  constructor(
    private readonly settings: Settings,
    private readonly guard: (callback: () => void) => void,
  ) {
    const isTaken = (topic: string) => this.#subscriptions.has(topic) || this.#leaving.has(topic);
    this.#fromServer = new ServerSubscriptions(settings, guard, isTaken);
  }

  add(topic: string, options: SubscribeOptions): Subscription {
    if (this.#subscriptions.has(topic)) throw new TypeError(`subscribe: already subscribed to ${topic}`);
    const subscription = new TopicSubscription(topic, options, {
      settings: this.settings,
      guard: this.guard,
      remove: (isKnownToServer) => {
        this.#subscriptions.delete(topic);
        // If the server refuses, the subscription is its own from then on, and its messages go to the client.
        if (isKnownToServer) this.#connection?.ask("_unsubscribe", [topic], this.#leaving.add(topic));
      },
    });
    this.#subscriptions.set(topic, subscription);
    this.#fromServer.forget(topic);
    if (this.#connection) subscription.resume(this.#connection);
    // It needs no `this`, so it works behind a Proxy, as a client does.
    return {
      topic,
      get position() {
        return subscription.position;
      },
      get users() {
        return subscription.users;
      },
      unsubscribe() {
        subscription.unsubscribe();
      },
    };
  }

  resume(connection: Connection): void {
    this.#connection = connection;
    this.#fromServer.resume(connection);
    for (const subscription of this.#subscriptions.values()) subscription.resume(connection);
  }

  suspend(closeCode: number): void {
    this.#connection = undefined;
    this.#fromServer.suspend(closeCode);
    this.#leaving.clear();
    for (const subscription of this.#subscriptions.values()) subscription.suspend();
  }

  receive(incoming: Incoming): void {
    const { cid, topic = "" } = incoming;
    if (this.#leaving.has(topic)) return;
    const subscription = this.#subscriptions.get(topic);
    if (subscription) subscription.receive(incoming);
    else if (cid === TOPIC_MESSAGE) this.#fromServer.receive(incoming);
  }
}
