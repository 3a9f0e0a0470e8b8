-- The turn of one handler in its room: what it may call, and how a strict room takes it back.
local prelude = ... --[[@as lapps.AppPrelude]]
local checks, jobs, running, type = prelude.checks, prelude.jobs, prelude.effects.rooms, type

---The fields without `_` are the script's.
---@class lapps.Room
---@field id string
---@field epoch integer
---@field state any
---@field members lapps.Member[]
---@field store table
---@field _kind lapps.Kind
---@field _number integer? the host's, until the room has left this Lua state
---@field _is_strict boolean
---@field _saved string the state as the host has it
---@field _undo function[]? what takes the running handler back, besides the state
---@field _effects table[]?
---@field _destroys boolean?
---@field _alarms table<string, lapps.Alarm>?
---@field _alarm_at number? that of the first
---@field _has_new_alarms boolean?
---@field _seats table<integer, lapps.Member>?
---@field _users table<string, lapps.Member>? in a room with `grace`
---@field _away lapps.Absences?
---@field _receipts integer? how many there have been, once that is known

---@class lapps.Turn
local turn = {}

---@param room any
---@param name string the script's call
---@return integer number the room's
function turn.number_of(room, name)
  if type(room) ~= "table" or not room._kind then
    checks.misuse("call it with a colon, as in " .. name .. "(...)")
  elseif running[jobs.current] ~= room then
    checks.misuse(name .. " works only in the room's own handlers; from elsewhere, use Kind:get(id):send(name, ...)")
  end
  return room._number or checks.misuse(name .. ": this handler has outlasted its room") --[[@as integer]]
end

---@param room lapps.Room
---@param undo function
function turn.on_failure(room, undo)
  local all = room._undo or {}
  room._undo, all[#all + 1] = all, undo
end

---@param room lapps.Room
function turn.undo(room)
  local all = room._undo
  room._undo = nil
  for i = all and #all or 0, 1, -1 do
    ---@cast all -?
    all[i]()
  end
end

return turn
