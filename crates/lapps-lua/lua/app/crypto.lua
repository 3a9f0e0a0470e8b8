-- `app.crypto`, `app.base64` and `app.hex`. No message here shows a value, as any may be a secret.
local prelude = ... --[[@as lapps.AppPrelude]]
local app, calls, checks, clients = prelude.app, prelude.calls, prelude.checks, prelude.clients
local answers, check_secret, now = prelude.answers, clients.check_secret, prelude.native.now
local next, type, ceil, floor = next, type, math.ceil, math.floor

local COUNT = checks.rule("a whole number from 0 to 1048576", function(value)
  return checks.bytes.holds(value) and value <= 2 ^ 20
end)

local BASE64_OPTIONS = { url = checks.boolean }

local TOKEN_OPTIONS = {
  secret = checks.string,
  key = checks.string,
  algorithm = checks.string,
  key_id = checks.string,
  lifetime = checks.positive,
}

local TIMES = { exp = true, iat = true, nbf = true }

app.crypto, app.base64, app.hex = {}, {}, {}

---@param count any
---@return string
function app.crypto.random(count)
  checks.argument("app.crypto.random: the number of bytes", count, COUNT)
  return (checks.insist("app.crypto.random", calls.random(count)))
end

---@return string
function app.crypto.uuid()
  return (checks.insist("app.crypto.uuid", calls.uuid()))
end

---@param name any
---@param bytes any
---@return string
function app.crypto.hash(name, bytes)
  check_secret("app.crypto.hash: the name", name)
  check_secret("app.crypto.hash: the data", bytes)
  return (checks.insist("app.crypto.hash", calls.hash(name, bytes)))
end

---@param name any
---@param key any
---@param bytes any
---@return string
function app.crypto.hmac(name, key, bytes)
  check_secret("app.crypto.hmac: the name", name)
  check_secret("app.crypto.hmac: the key", key)
  check_secret("app.crypto.hmac: the data", bytes)
  return (checks.insist("app.crypto.hmac", calls.hmac(name, key, bytes)))
end

---@param left any
---@param right any
---@return boolean
function app.crypto.equal(left, right)
  check_secret("app.crypto.equal: the first argument", left)
  check_secret("app.crypto.equal: the second argument", right)
  return (calls.equal(left, right))
end

---@param given table
---@param lifetime number?
---@return table
local function complete_claims(given, lifetime)
  local claims = {}
  for name, value in next, given do
    if type(name) ~= "string" then
      checks.misuse("app.crypto.sign_jwt: the claims must be values by name")
    elseif TIMES[name] and not (checks.seconds.holds(value) and value <= 2 ^ 53) then
      checks.misuse("app.crypto.sign_jwt: the claim `" .. name .. "` must be a time as app.now gives it")
    end
    -- Many libraries refuse a fraction.
    claims[name] = TIMES[name] and floor(value) or value
  end
  if lifetime and claims.exp then
    checks.misuse("app.crypto.sign_jwt: give the claim `exp` or the option `lifetime`, not both")
  elseif lifetime then
    local time = floor(now())
    claims.iat, claims.exp = claims.iat or time, time + ceil(lifetime)
  end
  return claims
end

---@param claims any
---@param options any
---@return string
function app.crypto.sign_jwt(claims, options)
  local name = "app.crypto.sign_jwt"
  if type(claims) == "string" or type(options) == "string" then
    checks.misuse(name .. " takes two tables, as in " .. name .. "({ sub = ... }, { secret = ... })")
  end
  checks.argument(name .. ": the claims", claims, checks.table)
  options = checks.options(name, options, TOKEN_OPTIONS)
  if options.key then
    clients.check_wait(name)
  end
  local token = checks.insist(name, calls.sign_token(complete_claims(claims, options.lifetime), options))
  return options.key and checks.insist(name, answers.await(token)) or token
end

---@param bytes any
---@param options any
---@return string
function app.base64.encode(bytes, options)
  check_secret("app.base64.encode: the data", bytes)
  local is_for_url = checks.options("app.base64.encode", options, BASE64_OPTIONS).url
  return (checks.insist("app.base64.encode", calls.encode_base64(bytes, is_for_url)))
end

---@param text any
---@param options any
---@return string? bytes
---@return string? reason
function app.base64.decode(text, options)
  check_secret("app.base64.decode: the text", text)
  return calls.decode_base64(text, checks.options("app.base64.decode", options, BASE64_OPTIONS).url)
end

---@param bytes any
---@return string
function app.hex.encode(bytes)
  check_secret("app.hex.encode: the data", bytes)
  return (checks.insist("app.hex.encode", calls.encode_hex(bytes)))
end

---@param text any
---@return string? bytes
---@return string? reason
function app.hex.decode(text)
  check_secret("app.hex.decode: the text", text)
  return calls.decode_hex(text)
end
