// The program's calls and notifications, from when they are made until they are settled. They outlive connections.

import type { Connection } from "./connection.js";
import { LappsError } from "./errors.js";
import type { Settings } from "./options.js";

/** Holds a room's calls back while the client is not a member. */
export interface Gate {
  readonly isOpen: boolean;
  /** Whether a call that has got this error is to wait for the gate, and be sent again. */
  shouldRepeat(error: LappsError, isIdempotent: boolean): boolean;
}

export interface Request {
  method: string;
  bytes: Uint8Array;
  timeoutMs: number;
  kind: "call" | "idempotent" | "notification";
  gate?: Gate;
  /** The one in its bytes. */
  id?: number;
}

interface Call extends Request {
  deadline: number;
  isSent: boolean;
  settle(error?: Error, result?: unknown): void;
}

export class Calls {
  /** In the order in which they were made. */
  readonly #pending = new Set<Call>();
  /** Of the calls that are not sent yet, or may be sent again. */
  #keptBytes = 0;
  /** Calls that have timed out, but still hold their place on the connection. */
  #abandoned = 0;
  #connection?: Connection;

  constructor(private readonly settings: Settings) {}

  add(request: Request): Promise<unknown> {
    const { method, bytes, timeoutMs } = request;
    const { maxPending, maxBufferedBytes } = this.settings;
    if (this.#pending.size + this.#abandoned >= maxPending) {
      throw new LappsError("overflow", `${method}: ${maxPending} calls are waiting already (maxPending)`);
    }
    if (Math.max(this.#keptBytes, this.#connection?.bufferedBytes ?? 0) + bytes.length > maxBufferedBytes) {
      throw new LappsError("overflow", `${method}: over ${maxBufferedBytes} bytes to send (maxBufferedBytes)`);
    }
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => {
        if (call.isSent) this.#abandoned++;
        const state = call.isSent ? "no answer" : this.#connection && call.gate ? "not joined again" : "no connection";
        call.settle(new LappsError("timeout", `${method}: ${state} within ${timeoutMs} ms`));
      }, timeoutMs);
      const call: Call = {
        ...request,
        deadline: performance.now() + timeoutMs,
        isSent: false,
        settle: (error, result) => {
          clearTimeout(timer);
          this.#pending.delete(call);
          this.#forgetBytes(call);
          if (error) reject(error);
          else resolve(result);
        },
      };
      this.#pending.add(call);
      this.#keptBytes += bytes.length;
      this.#send(call);
    });
  }

  resume(connection: Connection): void {
    this.#connection = connection;
    for (const call of this.#pending) this.#send(call);
  }

  suspend(): void {
    this.#connection = undefined;
    this.#abandoned = 0;
    for (const call of this.#pending) {
      if (call.isSent && call.kind === "call") {
        call.settle(new LappsError("disconnected", `${call.method}: the connection ended before the answer`));
      }
      call.isSent = false;
    }
  }

  rejectAll(error: LappsError): void {
    for (const call of this.#pending) call.settle(error);
  }

  release(gate: Gate): void {
    for (const call of this.#pending) if (call.gate === gate) this.#send(call);
  }

  /** Those that have been sent get their answers, but are not sent again. */
  rejectWaiting(gate: Gate, error: Error): void {
    for (const call of this.#pending) {
      if (call.gate !== gate) continue;
      if (call.isSent) call.kind = "call";
      else call.settle(error);
    }
  }

  #send(call: Call): void {
    if (!this.#connection?.isOpen || call.isSent || call.gate?.isOpen === false) return;
    if (call.kind === "notification") {
      this.#connection.send(call.bytes);
      call.settle();
      return;
    }
    call.isSent = true;
    this.#connection.send(call.bytes, {
      id: call.id,
      deadline: call.deadline,
      answer: (error, result) => {
        if (!this.#pending.has(call)) this.#abandoned--;
        else if (error && call.gate?.shouldRepeat(error, call.kind === "idempotent")) call.isSent = false;
        else call.settle(error, result);
      },
    });
    if (call.kind === "call" && !call.gate) this.#forgetBytes(call);
  }

  #forgetBytes(call: Call): void {
    this.#keptBytes -= call.bytes.length;
    call.bytes = new Uint8Array();
  }
}
