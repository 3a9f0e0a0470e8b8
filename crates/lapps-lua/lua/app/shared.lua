-- `app.shared`: copies of plain values, for all the workers of this process.
local prelude = ... --[[@as lapps.AppPrelude]]
local calls, checks, plain, type = prelude.calls, prelude.checks, prelude.plain, type

local shared = {}

---@param name string
---@param self any
---@param key any
---@param lifetime any
local function check(name, self, key, lifetime)
  if self ~= shared then
    checks.misuse("call it with a colon, as in " .. name .. "(key)")
  elseif type(key) ~= "string" then
    checks.argument(name .. ": the key", key, checks.string)
  elseif lifetime ~= nil then
    checks.argument(name .. ": the lifetime", lifetime, checks.positive)
  end
end

---@param key any
---@return any
function shared:get(key)
  check("app.shared:get", self, key)
  local number, bytes = calls.store_get(key)
  if bytes then
    return plain.unpack(bytes).value
  end
  return number
end

---@param key any
---@param value any
---@param lifetime any
function shared:set(key, value, lifetime)
  check("app.shared:set", self, key, lifetime)
  if value == nil then
    calls.store_delete(key)
  elseif type(value) == "number" then
    checks.insist("app.shared:set", calls.store_set(key, value, "", lifetime))
  else
    local bytes, left_out = plain.pack({ value = value })
    if left_out then
      checks.misuse("app.shared:set: `" .. left_out .. "` is a function, an object or something else that is not plain")
    end
    checks.insist("app.shared:set", calls.store_set(key, nil, bytes, lifetime))
  end
end

---@param key any
---@param amount any
---@param lifetime any
---@return number
function shared:incr(key, amount, lifetime)
  check("app.shared:incr", self, key, lifetime)
  checks.argument("app.shared:incr: the amount", amount or 1, checks.number)
  local sum, reason = calls.store_add(key, amount or 1, lifetime)
  return (checks.insist("app.shared:incr", sum, reason))
end

---@param key any
---@return boolean
function shared:delete(key)
  check("app.shared:delete", self, key)
  return calls.store_delete(key)
end

-- A field would seem to work, on the one worker that has set it.
prelude.app.shared = setmetatable(shared, {
  __newindex = function()
    checks.misuse("app.shared has no fields of its own; use app.shared:set(key, value)")
  end,
})
