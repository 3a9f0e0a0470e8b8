-- Loads the application's files. Lua cannot wait across its own `require` and `dofile`, so they are written anew here.
local prelude = ... --[[@as lapps.AppPrelude]]
local calls, checks, errors, jobs = prelude.calls, prelude.checks, prelude.errors, prelude.jobs
local error, pcall, tostring, type, xpcall = error, pcall, tostring, type, xpcall
local package, loaded, loadfile, gsub, match = package, package.loaded, loadfile, string.gsub, string.match
local dump, getfenv, getinfo, globals, load, open = string.dump, getfenv, debug.getinfo, _G, load, io.open
local failure, select = prelude.failure, select

-- How often a handler looks whether another has finished loading a module.
local POLL_SECONDS = 0.001

---@class lapps.Loading
local loading = {}

-- What is kept for a recovery in place of code that did not load.
local NO_CODE = ""

---A module that is being loaded. A task or a job that is stopped never resumes, so this is one of its parts.
---@class lapps.Claim: lapps.Part
---@field name string
---@field thread thread
---@field owner lapps.Owner

local claims = {} ---@type table<string, lapps.Claim>

-- From the kernel. Otherwise every worker would draw the same numbers, and again after each reload.
math.randomseed() ---@diagnostic disable-line: missing-parameter
package.path = prelude.folder .. "/?.lua;" .. prelude.folder .. "/?/init.lua;" .. package.path
loaded.lapps = prelude.app

---Until it has loaded, a recovery takes every file from the state that it replaces.
---@param file any
---@param ... any
---@return function?, string?
local function load_and_note(file, ...)
  if type(file) ~= "string" then
    return loadfile(file, ...)
  end
  calls.note_file(file)
  if not prelude.background.is_loading then
    return loadfile(file, ...)
  end
  local code = calls.recovered_code("file " .. file)
  if code == NO_CODE then
    return nil, "cannot open " .. file .. ": it did not load before"
  elseif code then
    return load(code, file, "b", (select(2, ...)))
  end
  local chunk, complaint = loadfile(file, ...)
  calls.keep_code("file " .. file, chunk and dump(chunk) or NO_CODE)
  return chunk, complaint
end

---@param name string
---@return string[] files where the application itself would have this module
local function own_files(name)
  local stem = prelude.folder .. "/" .. gsub(name, "%.", "/")
  return { stem .. ".lua", stem .. "/init.lua" }
end

---@param name string
---@return function?
local function find_own_module(name)
  local files = own_files(name)
  for i = 1, #files do
    local file = open(files[i])
    if file then
      file:close()
      return failure.load_module(name, files[i])
    end
  end
end

-- `package.path` has no way to spell these.
if match(prelude.folder, "[?;]") then
  table.insert(package.loaders, 2, find_own_module)
end

---@param name string
---@return function
local function find_module(name)
  local known_file = package.searchpath(name, package.path)
  local files = known_file and { known_file } or own_files(name)
  for i = 1, #files do
    calls.note_file(files[i])
  end
  local code, places = calls.recovered_code("module " .. name), ""
  if code == NO_CODE and prelude.background.is_loading then
    checks.misuse("module '" .. name .. "' not found: it did not load before")
  elseif code and code ~= NO_CODE then
    return load(code, name, "b") --[[@as function]]
  end
  for i = 1, #package.loaders do
    local found = package.loaders[i](name)
    if type(found) == "function" then
      -- The first loader has `package.preload`, which the code fills anew.
      if i > 1 and getinfo(found, "S").what == "main" and getfenv(found) == globals then
        calls.keep_code("module " .. name, dump(found))
      end
      return found
    end
    places = places .. (type(found) == "string" and found or "")
  end
  return checks.misuse("module '" .. name .. "' not found:" .. places) --[[@as function]]
end

---@param name string
---@return any
local function run_module(name)
  local module = find_module(name)(name)
  if module ~= nil then
    loaded[name] = module
  elseif loaded[name] == nil then
    loaded[name] = true
  end
end

---@param claim lapps.Claim
local function release(claim)
  claim.owner[claim] = nil
  if claims[claim.name] == claim then
    claims[claim.name] = nil
  end
end

rawset(_G, "loadfile", load_and_note)

rawset(_G, "dofile", function(file)
  local chunk, complaint = load_and_note(file)
  return (chunk or error(complaint, 2))()
end)

rawset(_G, "require", function(name)
  checks.argument("require: the name", name, checks.string)
  while claims[name] and not loaded[name] do
    if claims[name].thread == jobs.current then
      checks.misuse("module '" .. name .. "' requires itself, through other modules or directly")
    end
    jobs.sleep(POLL_SECONDS)
  end
  if not loaded[name] then
    local claim = { name = name, thread = jobs.current, owner = jobs.owner or {}, stop = release }
    claims[name], claim.owner[claim] = claim, true
    if jobs.current then
      jobs.end_with_job(claim)
    end
    local ok, problem = pcall(run_module, name)
    release(claim)
    if not ok then
      calls.keep_code("module " .. name, NO_CODE)
      error(problem, 0)
    end
  end
  return loaded[name]
end)

---@return lapps.Failure?
local function run_main_file()
  local file = prelude.file
  local chunk, complaint = load_and_note(file)
  if not chunk then
    return failure.not_loaded(file, tostring(complaint))
  end
  local ok, problem = xpcall(chunk, errors.describe)
  if not ok then
    return failure.blame_module(errors.as_failure(problem))
  elseif #prelude.routes.all == 0 and not prelude.tasks.are_declared() and not prelude.kinds.are_declared() then
    return { fault = "shape", file = file, message = "it declares no route and no task" }
  end
end

function loading.run()
  local failed = run_main_file()
  prelude.background.is_loading = false
  calls.finish_loading(failed)
end

return loading
