/**
 * A number comes from the server. The rest are the client's own:
 * - `timeout`: no answer came in time. The method may still run.
 * - `disconnected`: the connection broke after the call was sent. The method may have run. In `onError`: attempts
 *   to connect keep failing.
 * - `overflow`: too much is waiting already. Nothing was sent.
 * - `closed`: the client has stopped for good.
 */
export type ErrorCode = number | "timeout" | "disconnected" | "overflow" | "closed";

export class LappsError extends Error {
  override readonly name = "LappsError";

  constructor(
    readonly code: ErrorCode,
    message: string,
    /** The third argument of the server's `app.fail`. */
    readonly data?: unknown,
  ) {
    super(message);
  }
}
