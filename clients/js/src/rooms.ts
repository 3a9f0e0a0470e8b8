// A client's rooms, and which of them a message is for.

import type { Calls, Request } from "./calls.js";
import { checkParams, encodeRequest, type Incoming } from "./codec.js";
import type { Connection } from "./connection.js";
import type { LappsError } from "./errors.js";
import { Leaving } from "./leaving.js";
import { labelOf, Membership } from "./membership.js";
import { check, type Settings } from "./options.js";
import { ServerRooms } from "./server-rooms.js";
import type { CallOptions, JoinOptions, Room, RoomName } from "./types.js";

export class Rooms {
  readonly #memberships = new Map<string, Membership>();
  readonly #leaving = new Leaving();
  readonly #fromServer: ServerRooms;
  #connection?: Connection;

  constructor(
    private readonly settings: Settings,
    private readonly guard: (callback: () => void) => void,
    private readonly calls: Calls,
  ) {
    this.#fromServer = new ServerRooms(settings, guard);
  }

  async join(name: RoomName, options: JoinOptions): Promise<Room> {
    const label = labelOf(name);
    if (this.#memberships.has(label)) throw new TypeError(`join: already in ${label}`);
    const membership: Membership = new Membership(name, options, {
      settings: this.settings,
      guard: this.guard,
      joined: () => {
        this.calls.release(membership);
      },
      ended: (error, isKnownToServer) => {
        this.#memberships.delete(label);
        this.calls.rejectWaiting(membership, error);
        if (isKnownToServer) this.#connection?.ask("_leave", [name.kind, name.id], this.#leaving.add(label));
      },
    });
    this.#memberships.set(label, membership);
    this.#fromServer.forget(name);
    if (this.#connection) membership.resume(this.#connection);
    await membership.ready;
    return this.#faceOf(membership);
  }

  resume(connection: Connection): void {
    this.#connection = connection;
    for (const membership of this.#memberships.values()) membership.resume(connection);
    this.#fromServer.resume();
  }

  suspend(): void {
    this.#connection = undefined;
    this.#leaving.clear();
    for (const membership of this.#memberships.values()) membership.suspend();
  }

  endAll(error: LappsError): void {
    for (const membership of this.#memberships.values()) membership.end(error, false);
  }

  receive(incoming: Incoming, connection: Connection): void {
    const name = { kind: incoming.room ?? "", id: String(incoming.id) };
    const label = labelOf(name);
    if (this.#leaving.has(label)) return;
    const membership = this.#memberships.get(label);
    if (membership) membership.receive(incoming, connection);
    else this.#fromServer.receive(name, incoming);
  }

  /** It needs no `this`, so it works behind a Proxy, as a client does. */
  #faceOf(membership: Membership): Room {
    const { name } = membership;
    const request = (kind: Request["kind"], method: string, params: unknown[], options: CallOptions) => {
      if (typeof method !== "string") throw new TypeError("a method's name is a string");
      checkParams(method, params);
      if (membership.error) throw membership.error;
      const cid = kind === "notification" ? 1 : undefined;
      const bytes = encodeRequest("_call", [name.kind, name.id, method, params], cid);
      const { timeoutMs = this.settings.timeoutMs } = options;
      return this.calls.add({ method, bytes, kind, timeoutMs, gate: membership });
    };
    return {
      ...name,
      get joined() {
        return membership.joined;
      },
      async call<Result>(method: string, params: unknown[] = [], options: CallOptions = {}) {
        check("call", options);
        return (await request(options.idempotent ? "idempotent" : "call", method, params, options)) as Result;
      },
      async notify(method, params = [], options = {}) {
        check("room.notify", options);
        await request("notification", method, params, options);
      },
      leave() {
        membership.leave();
      },
    };
  }
}
