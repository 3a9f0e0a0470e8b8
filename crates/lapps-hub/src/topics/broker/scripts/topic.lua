-- Runs at the broker, so each operation on a topic is atomic. format.rs reads what it writes.
local head_key, history_key, presence_key = KEYS[1], KEYS[2], KEYS[3]
local operation, channel, tag, idle_ms = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local call, heard_ms = redis.call, idle_ms + 0 < HEARD_MS and HEARD_MS or idle_ms

if operation == "join" then
  call("HSET", presence_key, ARGV[5], ARGV[6])
  call("PEXPIRE", presence_key, heard_ms)
  if ARGV[7] == "1" then
    call(PUBLISH, channel, "j " .. ARGV[5]:match("^%x+ ") .. ARGV[6])
  end
  return 1
elseif operation == "leave" then
  -- Every node reports the users of a dead one, and once is enough. A node's own may have been evicted.
  if call("HDEL", presence_key, ARGV[5]) == 1 or ARGV[6] == "1" then
    call(PUBLISH, channel, "l " .. ARGV[5])
  end
  return 1
end

local position, base, bytes, closes = unpack(call("HMGET", head_key, "position", "base", "bytes", "closes"))
if not position then
  position, base, bytes, closes = tag .. "-0", tag .. "-0", 0, 0
  call("DEL", history_key)
  call("HSET", head_key, "position", position, "base", base, "bytes", bytes, "closes", closes)
  call("PEXPIRE", head_key, idle_ms)
end

---Gives a topic its time, which is longer while some node hears it.
---@param nodes integer
local function renew(nodes)
  local lifetime = nodes > 0 and heard_ms or idle_ms
  call("PEXPIRE", head_key, lifetime)
  call("PEXPIRE", history_key, lifetime)
end

---@param stamp string
---@param words string a code and a reason
local function close(stamp, words)
  renew(call(PUBLISH, channel, string.format("%sx %d %s", stamp, call("HINCRBY", head_key, "closes", 1), words)))
end

---@param text string a position
---@return number
local function number_of(text)
  return text:match("%d+$") + 0
end

---Whether the history leads from that position to the head. It is nil if the position is too old to tell.
---@param other string
---@return boolean?
local function leads_from(other)
  local place = number_of(other) - number_of(base)
  if place < 0 then
    return nil
  elseif place == 0 or other == position then
    return other == position or other == base
  end
  return (call("LINDEX", history_key, place - 1) or ""):match("^m (%S+)") == other
end

if operation == "close" then
  close(ARGV[5], ARGV[6])
  return 1
elseif operation == "renew" then
  renew(call("PUBSUB", NUMSUB, channel)[2])
  call("PEXPIRE", presence_key, heard_ms)
  return 1
elseif operation == "audit" then
  local is_kept = leads_from(ARGV[5])
  if is_kept or (is_kept == nil and ARGV[6] == "0") then
    return 1
  end
  -- With new tags the messages stay, and no client resumes across the one that was lost.
  local entries = call("LRANGE", history_key, 0, -1)
  call("DEL", history_key)
  bytes = 0
  for i = 1, #entries do
    local entry = entries[i]:gsub("^m %x+", "m " .. tag, 1)
    bytes = bytes + #entry
    call("RPUSH", history_key, entry)
  end
  position, base = position:gsub("^%x+", tag, 1), base:gsub("^%x+", tag, 1)
  call("HSET", head_key, "position", position, "base", base, "bytes", bytes)
  close("", "1013 messages were missed")
  return 0
end

-- What is left is `load`. It stops at the first part that has no room, and says how large that is.
local since, cursor, room, needed = ARGV[5], ARGV[6], ARGV[7] + 0, 0
local entries, users = {}, {}
if since ~= "done" then
  since = since ~= "" and leads_from(since) and since or base
  local skipped, count = number_of(since) - number_of(base), number_of(position) - number_of(base)
  local wanted = math.min(count - skipped, math.floor(room * count / (bytes + 1)) + 1)
  for _, entry in ipairs(wanted > 0 and call("LRANGE", history_key, skipped, skipped + wanted - 1) or {}) do
    if #entry > room then
      needed = #entry
      break
    end
    entries[#entries + 1], room = entry, room - #entry
  end
end
while cursor ~= "done" and needed == 0 do
  local next_cursor, found = unpack(call("HSCAN", presence_key, cursor, "COUNT", 8))
  local size = #table.concat(found) + 8 * #found
  if size > room then
    needed = size
    break
  end
  for i = 1, #found do
    users[#users + 1] = found[i]
  end
  cursor, room = next_cursor == "0" and "done" or next_cursor, room - size
end
return { position, closes + 0, since, entries, cursor, users, needed }
