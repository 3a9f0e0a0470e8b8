// One socket, from its opening to its end. Matches responses to requests, and notices when the peer has gone.

import { decodeIncoming, encodeRequest, IDS_NOTICE, RESPONSE, type Incoming } from "./codec.js";
import { LappsError } from "./errors.js";
import type { Settings } from "./options.js";
import type { Closure } from "./types.js";

export const NORMAL_CLOSURE = 1000;
export const PROTOCOL_ERROR = 1002;
export const BROKEN = 1006;
export const MISSED_MESSAGES = 1013;

/** Not a promise, whose reaction could run after the messages that follow the response. */
export type Answer = (error: LappsError | undefined, result?: unknown) => void;

interface Awaited {
  answer: Answer;
  deadline: number;
  id?: number;
}

interface Listener {
  opened(): void;
  notified(incoming: Incoming): void;
  ended(closure: Closure): void;
}

export class Connection {
  readonly #socket: WebSocket & { terminate?(): void };
  readonly #settings: Settings;
  readonly #listener: Listener;
  /** Oldest first. A request keeps its place after its timeout, as its response may yet come. */
  readonly #awaited: Awaited[] = [];
  #heartbeat?: ReturnType<typeof setInterval>;
  #hasHeard = false;
  #hasIds = false;
  #oldestAtLastBeat?: Awaited;

  constructor(address: string, settings: Settings, listener: Listener) {
    this.#settings = settings;
    this.#listener = listener;
    const socket = (this.#socket = new settings.WebSocket(address) as WebSocket);
    let failure = "the server cannot be reached, or has refused the connection or its login";
    socket.binaryType = "arraybuffer";
    socket.onopen = () => {
      failure = "the connection failed";
      this.#heartbeat = setInterval(() => {
        this.#beat();
      }, settings.heartbeatMs);
      listener.opened();
    };
    socket.onmessage = ({ data }) => {
      this.#receive(data);
    };
    // A browser does not say what went wrong. Node says it here, and React Native in the reason of the close.
    socket.onerror = (event: Event & { message?: string }) => {
      if (event.message) failure = event.message;
    };
    socket.onclose = ({ code, reason }) => {
      listener.ended({ code, reason: code === BROKEN && !reason ? failure : reason });
    };
  }

  /** False from the start of the closing handshake, when the socket would drop what it is given. */
  get isOpen(): boolean {
    return this.#socket.readyState === this.#socket.OPEN;
  }

  get bufferedBytes(): number {
    return this.#socket.bufferedAmount;
  }

  send(bytes: Uint8Array, awaited?: Awaited): void {
    if (!this.isOpen) return;
    if (awaited) this.#awaited.push(awaited);
    this.#socket.send(bytes as Uint8Array<ArrayBuffer>);
  }

  /** One of the client's own requests. If the connection ends first, there is no answer. */
  ask(method: string, params: unknown[], answer: Answer): void {
    this.send(encodeRequest(method, params), { answer, deadline: performance.now() + this.#settings.timeoutMs });
  }

  /** As if the server had closed it. */
  end(closure: Closure): void {
    this.#listener.ended(closure);
  }

  /** The listener hears nothing more. */
  close(isBroken: boolean): void {
    clearInterval(this.#heartbeat);
    this.#socket.onopen = this.#socket.onmessage = this.#socket.onclose = null;
    if (isBroken && this.#socket.terminate) this.#socket.terminate();
    else this.#socket.close(NORMAL_CLOSURE);
  }

  #receive(frame: unknown): void {
    this.#hasHeard = true;
    try {
      const incoming = decodeIncoming(frame);
      if (incoming.cid === IDS_NOTICE) {
        this.#hasIds = true;
        return;
      }
      if (incoming.cid !== RESPONSE) {
        this.#listener.notified(incoming);
        return;
      }
      const { error, result } = incoming;
      const awaited = this.#takeAwaited(incoming);
      if (!awaited) throw new TypeError("it answers no request");
      awaited.answer(error ? new LappsError(error.code, error.message, error.data) : undefined, result?.[0]);
    } catch (error) {
      const reason = `the server's message is not of the LAppS protocol: ${(error as Error).message}`;
      this.#listener.ended({ code: PROTOCOL_ERROR, reason });
    }
  }

  /** Unless the server has said that it sends ids back, all responses come in order. */
  #takeAwaited({ id }: Incoming): Awaited | undefined {
    const place = this.#hasIds ? this.#awaited.findIndex((awaited) => awaited.id === id) : 0;
    return place > 0 ? this.#awaited.splice(place, 1)[0] : place === 0 ? this.#awaited.shift() : undefined;
  }

  // A page sees no pings, so it has to ask; any answer will do, "no such method" too. A request that is under way
  // serves as the question, since another would only wait behind it.
  #beat(): void {
    const oldest = this.#awaited[0];
    if (this.#hasHeard) {
      this.#hasHeard = false;
    } else if (!oldest) {
      this.send(encodeRequest("_ping", []), { answer: () => undefined, deadline: 0 });
    } else if (oldest === this.#oldestAtLastBeat && oldest.deadline <= performance.now()) {
      this.#listener.ended({ code: BROKEN, reason: "the server does not answer" });
    }
    this.#oldestAtLastBeat = this.#awaited[0];
  }
}
