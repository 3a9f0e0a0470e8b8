-- `app.password`. A server that is too busy refuses with 503, as a caller would take nil for a wrong password.
local prelude = ... --[[@as lapps.AppPrelude]]
local app, calls, checks, clients = prelude.app, prelude.calls, prelude.checks, prelude.clients
local answers, fail, null, clock, type = prelude.answers, app.fail, prelude.codecs.null, prelude.timers.clock, type

local PASSWORD_BYTES_MAX = 4096
local TOO_LONG = "the password is over " .. PASSWORD_BYTES_MAX .. " bytes"

local WARNING, WARNING_INTERVAL = prelude.codes.Level.Warn, 60
local next_warning = 0

app.password = {}

---@param name string
---@param ticket integer?
---@param reason string?
---@return any
local function await(name, ticket, reason)
  local answer, refusal = answers.await(checks.insist(name, ticket, reason))
  if answer == nil then
    if clock() >= next_warning then
      next_warning = clock() + WARNING_INTERVAL
      calls.log(WARNING, name .. " answers 503: " .. refusal)
    end
    fail(503, "passwords cannot be checked now")
  end
  return answer
end

---@param password any
---@return string
function app.password.hash(password)
  clients.check_secret("app.password.hash: the password", password)
  clients.check_wait("app.password.hash")
  if #password > PASSWORD_BYTES_MAX then
    fail(400, TOO_LONG)
  end
  return (await("app.password.hash", calls.hash_password(password)))
end

---@param password any
---@param hash any
---@return boolean
---@return string? reason
function app.password.verify(password, hash)
  clients.check_secret("app.password.verify: the password", password)
  if hash ~= nil and hash ~= null then
    clients.check_secret("app.password.verify: the hash", hash)
  end
  clients.check_wait("app.password.verify")
  if #password > PASSWORD_BYTES_MAX then
    return false, TOO_LONG
  end
  local verdict = await("app.password.verify", calls.verify_password(password, hash))
  if type(verdict) == "string" then
    return false, verdict
  end
  return verdict
end
