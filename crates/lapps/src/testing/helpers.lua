-- `require "lapps.test"`, for the files of `lapps test`.
local app = require "lapps"

local SHOWN_BYTES_MAX, PATIENCE_SECONDS = 2000, 10

local test = {}

---@param value any
---@return string
local function show(value)
  local ok, text = pcall(app.json.encode, value)
  if not ok and type(value) == "string" then
    text = '"' .. value:gsub('[%c"\\\128-\255]', function(it) return ("\\%03d"):format(it:byte()) end) .. '"'
  elseif not ok or value == nil then
    text = tostring(value)
  end
  return #text > SHOWN_BYTES_MAX and text:sub(1, SHOWN_BYTES_MAX) .. "..." or text
end

---@param got any
---@param expected any
---@param seen table<table, table> the pairs of tables that are being compared
---@return string? path to the first difference
---@return any got
---@return any expected
local function find_difference(got, expected, seen)
  if type(got) ~= "table" or type(expected) ~= "table" then
    return got ~= expected and "" or nil, got, expected
  elseif seen[got] == expected then
    return nil
  end
  seen[got] = expected
  for _, source in ipairs({ expected, got }) do
    for key in pairs(source) do
      local is_shared = source == got and expected[key] ~= nil
      local path, left, right
      if not is_shared then
        path, left, right = find_difference(got[key], expected[key], seen)
      end
      if path then
        return (type(key) == "string" and "." .. key or "[" .. tostring(key) .. "]") .. path, left, right
      end
    end
  end
end

---Raises unless the two are equal. Tables are compared by their contents.
---@param got any
---@param expected any
function test.equal(got, expected)
  local path, left, right = find_difference(got, expected, {})
  if path then
    local inner = path ~= "" and ("\nat %s: got %s, expected %s"):format(path, show(left), show(right)) or ""
    error(("got %s, expected %s%s"):format(show(got), show(expected), inner), 2)
  end
end

---@class lapps.test.Client
---@field socket table
---@field unread table[] notifications that have come during a call
local Client = {}
Client.__index = Client

---@param path string with its query
---@param options table? those of `app.connect`
---@return lapps.test.Client
function test.rpc(path, options)
  local all = { protocols = { "lapps.json" } }
  for name, value in pairs(options or {}) do
    all[name] = value
  end
  local socket, reason = app.connect(assert(os.getenv("LAPPS_TEST_URL")):gsub("^http", "ws") .. path, all)
  return setmetatable({ socket = socket or error(reason, 2), unread = {} }, Client)
end

---@param client lapps.test.Client
---@param cid integer?
---@param method string
---@param ... any
local function send(client, cid, method, ...)
  local params = { ... }
  for i = 1, select("#", ...) do
    if params[i] == nil then
      params[i] = app.null
    end
  end
  client.socket:send({ lapps = 1, cid = cid, method = method, params = app.array(params) })
end

---@param method string
---@param ... any
---@return any result or nil
---@return table? error with `code`, `message` and `data`
function Client:call(method, ...)
  send(self, nil, method, ...)
  while true do
    local text, reason = self.socket:receive(PATIENCE_SECONDS)
    local message = app.json.decode(text or error("the method `" .. method .. "` has not answered: " .. reason, 2))
    if message.cid == 0 then
      return message.result and message.result[1], message.error
    end
    self.unread[#self.unread + 1] = message
  end
end

---@param method string
---@param ... any
function Client:notify(method, ...)
  send(self, 1, method, ...)
end

---@param timeout number?
---@return table? notification the next, as it is on the wire
---@return string? reason
function Client:receive(timeout)
  if self.unread[1] then
    return table.remove(self.unread, 1)
  end
  local text, reason = self.socket:receive(timeout or PATIENCE_SECONDS)
  return text and app.json.decode(text), not text and reason or nil
end

function Client:close()
  self.socket:close()
end

return test
