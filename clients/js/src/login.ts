// Keeps the login of one connection from expiring.

import { Backoff } from "./backoff.js";
import type { Connection } from "./connection.js";
import { LONGEST_TIMER_MS, type Settings } from "./options.js";

const UNAUTHORIZED = 401;
const FIRST_SERVER_ERROR = 500;
const INTERNAL_ERROR = -32603;
const SHORTEST_WAIT_MS = 250;

export async function tokenOf({ token }: Settings): Promise<string | undefined> {
  if (typeof token !== "function") return token;
  const fresh: unknown = await token();
  if (typeof fresh !== "string") throw new TypeError("the option token must give a string");
  return fresh;
}

export class Login {
  readonly #backoff: Backoff;
  #timer?: ReturnType<typeof setTimeout>;
  #isStopped = false;

  constructor(
    private readonly connection: Connection,
    private readonly settings: Settings,
    private readonly report: (error: unknown) => void,
  ) {
    this.#backoff = new Backoff(settings);
  }

  /** Tokens are opaque here, so the first one is presented too: the answer says when it expires. */
  present(token: string | undefined): void {
    this.connection.ask("_refresh", [token], (error, result) => {
      if (error) {
        const code = Number(error.code);
        if (code === UNAUTHORIZED || code === INTERNAL_ERROR || code >= FIRST_SERVER_ERROR) this.#renewIn();
        this.report(error);
        return;
      }
      const { exp, expires_in } = (result ?? {}) as { exp?: number; expires_in?: number };
      if (typeof exp !== "number") return;
      // Only a server that is too old to send `expires_in` leaves it to the clock here, which may be wrong.
      const leftSeconds = expires_in ?? exp - Date.now() / 1000;
      // Half of that leaves time to try again, and allows for a source that caches its token.
      const halfMs = (leftSeconds * 1000) / 2;
      if (halfMs > 0) this.#backoff.reset();
      this.#renewIn(halfMs > 0 ? Math.min(Math.max(halfMs, SHORTEST_WAIT_MS), LONGEST_TIMER_MS) : undefined);
    });
  }

  stop(): void {
    this.#isStopped = true;
    clearTimeout(this.#timer);
  }

  #renewIn(delayMs = this.#backoff.nextMs()): void {
    if (this.#isStopped) return;
    this.#timer = setTimeout(() => {
      tokenOf(this.settings).then(
        (token) => {
          this.present(token);
        },
        (error: unknown) => {
          this.#renewIn();
          this.report(error);
        },
      );
    }, delayMs);
  }
}
