-- `app.jwt`: an `auth` handler for JSON Web Tokens.
local prelude = ... --[[@as lapps.AppPrelude]]
local calls, checks, answers = prelude.calls, prelude.checks, prelude.answers
local fail, now, digits_of = prelude.app.fail, prelude.native.now, prelude.values.digits_of
local rawget, tonumber, type, format, match = rawget, tonumber, type, string.format, string.match

local DEBUG = prelude.codes.Level.Debug

local NAMES = checks.rule("a string or a list of strings", function(value)
  return type(value) == "string" or (checks.strings.holds(value) and #value > 0)
end)

local OPTIONS = { secret = checks.string, jwks = checks.string, audience = NAMES, issuer = NAMES, algorithms = NAMES }

---A URL ends up in logs and histories, so it counts only where a browser cannot send a header.
---@param req table
---@return string?
local function token_of(req)
  local token = match(req.headers.authorization or "", "^[Bb][Ee][Aa][Rr][Ee][Rr] +(%S+)$")
  return token or rawget(req, "_is_upgrade") and req.query.access_token or nil
end

---@param subject any
---@return string?
local function id_of(subject)
  if type(subject) == "number" then
    return subject % 1 == 0 and format("%.0f", subject) or nil
  end
  return type(subject) == "string" and subject ~= "" and subject or digits_of(subject)
end

---@param verifier integer
---@param token string
---@return table? claims
---@return string? reason
local function verify(verifier, token)
  local claims, reason = calls.verify_token(verifier, token, true)
  if type(claims) == "number" then
    answers.await(claims)
    claims, reason = calls.verify_token(verifier, token, false)
  end
  if claims == false then
    fail(503, "logins cannot be checked now")
  elseif not claims then
    return nil, reason
  end
  -- Some issuers write "never" as the largest integer, which is cdata here.
  claims.exp = digits_of(claims.exp) and tonumber(claims.exp) or claims.exp
  if claims.exp ~= nil and (type(claims.exp) ~= "number" or claims.exp <= now()) then
    return nil, "it has expired"
  end
  claims.id = id_of(claims.sub)
  return claims.id and claims, "it has no `sub`"
end

---@param options any
---@return fun(req: table): table?
function prelude.app.jwt(options)
  if type(options) == "string" then
    checks.misuse("app.jwt takes a table, as in app.jwt { secret = ... }")
  end
  local verifier = checks.insist("app.jwt", calls.open_jwt(checks.options("app.jwt", options, OPTIONS)))
  return function(req)
    checks.argument("the handler of app.jwt: the request", type(req) == "table" and req or nil, checks.table)
    local token = token_of(req)
    if token then
      local claims, reason = verify(verifier, token)
      if claims then
        return claims
      end
      calls.log(DEBUG, "app.jwt refuses a token: " .. reason)
    end
    req._challenge = token and 'Bearer error="invalid_token"' or "Bearer"
  end
end
