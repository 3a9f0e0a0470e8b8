-- Describes errors for src/failure.rs. Services may replace any global, so what is needed here is taken now.
local prelude = ... --[[@as lapps.Prelude]]
local getinfo, traceback = debug.getinfo, debug.traceback
local pcall, tostring, type, xpcall = pcall, tostring, type, xpcall
local match, sub, tonumber = string.match, string.sub, tonumber
local error, loadfile, open, select = error, loadfile, io.open, select

---@class lapps.Failure
---@field fault "missing"|"syntax"|"name"|"shape"|"raised"
---@field message string
---@field file? string
---@field line? integer
---@field traceback? string

---@class lapps.Failures
local failure = {}

-- A frame in a file is rarely further than this from the error, and each look costs a walk of the stack.
local LEVELS_MAX = 50

---@param value any what was raised
---@return string
local function text_of(value)
  local ok, text = pcall(tostring, value)
  return ok and type(text) == "string" and text or "an error value of type " .. type(value)
end
failure.text_of = text_of

---When an operation such as `nothing.field` ends a coroutine, its frame has no line, and only the message does.
---@param frame debuginfo
---@param message string
---@return integer?
local function line_of(frame, message)
  if frame.currentline >= 0 then
    return frame.currentline
  end
  local is_about_it = sub(message, 1, #frame.short_src) == frame.short_src
  return is_about_it and tonumber(match(message, "^:(%d+): ", #frame.short_src + 1) or "", 10) or nil
end

---@param value any what was raised
---@param level integer where the stack starts
---@param ... thread whose stack it is, if not the caller's
---@return lapps.Failure
local function describe(value, level, ...)
  local thread = ...
  local message = text_of(value)
  local trace = thread and traceback(thread, "", level) or traceback("", level)
  local described = { fault = "raised", message = message, traceback = sub(trace, 2) }
  for depth = level, LEVELS_MAX do
    local frame = thread and getinfo(thread, depth, "Sl") or not thread and getinfo(depth, "Sl")
    if not frame then
      break
    end
    -- Lua cuts long paths short in its messages. The frame has the whole one.
    local line = line_of(frame, message)
    local prefix = frame.short_src .. ":" .. (line or "?") .. ": "
    local is_named = sub(message, 1, #prefix) == prefix
    if sub(frame.source, 1, 1) == "@" and (is_named or not described.file) then
      described.file, described.line = sub(frame.source, 2), line
      if is_named then
        described.message = sub(message, #prefix + 1)
        break
      end
    end
  end
  return described
end

---Describes what ended a coroutine.
---@param thread thread
---@param value any
---@return lapps.Failure
function failure.of_thread(thread, value)
  local ok, described = pcall(describe, value, 0, thread)
  return ok and described or { fault = "raised", message = text_of(value) }
end

---For the handler of an `xpcall`.
---@param value any
---@param level integer as for `error`
---@return lapps.Failure
function failure.of_stack(value, level)
  local described = describe(value, level + 2) -- Not a tail call, which would shift the levels.
  return described
end

---Calls a function, and returns what it raised, or nil and its result.
---@param fn function
---@param ... any
---@return lapps.Failure?
---@return any
function failure.attempt(fn, ...)
  local ok, result = xpcall(fn, function(value)
    local described = failure.of_stack(value, 2)
    return described
  end, ...)
  if ok then
    return nil, result
  end
  -- After a stack overflow there may have been no room to describe it.
  return type(result) == "table" and result or { fault = "raised", message = text_of(result) }
end

---@param path string
---@param complaint string the parser's, which has no line for bytecode
---@return lapps.Failure
function failure.not_compiled(path, complaint)
  local line, message = match(complaint, ":(%d+): (.*)")
  return { fault = "syntax", file = path, line = tonumber(line), message = message or complaint }
end

---For a file that `loadfile` has refused.
---@param path string
---@param complaint string
---@return lapps.Failure
function failure.not_loaded(path, complaint)
  local file, problem = open(path)
  local cause = not file and sub(tostring(problem), #path + 3)
  if file then
    cause = select(2, file:read(1))
    file:close()
  end
  return cause and { fault = "missing", file = path, message = "cannot read it: " .. cause }
    or failure.not_compiled(path, complaint)
end

-- The last module that did not load: what `require` has raised for it, and its own failure.
local module_error, module_failure ---@type string?, lapps.Failure?

---For a loader of `require`. It raises as Lua's own does.
---@param name string
---@param path string
---@return function
function failure.load_module(name, path)
  local chunk, complaint = loadfile(path)
  if not chunk then
    module_error = "error loading module '" .. name .. "' from file '" .. path .. "':\n\t" .. complaint
    module_failure = failure.not_loaded(path, tostring(complaint))
    error(module_error, 0)
  end
  return chunk
end

---Gives a module that does not compile its own place, instead of that of the `require`.
---@param failed lapps.Failure
---@return lapps.Failure
function failure.blame_module(failed)
  local is_about_it = failed.message == module_error and module_failure and module_failure.fault == "syntax"
  return is_about_it and module_failure or failed
end

-- The drivers report outside any protection, where an error would end the instance.
local report = prelude.report
rawset(prelude, "report", function(callback, failed)
  local ok, raised = pcall(report, callback, failed)
  if not ok then
    pcall(report, callback, { fault = "raised", message = "cannot report an error: " .. text_of(raised) })
  end
end)

return failure
