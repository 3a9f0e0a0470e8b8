-- The values that JSON and CBOR have and Lua lacks: null, the empty array, and integers of 64 bits.
local prelude = ... --[[@as lapps.AppPrelude]]
local app, checks, ffi = prelude.app, prelude.checks, require("ffi")
local getmetatable, setmetatable, tostring, match = getmetatable, setmetatable, tostring, string.match
local istype, int64, uint64 = ffi.istype, ffi.typeof("int64_t"), ffi.typeof("uint64_t")

---@class lapps.Values
local values = {}

values.Array = {}

---@param value any
---@return string?
function values.digits_of(value)
  return (istype(int64, value) or istype(uint64, value)) and match(tostring(value), "^-?%d+") or nil
end

---@param items any
---@return table
function app.array(items)
  if items == nil then
    return setmetatable({}, values.Array)
  end
  checks.argument("app.array: the argument", items, checks.table)
  if (getmetatable(items) or values.Array) ~= values.Array then
    checks.misuse("app.array: this table has a metatable of its own")
  end
  return setmetatable(items, values.Array)
end

return values
