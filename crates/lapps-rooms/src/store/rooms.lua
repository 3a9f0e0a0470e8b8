-- Runs at the broker: one operation of store/operation.rs, in format 1. An argument of "-" is absent, and one that may
-- hold any bytes has a "+" in front.
local operation, call = ARGV[1], redis.call
local due_key, epoch_key, record_key, values_key, names_key = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]
local FORMAT = "1"

---@param number number
---@return string
local function digits(number)
  return string.format("%d", number)
end

if operation == "inspect" then
  local persistence, memory = redis.pcall("INFO", "persistence"), redis.pcall("INFO", "memory")
  return type(memory) == "string" and persistence .. memory or ""
elseif operation == "due" then
  local by, prefix = ARGV[2], ARGV[3]
  local rooms = call("ZRANGE", due_key, "-inf", by, "BYSCORE", "LIMIT", 0, DUE_COUNT_MAX)
  for _, room in ipairs(rooms) do
    local record = call("HMGET", prefix .. room, "durable", "holder", "epoch")
    if record[3] then
      call("ZADD", due_key, digits(by + ((record[1] == "1" or not record[2]) and POSTPONE_MS or CHECK_MS)), room)
    else
      call("ZREM", due_key, room)
    end
  end
  return rooms
end

local room = ARGV[2]
local format, epoch, serial, holder, token, durable, bytes, exporter =
  unpack(call("HMGET", record_key, "format", "epoch", "serial", "holder", "token", "durable", "bytes", "export"))
if format and format ~= FORMAT then
  return { "format", format }
end

if operation == "claim" then
  local claimant, own_token, replaces, is_durable, now, room_for = unpack(ARGV, 3, 8)
  if holder ~= claimant or token ~= own_token then
    if holder and holder ~= replaces and holder:match("^%x+") ~= claimant:match("^%x+") then
      return { "held", holder }
    elseif holder and durable ~= "1" then
      call("UNLINK", record_key, values_key, names_key)
      bytes = false
    elseif holder then
      call("HDEL", record_key, "members")
    end
    epoch = digits(math.max(now + 0, (epoch or 0) + 1, (call("GET", epoch_key) or 0) + 1))
    durable, bytes = (durable == "1" or is_durable == "1") and "1" or "0", bytes or "0"
    call("SET", epoch_key, epoch)
    call("HSET", record_key, "format", FORMAT, "epoch", epoch, "serial", 0, "holder", claimant, "token", own_token,
      "durable", durable, "bytes", bytes)
    if durable == "0" then
      call("ZADD", due_key, digits(now + CHECK_MS), room)
    end
  end
  local image = call("HMGET", record_key, "state", "alarms", "members")
  local state, alarms, members = image[1] or "", image[2] or "", image[3] or ""
  if #state + #alarms + #members > tonumber(room_for) then
    return { "large", #state + #alarms + #members }
  end
  return { "claimed", epoch, durable, bytes, state, alarms, members }
elseif epoch ~= ARGV[3] then
  return { "deposed" }
elseif operation == "read" then
  local first, behind, count, is_reversed, room_for = "[" .. ARGV[4], "(" .. ARGV[5], ARGV[6], ARGV[7], ARGV[8]
  local names = is_reversed == "1" and call("ZRANGE", names_key, behind, first, "BYLEX", "REV", "LIMIT", 0, count)
    or call("ZRANGE", names_key, first, behind, "BYLEX", "LIMIT", 0, count)
  local page, size = { "page", #names == tonumber(count) and 1 or 0 }, 0
  for i, name in ipairs(names) do
    local value = call("HGET", values_key, name) or ""
    size = size + #name + #value
    if size > tonumber(room_for) then
      page[2] = 1
      return i == 1 and { "large", size } or page
    end
    page[2 * i + 1], page[2 * i + 2] = name, value
  end
  return page
end

local own_serial, committer, is_durable, clears, state, alarms, due, members = unpack(ARGV, 4, 11)
if serial == own_serial then
  return { "committed", bytes }
elseif serial + 1 ~= tonumber(own_serial) then
  return { "deposed" }
end
-- An export is reading the entries as they were when it began. See transfer/export.lua.
if exporter then
  local kept_key, queue_key = record_key:gsub("record", "kept", 1), record_key:gsub("record", "queue", 1)
  if clears == "1" or call("EXISTS", kept_key, queue_key) < 2 then
    call("HDEL", record_key, "export")
  else
    for i = 12, #ARGV, 2 do
      local old = call("HGET", values_key, ARGV[i])
      call("HSETNX", kept_key, ARGV[i], old and "+" .. old or "-")
      call("ZADD", queue_key, 0, ARGV[i])
    end
  end
end
if clears == "1" then
  call("UNLINK", values_key, names_key)
  bytes = 0
end
for i = 12, #ARGV, 2 do
  local name, value = ARGV[i], ARGV[i + 1]
  local old_length = call("HSTRLEN", values_key, name)
  if value == "-" then
    bytes = bytes - call("ZREM", names_key, name) * (#name + old_length)
    call("HDEL", values_key, name)
  else
    bytes = bytes + call("ZADD", names_key, 0, name) * #name + #value - 1 - old_length
    call("HSET", values_key, name, value:sub(2))
  end
end
local fields = { "serial", own_serial, "holder", committer, "bytes", digits(bytes) }
for name, value in pairs({ state = state, alarms = alarms, members = members }) do
  if value ~= "-" then
    fields[#fields + 1], fields[#fields + 2] = name, value:sub(2)
  end
end
if is_durable == "1" and durable ~= "1" then
  fields[#fields + 1], fields[#fields + 2] = "durable", "1"
end
call("HSET", record_key, unpack(fields))
if due == "never" then
  call("ZREM", due_key, room)
elseif due ~= "-" then
  call("ZADD", due_key, due, room)
end
if members ~= "-" then
  call("HDEL", record_key, "holder")
  if bytes + #members - 1 + call("HSTRLEN", record_key, "state") + call("HSTRLEN", record_key, "alarms") == 0 then
    call("UNLINK", record_key)
    call("ZREM", due_key, room)
  end
end
return { "committed", digits(bytes) }
