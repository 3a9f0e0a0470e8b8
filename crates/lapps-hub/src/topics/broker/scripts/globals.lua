---@meta
-- What the broker gives a script.

KEYS = {} ---@type string[]
ARGV = {} ---@type string[]
redis = {} ---@type { call: (fun(...: any): any), pcall: fun(...: any): any }

-- What commands.rs writes into its text.
PUBLISH, NUMSUB = "", ""
HISTORY_BYTES_MAX, HEARD_MS, LEASE_MS, NODES_MS, TASK_RECORD_MS = 0, 0, 0, 0, 0
