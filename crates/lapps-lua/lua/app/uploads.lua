-- The body of a request whose `auth` runs at its head. It is read once somebody needs it.
local prelude = ... --[[@as lapps.AppPrelude]]
local calls, errors, jobs, timers = prelude.calls, prelude.errors, prelude.jobs, prelude.timers
local event, fail, to_string = prelude.native.event, prelude.app.fail, require("ffi").string
local error = error

-- The code of the event. It is 0 if the client has gone, and otherwise the status to answer with.
local WHOLE = 200

-- In place of a code.
local ABANDONED = -1

---@class lapps.Uploads
local uploads = {}

---@class lapps.Upload
---@field handle integer
---@field readers lapps.Job[] those that wait for the body
---@field code integer? once the event has come, or never will
---@field body string?

local by_handle = {} ---@type table<integer, lapps.Upload>

---@param handle integer
---@return lapps.Upload
function uploads.new(handle)
  return { handle = handle, readers = {} }
end

---@param job lapps.Job
---@param upload lapps.Upload
local function await(job, upload)
  by_handle[upload.handle], upload.readers[#upload.readers + 1] = upload, job
end

---It raises what the client is to be told, if the body does not come whole.
---@param upload lapps.Upload
---@return string
function uploads.read(upload)
  if not upload.code and calls.receive_body(upload.handle) then
    local is_lent = jobs.wait(await, upload)
    -- Copied by the handler itself, so that a lack of memory is the handler's error.
    upload.body = upload.body or is_lent and to_string(event.body.bytes, event.body.length) or nil
  end
  if upload.code and upload.code > WHOLE then
    fail(upload.code)
  elseif upload.code == ABANDONED then
    prelude.checks.misuse("req.body: `auth` has refused the request, so its body was never read")
  end
  return upload.body or error(errors.GONE)
end

---For a request that has been answered. Its `auth` may have left readers behind.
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
    by_handle[event.handle], upload.code = nil, event.code
    for i = 1, #upload.readers do
      jobs.wake(upload.readers[i], upload.code == WHOLE)
    end
  end
end

return uploads
