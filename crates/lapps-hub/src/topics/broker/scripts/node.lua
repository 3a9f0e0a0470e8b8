-- Runs at the broker: which nodes live, and which of them runs a task. Only the broker's clock counts.
local operation, call = ARGV[1], redis.call

if operation == "claim" or operation == "release" then
  local key, record, replaceable = KEYS[1], ARGV[2], ARGV[3]
  local found = call("GET", key) or record
  if found ~= record and found ~= replaceable then
    return found
  elseif operation == "claim" then
    call("SET", key, record, "PX", TASK_RECORD_MS)
  else
    call("DEL", key)
  end
  return record
end

-- A task begins, or runs for a due time. Gives its epoch, and the time up to which it had run before.
if operation == "begin" or operation == "due" then
  local key, time, clock = KEYS[1], tonumber(ARGV[2]) or 0, call("TIME")
  local record = call("HMGET", key, "epoch", "covered")
  local epoch, covered = tonumber(record[1]) or 0, tonumber(record[2]) or operation == "begin" and time or 0
  if operation == "begin" then
    epoch, time = math.max(epoch + 1, clock[1] * 1000 + math.floor(clock[2] / 1000)), covered
  end
  call("HSET", key, "epoch", string.format("%d", epoch), "covered", string.format("%d", math.max(time, covered)))
  call("EXPIRE", key, ARGV[3])
  return string.format("%d %d", epoch, covered)
end

-- "host" is a beat of a node that takes new rooms.
local nodes_key, epochs_key, hosts_key, node = KEYS[1], KEYS[2], KEYS[3], ARGV[2]
if operation ~= "beat" and operation ~= "host" then
  if operation == "resign" or call("PUBSUB", NUMSUB, ARGV[3])[2] == 0 then
    call("ZREM", nodes_key, node)
    call("HDEL", epochs_key, node)
  end
  return 1
end

local time = call("TIME")
local now_ms = time[1] * 1000 + math.floor(time[2] / 1000)
call("ZREMRANGEBYSCORE", nodes_key, "-inf", now_ms)
if call("ZADD", nodes_key, now_ms + LEASE_MS, node) == 1 or call("HEXISTS", epochs_key, node) == 0 then
  -- Counted from the time, so that epochs still rise after the broker has lost its data.
  local epoch = string.format("%d", math.max((call("HGET", epochs_key, "last") or 0) + 1, time[1] * 1e6 + time[2]))
  call("HSET", epochs_key, "last", epoch, node, epoch .. " " .. ARGV[3])
end
call("PEXPIRE", nodes_key, NODES_MS)
call("PEXPIRE", epochs_key, NODES_MS)
call(operation == "host" and "SADD" or "SREM", hosts_key, node)
call("PEXPIRE", hosts_key, NODES_MS)

local records, fields, live = {}, call("HGETALL", epochs_key), {}
for i = 1, #fields, 2 do
  records[fields[i]] = fields[i + 1]
end
for i, each in ipairs(call("ZRANGE", nodes_key, 0, -1)) do
  live[i], records[each] = each .. " " .. (records[each] or ""), nil
end
for i = 1, #fields, 2 do
  if records[fields[i]] and fields[i] ~= "last" then
    call("HDEL", epochs_key, fields[i])
  end
end

local summary = { "hosts", string.format("%d", time[1] * 1e6 + time[2]), records.last }
for _, host in ipairs(call("SMEMBERS", hosts_key)) do
  if call("ZSCORE", nodes_key, host) then
    summary[#summary + 1] = host
  else
    call("SREM", hosts_key, host)
  end
end
live[#live + 1] = table.concat(summary, " ")
return live
