export { Client } from "./client.js";
export { LappsError, type ErrorCode } from "./errors.js";
// Not `export type *`, which TypeScript 4 cannot read.
export * from "./types.js";
