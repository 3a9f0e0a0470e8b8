---@meta
-- What broker.rs writes into the script's text.

DUE_COUNT_MAX, POSTPONE_MS, CHECK_MS = 0, 0, 0
