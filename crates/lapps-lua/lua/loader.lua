-- Loads the service into the global of its name.
local prelude = ... --[[@as lapps.Prelude]]
local attempt, not_compiled, name = prelude.failure.attempt, prelude.failure.not_compiled, prelude.name
local file = prelude.folder .. "/" .. name .. ".lua"
local globals, rawget, rawset, type = _G, rawget, rawset, type
local getinfo, match, next = debug.getinfo, string.match, next

---@class lapps.Loader
local loader = {}

---@return lapps.Failure?
local function preload_own_file()
  local handle, problem = io.open(file)
  if not handle then
    -- It may still be on LUA_PATH, or be a C module.
    local is_elsewhere = package.searchpath(name, package.path) or package.searchpath(name, package.cpath)
    local message = "cannot open it" .. tostring(problem):sub(#file + 1)
    return not is_elsewhere and { fault = "missing", file = file, message = message } or nil
  end
  local _, unreadable = handle:read(1)
  handle:close()
  if unreadable then
    return { fault = "missing", file = file, message = "cannot read it: " .. unreadable }
  end
  local chunk, complaint = loadfile(file)
  if not chunk then
    return not_compiled(file, tostring(complaint))
  end
  -- This way the name may have dots, or be that of a built-in module.
  package.loaded[name], package.preload[name] = nil, chunk
end

---@param service table
---@param callbacks string[]
local function look_for_misspellings(service, callbacks)
  for key, value in next, service do
    if type(key) == "string" and type(value) == "function" then
      local place = getinfo(value, "S")
      local source = match(place.source, "^@(.*)")
      for i = 1, #callbacks do
        if rawget(service, callbacks[i]) == nil then
          prelude.check_spelling(key, callbacks[i], source or file, source and place.linedefined)
        end
      end
    end
  end
end

---@param callbacks string[] the functions that the service must have
---@param optional string[] those that it may have
---@return lapps.Failure?
function loader.load(callbacks, optional)
  local failure, service = preload_own_file(), nil
  if not failure then
    failure, service = attempt(require, name)
  end
  if failure then
    return prelude.failure.blame_module(failure)
  end
  if type(service) ~= "table" then
    service = rawget(globals, name)
  end
  if type(service) ~= "table" then
    return { fault = "shape", file = file, message = "it returns no table and sets no global `" .. name .. "`" }
  end
  rawset(globals, name, service)
  look_for_misspellings(service, callbacks)
  look_for_misspellings(service, optional)
  for i = 1, #callbacks do
    if type(service[callbacks[i]]) ~= "function" then
      return { fault = "shape", file = file, message = "its table has no function `" .. callbacks[i] .. "`" }
    end
  end
  for i = 1, #optional do
    local kind = type(rawget(service, optional[i]))
    if kind ~= "function" and kind ~= "nil" then
      return { fault = "shape", file = file, message = "`" .. optional[i] .. "` is a " .. kind .. ", not a function" }
    end
  end
end

return loader
