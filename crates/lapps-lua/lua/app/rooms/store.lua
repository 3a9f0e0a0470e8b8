-- `room.store`, and the answers that a room keeps for calls with a key. The first byte of a key says which it is.
local prelude = ... --[[@as lapps.AppPrelude]]
local calls, checks, packing, turn = prelude.calls, prelude.checks, prelude.packing, prelude.turn
local insist, resolve, check_wait = checks.insist, prelude.answers.resolve, prelude.clients.check_wait
local getmetatable, setmetatable, tonumber, tostring = getmetatable, setmetatable, tonumber, tostring
local byte, char, sub = string.byte, string.char, string.sub

local SCRIPT, ANSWER, RING, COUNT = "s", "a", "r", "c"
local KEY_BYTES_MAX, VALUE_BYTES_MAX, RECEIPTS_MAX = 1024, 4 * 1024 * 1024, 10000

local LIST_OPTIONS = {
  after = checks.string,
  reverse = checks.boolean,
  limit = checks.rule("a whole number from 1 to 10000", prelude.clients.POOL_SIZE.holds),
}
local USUAL_LIMIT = 1000

---@class lapps.Stores
local stores = {}

local Store = {}
Store.__index = Store

---@param room lapps.Room
---@return table
function stores.of(room)
  return setmetatable({ _room = room }, Store)
end

---@param name string the script's call
---@param number integer the room's
---@param first string
---@param behind string the first key that is not wanted
---@param count integer
---@param is_reversed boolean?
---@return any[] page the key up to which it has read or false, and then keys and values in turn
local function read(name, number, first, behind, count, is_reversed)
  check_wait(name)
  local page = resolve(name, calls.room_read(number, first, behind, count, is_reversed))
  if not page then
    -- The host has logged why. Only a strict room takes back what the handler has done so far.
    prelude.errors.refuse(prelude.effects.are_held() and 503 or 504, "the room's store is not available")
  end
  return page
end

---@param name string the script's call
---@param number integer the room's
---@param key string
---@return string?
local function get(name, number, key)
  return read(name, number, key, key .. "\0", 1)[3]
end

---@param store any
---@param name string the script's call
---@param key any
---@return integer number the room's
local function check(store, name, key)
  local number = turn.number_of(getmetatable(store) == Store and store._room, name)
  checks.argument(name .. ": the key", key, checks.string)
  if #key > KEY_BYTES_MAX then
    checks.misuse(name .. ": a key may have 1024 bytes")
  end
  return number
end

---@param key any
---@return any
function Store:get(key)
  local bytes = get("room.store:get", check(self, "room.store:get", key), SCRIPT .. key)
  return bytes and (packing.unpack(bytes))
end

---@param key any
---@param value any
function Store:put(key, value)
  local number = check(self, "room.store:put", key)
  local bytes = value ~= nil and insist("room.store:put: the value", packing.pack(value)) or nil
  if bytes and #bytes > VALUE_BYTES_MAX then
    checks.misuse("room.store:put: a value may have 4 MiB")
  end
  insist("room.store:put", calls.room_write(number, SCRIPT .. key, bytes))
end

---@param key any
function Store:delete(key)
  insist("room.store:delete", calls.room_write(check(self, "room.store:delete", key), SCRIPT .. key))
end

---@param prefix string whose first byte is not 255
---@return string key the first that comes after all with this prefix
local function end_of(prefix)
  local last = #prefix
  while byte(prefix, last) == 255 do
    last = last - 1
  end
  return sub(prefix, 1, last - 1) .. char(byte(prefix, last) + 1)
end

---@param prefix any
---@param options any
---@return {key: string, value: any}[]
function Store:list(prefix, options)
  prefix = prefix == nil and "" or prefix
  local number, entries = check(self, "room.store:list", prefix), prelude.app.array()
  options = checks.options("room.store:list", options, LIST_OPTIONS)
  local first, behind, limit = SCRIPT .. prefix, end_of(SCRIPT .. prefix), options.limit or USUAL_LIMIT
  local last = options.after and SCRIPT .. options.after
  repeat
    if last and options.reverse then
      behind = last < behind and last or behind
    elseif last then
      first = last >= first and last .. "\0" or first
    end
    local page = read("room.store:list", number, first, behind, limit - #entries, options.reverse)
    for i = 2, #page, 2 do
      entries[#entries + 1] = { key = sub(page[i], 2), value = (packing.unpack(page[i + 1])) }
    end
    last = page[1]
  until not last or #entries >= limit
  return entries
end

---@param room lapps.Room
---@param key string
---@return string? answer
function stores.receipt(room, key)
  return get("a call's key", room._number, ANSWER .. key)
end

---A ring of their keys says which is the oldest.
---@param room lapps.Room
---@param key string
---@param answer string
function stores.keep_receipt(room, key, answer)
  local name, number = "a call's key", turn.number_of(room, "a call's key")
  local count = room._receipts or tonumber(get(name, number, COUNT)) or 0
  local place = RING .. count % RECEIPTS_MAX
  local oldest = count >= RECEIPTS_MAX and get(name, number, place)
  if oldest then
    insist(name, calls.room_write(number, ANSWER .. oldest))
  end
  insist(name, calls.room_write(number, place, key))
  insist(name, calls.room_write(number, ANSWER .. key, answer))
  insist(name, calls.room_write(number, COUNT, tostring(count + 1)))
  room._receipts = count + 1
end

return stores
