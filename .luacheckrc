local built_in = {
  "bcast",
  "cws",
  "instance_id",
  "mqr",
  "murmur",
  "must_stop",
  "nap",
  "nljson",
  "pam_auth",
  "time",
  "ws",
}

std = "luajit"
max_line_length = 120
read_globals = built_in
exclude_files = { "target", "**/node_modules" }

-- Definitions for the language server: they declare the globals, with functions that have no bodies.
files["crates/lapps-lua/types"] = { globals = built_in, unused = false, unused_args = false }

-- They run at the broker.
files["crates/lapps-rooms/src/store"] = {
  globals = { "ARGV", "KEYS", "redis", "DUE_COUNT_MAX", "POSTPONE_MS", "CHECK_MS" },
}
files["crates/lapps-hub/src/topics/broker/scripts"] = {
  globals = {
    "ARGV", "KEYS", "redis", "PUBLISH", "NUMSUB",
    "HISTORY_BYTES_MAX", "HEARD_MS", "LEASE_MS", "NODES_MS", "TASK_RECORD_MS",
  },
}
