-- Runs at the broker: reads one room for broker_export.rs.
--
-- While a record has `export`, each commit of rooms.lua puts the name of an entry that it changes in `queue`, and its
-- first value in `kept`. Both always have the name "", which no entry has, so that they keep their expiry.
local operation, room, token, after = unpack(ARGV, 1, 4)
local due_key, record_key, values_key, names_key, kept_key, queue_key = unpack(KEYS, 1, 6)
local call = redis.call
local WHOLE_BYTES_MAX, PAGE_BYTES_MAX, PAGE_COUNT_MAX, EXPIRY_SECONDS = 65536, 1048576, 500, 30

local format, durable, epoch, bytes, exporter =
  unpack(call("HMGET", record_key, "format", "durable", "epoch", "bytes", "export"))
exporter = exporter and call("HGET", kept_key, "") == exporter and call("EXISTS", queue_key) == 1 and exporter

local function prolong()
  call("EXPIRE", kept_key, EXPIRY_SECONDS)
  call("EXPIRE", queue_key, EXPIRY_SECONDS)
end

---@param key string
---@return string[]
local function next_names(key)
  return call("ZRANGE", key, "(" .. after, "+", "BYLEX", "LIMIT", 0, PAGE_COUNT_MAX)
end

if operation == "page" then
  if exporter ~= token then
    return { "lost" }
  end
  -- The queue merges the names that are there with those that were. Lua would compare them by the locale.
  call("ZREMRANGEBYLEX", queue_key, "(", "[" .. after)
  for _, name in ipairs(next_names(names_key)) do
    call("ZADD", queue_key, 0, name)
  end
  local names = next_names(queue_key)
  if #names == 0 then
    call("HDEL", record_key, "export")
    call("UNLINK", kept_key, queue_key)
    return { "done" }
  end
  local page, size = { "page" }, 0
  for _, name in ipairs(names) do
    local kept = call("HGET", kept_key, name)
    page[2] = name
    if kept ~= "-" then
      local value = kept and kept:sub(2) or call("HGET", values_key, name)
      page[#page + 1], page[#page + 2], size = name, value, size + #name + #value
    end
    if size > PAGE_BYTES_MAX then
      break
    end
  end
  prolong()
  return page
elseif format and format ~= "1" then
  return { "format", format }
elseif durable ~= "1" then
  return { "none" }
elseif operation == "whole" then
  local size = bytes + call("HSTRLEN", record_key, "state") + call("HSTRLEN", record_key, "alarms")
  if size > WHOLE_BYTES_MAX or call("ZCARD", names_key) > PAGE_COUNT_MAX then
    return { "large" }
  end
elseif exporter and exporter ~= token then
  return { "busy" }
else
  call("UNLINK", kept_key, queue_key)
  call("HSET", kept_key, "", token)
  call("ZADD", queue_key, 0, "")
  call("HSET", record_key, "export", token)
  prolong()
end

local image = call("HMGET", record_key, "state", "alarms")
local reply = { "room", epoch, call("ZSCORE", due_key, room) or "", image[1] or "", image[2] or "" }
for _, name in ipairs(operation == "whole" and next_names(names_key) or {}) do
  reply[#reply + 1], reply[#reply + 2] = name, call("HGET", values_key, name)
end
return reply
