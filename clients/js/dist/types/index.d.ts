export { Client } from "./client.js";
export { LappsError, type ErrorCode } from "./errors.js";
export * from "./types.js";
