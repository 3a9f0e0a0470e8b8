-- Seeded values, in tables of every layout that LuaJIT has, and the comparison of two encoders on them.
local ffi, new_table, random = require("ffi"), require("table.new"), math.random

local values = { Array = {} }

function values.digits_of(value)
  return (ffi.istype("int64_t", value) or ffi.istype("uint64_t", value)) and tostring(value):match("^-?%d+") or nil
end

local function any(list)
  return list[random(#list)]
end

local PIECES =
  { "a", "b", "abc", "abcd", "abcdefg", "0123456789", "\0", "\1", "\n", "\t", '"', "\\", "/", "\127", "é", "😀" }
local SCALARS = {
  true, false, 0, -0.0, 1, -1, 0.1, 12.5, 1e-7, 1e15, 1e21, 2 ^ 53, 2 ^ 63, -2 ^ 63, 2 ^ 64, 1e300, 5e-324,
  1LL, -9007199254740993LL, 18446744073709551615ULL,
}
local UNFIT = { print, io.stdout, ffi.new("int", 1), coroutine.create(print), "\255", "abcdefgh\192", 0 / 0, 1 / 0 }
local ODD_KEYS = { 0, -1, 1.5, 100, 2 ^ 40, true, {}, "name", "\255" }

local function text()
  local pieces = {}
  for i = 1, random(0, 4) do
    pieces[i] = any(PIECES)
  end
  return table.concat(pieces)
end

local function value_of(levels)
  local kind = random(levels > 0 and 8 or 4)
  if kind <= 4 then
    local number = random() * 10 ^ random(-6, 18)
    return random(200) == 1 and any(UNFIT) or ({ text(), any(SCALARS), number, -math.floor(number) })[kind]
  end
  local made, count = new_table(any({ 0, 0, 3, 40 }), any({ 0, 0, 8, 64 })), random(0, any({ 3, 3, 24 }))
  for i = 1, count do
    -- Backwards, the items of an array may stay in its hash part.
    made[({ i, count + 1 - i, text(), text() })[kind - 4]] = value_of(count > 3 and 0 or levels - 1)
  end
  -- These leave nodes whose keys the collector frees.
  for i = 1, random(0, 2) do
    made["gone " .. random(1e9) .. i] = false
  end
  for key in pairs(made) do
    if type(key) == "string" and key:find("^gone") or random(100) == 1 then
      made[key] = nil
    end
  end
  if random(40) == 1 then
    made[any(ODD_KEYS)] = 1
  end
  local is_marked = random(kind > 6 and 30 or 2) == 1
  return setmetatable(made, is_marked and values.Array or random(9) == 1 and { __index = {} } or nil)
end

local function nested(levels)
  return levels > 0 and { nested(levels - 1) } or 1
end

return values, function(direct, by_document, decode)
  math.randomseed(1)
  local cycle, encoded, refused = {}, 0, 0
  cycle.self = cycle
  local special = { cycle, nested(254), nested(255), { [""] = 1, ["\0"] = 2, ["\0\0\0\0"] = 3, ["\0\0\0\0\0"] = 4 } }
  for round = 1, 10000 do
    local value = special[round] or value_of(4)
    if round % 100 == 0 then
      collectgarbage()
    end
    local bytes, reason = direct(value)
    local expected, expected_reason = by_document(value)
    local complaint = ("%q, not %q"):format(bytes or reason, expected or expected_reason)
    assert(bytes == expected and reason == expected_reason, complaint)
    if bytes then
      local straight, from_document = decode(bytes)
      assert(by_document(straight) == by_document(from_document), bytes)
    end
    encoded, refused = encoded + (bytes and 1 or 0), refused + (bytes and 0 or 1)
  end
  return encoded, refused
end
