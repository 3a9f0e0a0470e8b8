-- Runs at the broker, and publishes one or more messages to a topic. A call into the broker costs more than all the Lua
-- around it, so the usual message makes four.
local head_key, history_key = KEYS[1], KEYS[2]
local channel, tag, period, idle_ms, count_max, stamp = ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5] + 0, ARGV[6]
local call = redis.call

local head = call("HMGET", head_key, "position", "base", "bytes", "period")
local position, base, bytes = head[1], head[2], head[3]
-- The keys' lifetimes have room for one period, and so are renewed once in each.
local must_renew = head[4] ~= period
if not position then
  position, base, bytes, must_renew = tag .. "-0", tag .. "-0", 0, true
  call("DEL", history_key)
  call("HSET", head_key, "closes", "0")
end

local before, number, entries, added = position, position:match("%d+$") + 0, {}, 0
for i = 1, #ARGV - 6 do
  position = string.format("%s-%d", tag, number + i)
  local entry = "m " .. position .. ARGV[6 + i]
  entries[i], added = entry, added + #entry
end

if count_max == 0 then
  if base ~= before then
    call("DEL", history_key)
  end
  base, bytes = position, 0
else
  local count = call("RPUSH", history_key, unpack(entries))
  if count == #entries then
    base, bytes, must_renew = before, 0, true
  end
  bytes = bytes + added
  -- The list may be an eighth too long, so that several messages leave it with one call.
  local excess = count > count_max * 1.125 and count - count_max or 0
  while excess > 0 or (bytes > HISTORY_BYTES_MAX and count > 1) do
    local oldest = call("LPOP", history_key, math.max(excess, 1))
    for i = 1, #oldest do
      bytes = bytes - #oldest[i]
    end
    base, count, excess = oldest[#oldest]:match("^m (%S+)"), count - #oldest, 0
  end
end

call("HSET", head_key, "position", position, "base", base, "bytes", string.format("%d", bytes), "period", period)
local nodes = 0
for i = 1, #entries do
  nodes = call(PUBLISH, channel, stamp .. entries[i])
end
if must_renew then
  local lifetime = nodes > 0 and idle_ms + 0 < HEARD_MS and HEARD_MS or idle_ms
  call("PEXPIRE", head_key, lifetime)
  call("PEXPIRE", history_key, lifetime)
end
return position
