// The methods that the server may call, with `conn:call`.

import { encodeAnswer, type Incoming } from "./codec.js";
import type { Connection } from "./connection.js";
import { LappsError } from "./errors.js";

export type Handler = (...params: unknown[]) => unknown;

const UNKNOWN_METHOD = { code: -32601, message: "Method not found" };
const INTERNAL_ERROR = { code: -32603, message: "Internal error" };

export class Handlers {
  readonly #all = new Map<string | undefined, Handler>();

  constructor(private readonly report: (error: unknown) => void) {}

  add(method: string, handler: Handler): () => void {
    if (this.#all.has(method)) throw new TypeError(`handle: ${method} has a handler already`);
    this.#all.set(method, handler);
    return () => {
      if (this.#all.get(method) === handler) this.#all.delete(method);
    };
  }

  /** The answer goes to the connection that has asked, or nowhere. */
  async serve(connection: Connection, { id, method, params = [] }: Incoming): Promise<void> {
    const handler = this.#all.get(method);
    try {
      connection.send(encodeAnswer(id, handler ? { params: [await handler(...params)] } : { error: UNKNOWN_METHOD }));
    } catch (error) {
      const isRefusal = error instanceof LappsError && typeof error.code === "number";
      const refusal = isRefusal ? { code: Number(error.code), message: error.message } : INTERNAL_ERROR;
      connection.send(encodeAnswer(id, { error: refusal }));
      if (!isRefusal) this.report(error);
    }
  }
}
