-- What a handler of a durable room does outside its room. It waits for the room's commit, and is dropped without one.
local prelude = ... --[[@as lapps.AppPrelude]]
local jobs, errors, select, unpack, xpcall = prelude.jobs, prelude.errors, select, unpack, xpcall

local EFFECTS_MAX, NUMBER_MAX = 100000, 2 ^ 31 - 1

---@class lapps.Effects
local effects = {}

---The room whose handler each coroutine is running.
effects.rooms = setmetatable({}, { __mode = "k" }) ---@type table<thread, lapps.Room>

local rooms, batches, last_number = effects.rooms, {}, 0 ---@type table<thread, lapps.Room>, table[][], integer

---@return boolean
function effects.are_held()
  local room = rooms[jobs.current]
  return room ~= nil and room._is_strict
end

---While `effects.are_held`. The action must not wait.
---@param action function
---@param ... any
function effects.hold(action, ...)
  local room = rooms[jobs.current]
  local batch = room._effects or {}
  if #batch >= EFFECTS_MAX then
    prelude.checks.misuse("100000 publishes, sends and spawns are waiting for the end of this room's handler already")
  end
  room._effects, batch[#batch + 1] = batch, { n = select("#", ...) + 1, action, ... }
end

---At the end of a handler.
---@param room lapps.Room
---@return integer? number for `effects.settle`
function effects.take(room)
  if not room._effects then
    return nil
  end
  last_number = last_number % NUMBER_MAX + 1
  batches[last_number], room._effects = room._effects, nil
  return last_number
end

---@param number integer
---@param is_committed boolean
function effects.settle(number, is_committed)
  local batch = batches[number]
  batches[number] = nil
  for i = 1, is_committed and #batch or 0 do
    local ok, problem = xpcall(batch[i][1], errors.describe, unpack(batch[i], 2, batch[i].n))
    if not ok then
      errors.report("what a room's handler had left for its commit", problem)
    end
  end
end

return effects
