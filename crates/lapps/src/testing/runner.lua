-- The application that runs one test file for `lapps test`. It tells runner.rs of each step with a line on stdout:
-- the mark, a word, a line number or 0, and a text with NUL for each line break.
local app = require "lapps"
local getinfo, stdout, gsub, match, sub = debug.getinfo, io.stdout, string.gsub, string.match, string.sub
local sleep, own_source = app.sleep, getinfo(1, "S").source

local FRAMES_MAX, TEXT_BYTES_MAX = 50, 65536

local plan = assert(io.open(match(own_source, "^@(.*/)") .. "plan", "rb")):read("*a")
local mark, tests_to_skip, file, home, filter = match(plan, "^(%Z*)%z(%Z*)%z(%Z*)%z(%Z*)%z(%Z*)$")

-- Under a name that is no file's, so that a failure is blamed on the test.
local helpers = assert(io.open(match(own_source, "^@(.*/)") .. "helpers.lua", "rb")):read("*a")
package.preload["lapps.test"] = load(helpers, "=lapps.test")

---@alias lapps.TestFault { line: integer?, text: string }

-- The first of the running test.
local fault ---@type lapps.TestFault?

---@param word string
---@param line integer?
---@param text string?
local function tell(word, line, text)
  local flat = gsub(sub(text or "", 1, TEXT_BYTES_MAX), "\n", "\0")
  stdout:write(mark .. word .. " " .. (line or 0) .. " " .. flat .. "\n")
  stdout:flush()
end

---@param value any
---@return string
local function show(value)
  local is_data = type(value) == "table" and not getmetatable(value)
  local ok, text = pcall(is_data and app.json.encode or tostring, value)
  return ok and text or "a " .. type(value)
end

---The handler for `xpcall`. It blames the innermost line of the test file, and lists the callers of a helper.
---@param value any
---@return lapps.TestFault
local function describe(value)
  local text, line, places = show(value), nil, {}
  for level = 2, FRAMES_MAX do
    local frame = getinfo(level, "Sl")
    if frame and sub(frame.source, 1, 1) == "@" and frame.source ~= own_source then
      local prefix = frame.short_src .. ":" .. frame.currentline .. ": "
      local is_named = sub(text, 1, #prefix) == prefix
      if frame.source == "@" .. file and (is_named or not line) then
        text, line = is_named and sub(text, #prefix + 1) or text, frame.currentline
      end
      places[#places + 1] = "\nat " .. sub(frame.source, 2) .. ":" .. frame.currentline
    end
  end
  return { line = line, text = #places > 1 and text .. table.concat(places) or text }
end

---@param body function
---@return integer?
local function line_of(body)
  local definition = getinfo(body, "S")
  return definition.source == "@" .. file and definition.linedefined or nil
end

---Notes a failure, by the rule for handlers.
---@param body function
---@param ok boolean
---@param ... any
---@return any ... its results, if it has returned
local function conclude(body, ok, ...)
  local result, reason = ...
  if not ok then
    fault = fault or (type(result) == "table" and result or { line = line_of(body), text = show(result) })
    return nil
  elseif not result and reason ~= nil then
    fault = fault or { line = line_of(body), text = "it returned " .. tostring(result) .. ", " .. show(reason) }
    return result
  end
  return ...
end

---@param body function
---@param ... any
---@return any ...
local function attempt(body, ...)
  return conclude(body, xpcall(body, describe, ...))
end

-- An assertion in a callback must fail the test, where an application would only log it.
for name, place in pairs({ spawn = 1, after = 2, every = 2 }) do
  local start = app[name]
  app[name] = function(...)
    local arguments = { ... }
    local callback = arguments[place]
    if type(callback) == "function" then
      arguments[place] = function(...)
        return attempt(callback, ...)
      end
    end
    return start(unpack(arguments, 1, select("#", ...)))
  end
end

---In the order in which they are written.
---@return { name: string, body: function, line: integer }[]
local function load_tests()
  local chunk, complaint = loadfile(file)
  if not chunk then
    local line, text = match(tostring(complaint), ":(%d+): (.*)")
    fault = { line = tonumber(line), text = text or tostring(complaint) }
    return {}
  end
  local named, tests = attempt(chunk), {}
  for name, body in pairs(not fault and type(named) == "table" and named or {}) do
    if type(name) ~= "string" or type(body) ~= "function" then
      fault = { text = "`" .. tostring(name) .. "` in the table that it returns is not a function with a name" }
      return {}
    end
    tests[#tests + 1] = name:find(filter, 1, true) and { name = name, body = body, line = line_of(body) or 0 } or nil
  end
  if type(named) ~= "table" or next(named) == nil then
    fault = fault or { text = "it has no tests; end it with: return { name = function() ... end }" }
  end
  table.sort(tests, function(a, b)
    return a.line < b.line or (a.line == b.line and a.name < b.name)
  end)
  return tests
end

local function run()
  tell("load")
  local tests = load_tests()
  if fault then
    tell("fail", fault.line, fault.text)
    fault = nil
  end
  for number = tests_to_skip + 1, #tests do
    local test = tests[number]
    tell("begin", test.line, test.name)
    if attempt(test.body) == false then
      fault = fault or { line = test.line, text = "it returned false" }
    end
    -- What it has spawned gets to start.
    sleep(0)
    tell(fault and "fail" or "pass", fault and fault.line, fault and fault.text)
    fault = nil
  end
  tell("done")
end

-- The folders of the test and of the application take the place of this file's.
package.path = gsub(package.path, "^[^;]*;[^;]*;", "")
for _, folder in ipairs({ home, match(file, "^(.*)/") or "." }) do
  package.path = folder .. "/?.lua;" .. folder .. "/?/init.lua;" .. package.path
end

app.task("tests", function()
  -- A task that failed would start again, and repeat its tests.
  local ok, problem = pcall(run)
  if not ok then
    tell("fail", 0, show(problem))
    tell("done")
  end
end, { scope = "process" })
