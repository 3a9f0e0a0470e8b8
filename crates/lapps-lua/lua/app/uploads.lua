-- The body of a request that Lua has at its head. It is read once somebody needs it: whole, or piece by piece.
local prelude = ... --[[@as lapps.AppPrelude]]
local calls, errors, jobs, timers = prelude.calls, prelude.errors, prelude.jobs, prelude.timers
local event, fail, to_string = prelude.native.event, prelude.app.fail, require("ffi").string
local error, concat = error, table.concat

-- The codes of the event. It is 0 if the client has gone, and otherwise the status to answer with.
local WHOLE, PIECE = 200, 206

-- Of `req.body` on a route that takes pieces.
local JOINED_BYTES_MAX = 16 * 1024 * 1024

-- In place of a code.
local ABANDONED = -1

---@class lapps.Uploads
local uploads = {}

---@class lapps.Upload
---@field handle integer
---@field readers lapps.Job[] those that wait for the body
---@field code integer? once the event has come, or never will
---@field body string?
---@field is_streamed boolean
---@field has_pieces boolean? some have been read

local by_handle = {} ---@type table<integer, lapps.Upload>

---@param handle integer
---@param is_streamed boolean
---@return lapps.Upload
function uploads.new(handle, is_streamed)
  return { handle = handle, readers = {}, is_streamed = is_streamed }
end

---The requests whose responses are being streamed. The host reads no more of their bodies.
uploads.answered = {} ---@type table<integer, true>

---@param job lapps.Job
---@param upload lapps.Upload
local function await(job, upload)
  by_handle[upload.handle], upload.readers[#upload.readers + 1] = upload, job
end

---@param upload lapps.Upload
local function raise_if_refused(upload)
  if upload.code and upload.code > PIECE then
    fail(upload.code)
  elseif upload.code == ABANDONED or upload.code ~= WHOLE and uploads.answered[upload.handle] then
    prelude.checks.misuse("the request has been answered or refused, so its body was never read; read it first")
  end
end

---For a route that takes pieces. It raises as `uploads.read` does.
---@param upload lapps.Upload
---@return string? piece or nil at the end
function uploads.read_piece(upload)
  if #upload.readers > 0 and not upload.code then
    prelude.checks.misuse("req:read: another job is waiting for this body")
  end
  upload.has_pieces = true
  if not upload.code and not calls.receive_body(upload.handle) then
    upload.code = 0
  elseif not upload.code and jobs.wait(await, upload) and event.body.length > 0 then
    return to_string(event.body.bytes, event.body.length)
  end
  raise_if_refused(upload)
  return upload.code ~= WHOLE and error(errors.GONE) or nil
end

---@param upload lapps.Upload
---@return string
local function join_pieces(upload)
  if upload.has_pieces then
    prelude.checks.misuse("req.body: req:read or req:parts has taken some of the body already")
  end
  local pieces, bytes = {}, 0
  for piece in uploads.read_piece, upload do
    pieces[#pieces + 1], bytes = piece, bytes + #piece
    if bytes > JOINED_BYTES_MAX then
      fail(413)
    end
  end
  return concat(pieces)
end

---It raises what the client is to be told, if the body does not come whole.
---@param upload lapps.Upload
---@return string
function uploads.read(upload)
  if upload.is_streamed then
    return join_pieces(upload)
  elseif not upload.code and calls.receive_body(upload.handle) then
    local is_lent = jobs.wait(await, upload)
    -- Copied by the handler itself, so that a lack of memory is the handler's error.
    upload.body = upload.body or is_lent and to_string(event.body.bytes, event.body.length) or nil
  end
  raise_if_refused(upload)
  return upload.body or error(errors.GONE)
end

-- The time is the client's.
prelude.slow.patient[uploads.read], prelude.slow.patient[uploads.read_piece] = true, true

---For a request that has been answered. Its `auth` or its handler may have left readers behind.
---@param upload lapps.Upload
function uploads.abandon(upload)
  if not upload.code then
    by_handle[upload.handle], upload.code = nil, ABANDONED
    for i = 1, #upload.readers do
      timers.set(upload.readers[i], 0)
    end
  end
end

function uploads.deliver()
  local upload = by_handle[event.handle]
  if upload then
    local code, readers = event.code, upload.readers
    by_handle[event.handle], upload.code, upload.readers = nil, code ~= PIECE and code or nil, {}
    for i = 1, #readers do
      jobs.wake(readers[i], code == WHOLE or code == PIECE)
    end
  end
end

return uploads
