-- `app.fetch`: HTTP requests to other servers.
local prelude = ... --[[@as lapps.AppPrelude]]
local calls, checks, clients, answers, type = prelude.calls, prelude.checks, prelude.clients, prelude.answers, type
local jobs, getmetatable, setmetatable = prelude.jobs, getmetatable, setmetatable
local status = coroutine.status

local OPTIONS = {
  method = checks.string,
  headers = checks.table,
  query = checks.table,
  form = checks.table,
  body = checks.rule("a string or a table", function(value)
    return type(value) == "string" or type(value) == "table"
  end),
  timeout = checks.positive,
  max_body = checks.bytes,
  follow_redirects = checks.boolean,
  stream = checks.boolean,
}

---@class lapps.StreamedResponse
---@field _held lapps.Held
---@field _guard ffi.cdata*
---@field _reader lapps.Reader
local Response = {}
Response.__index = Response

---A job that has fetched or read a response. Only the end of the latest closes it.
---@class lapps.Reader: lapps.Part
---@field thread thread
---@field held lapps.Held?
---@field has_read boolean?

---A job that returns without reading may have passed the response on. One that is stopped has not returned.
---@param reader lapps.Reader
local function end_reader(reader)
  if reader.held and (reader.has_read or status(reader.thread) ~= "dead") then
    clients.release(reader.held, "the response was closed at the end of the job that had it")
  end
end

---For the running job, which is about to wait.
---@param held lapps.Held
---@return lapps.Reader
local function new_reader(held)
  local reader = { thread = jobs.current, held = held, stop = end_reader }
  jobs.end_with_job(reader)
  return reader
end

---@param name string
---@param self any
local function check_self(name, self)
  if getmetatable(self) ~= Response then
    checks.misuse("call it with a colon, as in " .. name .. "()")
  end
end

---It waits even for what has already come, so that each piece has its own time with the watchdog.
---@param name string
---@param self lapps.StreamedResponse
---@param wants_event boolean
---@return any piece or nil
---@return string? reason unless the body is complete
local function read(name, self, wants_event)
  clients.check_wait(name)
  local held, reader = self._held, self._reader
  if not held.number then
    return nil, held.reason
  elseif reader.thread ~= jobs.current then
    reader.held, self._reader = nil, new_reader(held)
  end
  self._reader.has_read = true
  local piece, reason = answers.await(checks.insist(name, calls.read_stream(held.number, wants_event)))
  if piece then
    return piece
  end
  -- Through the response, which must not be collected during the wait.
  clients.release(self._held, reason)
  return nil, held.reason
end

---@return string? bytes
---@return string? reason
function Response:read()
  check_self("res:read", self)
  local bytes, reason = read("res:read", self, false)
  return bytes, reason
end

---@return fun(): table?
function Response:events()
  check_self("res:events", self)
  return function()
    local event, reason = read("res:events", self, true)
    if reason and reason ~= "closed" then
      checks.misuse("res:events: " .. reason)
    end
    return event
  end
end

---@return boolean was_open
function Response:close()
  check_self("res:close", self)
  return clients.release(self._held, "closed")
end

---@param url string
---@param options table
---@return lapps.StreamedResponse? response
---@return string? reason
local function open_stream(url, options)
  local held = clients.hold(calls.new_stream())
  local guard = clients.guard(held)
  local ticket = checks.insist("app.fetch", calls.open_stream(held.number, url, options))
  local reader = new_reader(held)
  local response, reason = answers.await(ticket)
  if not response then
    clients.release(held)
    return nil, reason
  end
  response._held, response._guard, response._reader = held, guard, reader
  setmetatable(response, Response)
  return response
end

---@param url any
---@param options any
---@return table? response
---@return string? reason
function prelude.app.fetch(url, options)
  clients.check_secret("app.fetch: the URL", url)
  clients.check_wait("app.fetch")
  options = checks.options("app.fetch", options, OPTIONS)
  if options.stream then
    local response, reason = open_stream(url, options)
    return response, reason
  end
  return answers.await(checks.insist("app.fetch", calls.fetch(url, options)))
end
