-- Runs at the broker: writes one room for broker_import.rs. Its entries gather under other keys, and take their place
-- with the record in one step.
local operation, room, replaces, ended, epoch, due, state, alarms, count, bytes = unpack(ARGV, 1, 10)
local due_key, epoch_key, record_key, values_key, names_key, new_values_key, new_names_key = unpack(KEYS, 1, 7)
local call = redis.call
local EXPIRY_SECONDS = 120

for i = operation == "gather" and 2 or 11, #ARGV, 2 do
  call("HSET", new_values_key, ARGV[i], ARGV[i + 1])
  call("ZADD", new_names_key, 0, ARGV[i])
end
if operation == "gather" then
  call("EXPIRE", new_values_key, EXPIRY_SECONDS)
  call("EXPIRE", new_names_key, EXPIRY_SECONDS)
  return { "gathered" }
end

local format, old_epoch, holder = unpack(call("HMGET", record_key, "format", "epoch", "holder"))
local refusal
if format and format ~= "1" then
  refusal = { "format", format }
elseif format and replaces ~= "1" then
  refusal = { "exists" }
elseif holder and not ended:find("," .. holder .. ",", 1, true) then
  refusal = { "held" }
elseif call("HLEN", new_values_key) ~= tonumber(count) or call("ZCARD", new_names_key) ~= tonumber(count) then
  refusal = { "lost" }
end
if refusal then
  call("UNLINK", new_values_key, new_names_key)
  return refusal
end

call("UNLINK", record_key, values_key, names_key)
for new_key, key in pairs(count ~= "0" and { [new_values_key] = values_key, [new_names_key] = names_key } or {}) do
  call("RENAME", new_key, key)
  call("PERSIST", key)
end
-- No owner has had this epoch, so one that was only stalled can write no more.
epoch = string.format("%d", math.max(epoch + 0, (old_epoch or 0) + 1, (call("GET", epoch_key) or 0) + 1))
call("SET", epoch_key, epoch)
call("HSET", record_key, "format", "1", "epoch", epoch, "serial", 0, "token", 0, "durable", "1", "bytes", bytes,
  "state", state, "alarms", alarms)
if due == "" then
  call("ZREM", due_key, room)
else
  call("ZADD", due_key, due, room)
end
return { "put" }
