-- `req:parts()`: a form with files, part by part as it comes.
local prelude = ... --[[@as lapps.AppPrelude]]
local calls, checks, jobs = prelude.calls, prelude.checks, prelude.jobs
local fail, await, concat = prelude.app.fail, prelude.answers.await, table.concat
local error, getmetatable, pcall, setmetatable = error, getmetatable, pcall, setmetatable

-- `part:read` gathers this much, so that a field of a form comes whole.
local READ_BYTES = 64 * 1024
local WRITE_BYTES = 1024 * 1024

---@class lapps.Form
---@field reader userdata
---@field req table
---@field current lapps.FormPart? the part whose data comes next
---@field is_over boolean?

---@class lapps.FormPart
---@field name string
---@field filename string?
---@field type string?
---@field _form lapps.Form
---@field _is_begun boolean?
---@field _is_skipped boolean?
local Part = {}
Part.__index = Part

---@param form lapps.Form
---@return string what
---@return string data or the part's name
---@return string? filename
---@return string? type
local function next_item(form)
  while true do
    local what, first, second, third = calls.next_form_item(form.reader)
    if what == "fault" then
      fail(400, first)
    elseif what ~= "starved" then
      return what, first, second, third
    end
    calls.feed_form(form.reader, prelude.request.read(form.req))
  end
end

---@param part lapps.FormPart
---@param wanted_bytes integer
---@return string? piece that has at least so many bytes, unless it is the last
local function gather(part, wanted_bytes)
  local form, pieces, bytes = part._form, {}, 0
  while form.current == part and bytes < wanted_bytes do
    local what, data = next_item(form)
    if what == "data" then
      pieces[#pieces + 1], bytes = data, bytes + #data
    else
      form.current = nil
    end
  end
  local is_first = not part._is_begun
  part._is_begun = true
  return (bytes > 0 or is_first) and concat(pieces) or nil
end

---@param part any
---@param name string the script's call
local function check(part, name)
  if getmetatable(part) ~= Part then
    checks.misuse("call it with a colon, as in " .. name .. "(...)")
  elseif part._is_skipped then
    checks.misuse(name .. ": the loop has gone on to the next part, so this one's data is gone")
  end
  prelude.clients.check_wait(name)
end

---@return string?
function Part:read()
  check(self, "part:read")
  return gather(self, READ_BYTES)
end

---@param saving {file: userdata}
local function discard(saving)
  calls.end_saving(saving.file)
end

---@param part lapps.FormPart
---@param file userdata
---@return integer bytes
local function copy(part, file)
  local bytes = 0
  repeat
    local piece = gather(part, WRITE_BYTES)
    checks.insist("part:save", await(calls.save_piece(file, piece)))
    bytes = bytes + (piece and #piece or 0)
  until not piece
  return bytes
end

---@param path any
---@return integer bytes
function Part:save(path)
  check(self, "part:save")
  checks.argument("part:save: the path", path, checks.string)
  local saving = { file = calls.begin_saving(prelude.files.absolute(path)), stop = discard }
  jobs.end_with_job(saving)
  local ok, result = pcall(copy, self, saving.file)
  discard(saving)
  return ok and result or error(result, 0)
end

---@return fun(): lapps.FormPart?
function prelude.request.methods:parts()
  prelude.request.check(self, "req:parts")
  local reader = calls.open_form(self.headers["content-type"] or "")
    or fail(400, "send the form as multipart/form-data")
  local form = { reader = reader, req = self } ---@type lapps.Form
  prelude.request.rewind(self)
  return function()
    local skipped = form.current
    while skipped and gather(skipped, READ_BYTES) do
      skipped._is_skipped = true
    end
    local what, name, filename, content_type = "end", "", nil, nil
    if not form.is_over then
      what, name, filename, content_type = next_item(form)
    end
    if what == "part" then
      form.current = setmetatable({ name = name, filename = filename, type = content_type, _form = form }, Part)
      return form.current
    end
    form.is_over = true
    -- What follows the last boundary means nothing, but the connection is kept only once it has been read.
    repeat
      local piece = prelude.request.read(self)
    until not piece
  end
end
