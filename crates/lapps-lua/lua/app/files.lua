-- The paths of an application's files, and `app.file`: a body that the host sends as it does a static file.
local prelude = ... --[[@as lapps.AppPrelude]]
local calls, checks, await = prelude.calls, prelude.checks, prelude.answers.await
local getmetatable, rawget, setmetatable = getmetatable, rawget, setmetatable
local byte, find, format, gsub = string.byte, string.find, string.format, string.gsub

local OPTIONS = { download = checks.string, type = checks.string, root = checks.string }

---@class lapps.Files
local files = {}

---The metatable of the bodies that Lua cannot look into.
files.Opaque = {}

---Stands for the file that the host has found for a request, or for an upgrade.
files.HOSTS = setmetatable({}, files.Opaque)

---@param path string
---@return string
local function absolute(path)
  return find(path, "^/") and path or prelude.folder .. "/" .. path
end

files.absolute = absolute

local INSIDE = checks.rule('a relative path with no ".."', function(value)
  return type(value) == "string" and find(value, "^[^/%z][^%z]*$") ~= nil and not find("/" .. value .. "/", "/%.%./")
end)

---@param name any
---@return string
function prelude.app.data_path(name)
  checks.argument("app.data_path: the name", name, INSIDE)
  return checks.insist("app.data_path", prelude.open_data_folder()) .. "/" .. name
end

---@param character string
---@return string
local function percent(character)
  return format("%%%02X", byte(character))
end

---With a plain name for old clients, and the real one (RFC 6266).
---@param name string
---@return string
local function disposition(name)
  local plain, encoded = gsub(name, "[^%w ._()+,=-]", "_"), gsub(name, "[^%w._-]", percent)
  return 'attachment; filename="' .. plain .. '"' .. (plain == name and "" or "; filename*=UTF-8''" .. encoded)
end

---@param path any
---@param options any
---@return table
function prelude.app.file(path, options)
  checks.argument("app.file: the path", path, checks.string)
  local file = checks.options("app.file", options, OPTIONS)
  if file.type and find(file.type, "%c") then
    checks.misuse("app.file: `type` has a control character")
  end
  file.path, file.root = file.root and path or absolute(path), file.root and absolute(file.root)
  file.disposition = file.download and disposition(file.download)
  return setmetatable(file, files.Opaque)
end

---@param body any
---@return boolean
function files.is_unfound(body)
  return getmetatable(body) == files.Opaque and body ~= files.HOSTS
end

---Waits for the disk. With a status of the handler's own, the file is sent whole.
---@param req table
---@param file table
---@param has_status boolean
---@return integer status 200, 206 or 304 if the host has the file
---@return string lines the headers that go with another status
function files.find(req, file, has_status)
  local head = not has_status and rawget(req, "_head") or nil
  local found = await(calls.find_file(req[1], head, file.path, file.root, file.type, file.disposition))
  return found[1], found[2]
end

return files
