-- The alarms of a room. The host knows only the time of the first.
local prelude = ... --[[@as lapps.AppPrelude]]
local checks, packing, turn, now = prelude.checks, prelude.packing, prelude.turn, prelude.native.now
local next, type, min = next, type, math.min

local DATA_BYTES_MAX = 64 * 1024

-- An alarm whose handler fails runs again after a second, and then after twice as long each time, up to this.
local LAST_BACK_OFF = 3600

local TIME = checks.rule("a time as app.now() gives it, or nil", function(value)
  return value == nil or type(value) == "number" and value >= 0 and value < 2 ^ 40
end)

---It is never changed, only replaced.
---@class lapps.Alarm
---@field at number
---@field data string
---@field failures integer

---@class lapps.Alarms
local alarms = {}

---@param room lapps.Room
---@return string? name that of the first
local function find_first(room)
  local first, time = nil, nil
  for name, alarm in next, room._alarms or {} do
    if not time or alarm.at < time or alarm.at == time and name < first then
      first, time = name, alarm.at
    end
  end
  room._alarm_at = time
  return first
end

---@param room lapps.Room
---@param name string
---@param alarm lapps.Alarm?
local function put(room, name, alarm)
  room._alarms, room._has_new_alarms = room._alarms or {}, true
  room._alarms[name] = alarm
  find_first(room)
end

---@param room lapps.Room
---@param name string
---@param alarm lapps.Alarm?
local function replace(room, name, alarm)
  local old = room._alarms and room._alarms[name]
  if old or alarm then
    if room._is_strict then
      turn.on_failure(room, function()
        put(room, name, old)
      end)
    end
    put(room, name, alarm)
  end
end

---`room:alarm`.
---@param room lapps.Room
---@param name any
---@param at any
---@param data any
function alarms.set(room, name, at, data)
  turn.number_of(room, "room:alarm")
  checks.argument("room:alarm: the name", name, checks.string)
  checks.argument("room:alarm: the time", at, TIME)
  if not at then
    replace(room, name, nil)
    return
  elseif not room._kind.alarms[name] then
    checks.misuse("room:alarm: the `alarms` of this room have no function " .. checks.show(name))
  end
  local bytes = checks.insist("room:alarm: the data", packing.pack(data))
  if #bytes > DATA_BYTES_MAX then
    checks.misuse("room:alarm: the data may have 64 KiB; keep more in room.store")
  end
  replace(room, name, { at = at, data = bytes, failures = 0 })
end

---@param room lapps.Room
---@return string? name
---@return lapps.Alarm?
function alarms.take_due(room)
  local name = find_first(room)
  if name and room._alarm_at <= now() then
    local alarm = room._alarms[name]
    put(room, name, nil)
    return name, alarm
  end
end

---For one that has been taken, and has failed. An alarm that its handler has set meanwhile stays in its place.
---@param room lapps.Room
---@param name string
---@param alarm lapps.Alarm
function alarms.put_off(room, name, alarm)
  local at = now() + min(2 ^ alarm.failures, LAST_BACK_OFF)
  put(room, name, room._alarms[name] or { at = at, data = alarm.data, failures = alarm.failures + 1 })
end

---@param room lapps.Room
---@return string
function alarms.pack(room)
  room._has_new_alarms = nil
  return packing.tree(room._alarms or {}) --[[@as string]]
end

---@param room lapps.Room
---@param bytes string
function alarms.unpack(room, bytes)
  room._alarms = bytes ~= "" and packing.restore(bytes) or nil
  find_first(room)
end

return alarms
