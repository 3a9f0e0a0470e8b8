// A database for the test, started as the benchmark starts its own.

import { startPostgres as start } from "../../bench/lib/databases.js";
import { allowedCpus, freePort, stop } from "../../bench/lib/processes.js";

/** Gives its URL. */
export async function startPostgres(t, schema = "") {
  const { child, variables } = await start(allowedCpus(), await freePort(), schema);
  t.after(() => stop(child));
  return variables.DATABASE_URL;
}
