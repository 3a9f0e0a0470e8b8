-- Warns of a client's handler that waits for long, and says where.
local prelude = ... --[[@as lapps.AppPrelude]]
local calls, timers, clock = prelude.calls, prelude.timers, prelude.timers.clock
local getinfo, next, format, sub, max = debug.getinfo, next, string.format, string.sub, math.max

local WARNING = prelude.codes.Level.Warn

-- Between two warnings about one place, and between two looks at the handlers.
local QUIET_SECONDS, LOOK_SECONDS_MIN = 60, 0.1

local FRAMES_MAX = 100

---@class lapps.SlowHandlers
---@field patient table<function, true> our functions beneath which a long wait is as it should be
local slow = { patient = {} }

local began = {} ---@type table<lapps.Job, number>
local warned = {} ---@type table<string, number>

-- The setting `slow_handler`, once it is needed. It is false if it is off, and after a reload.
local limit ---@type number|false|nil

---@param thread thread
---@return string? place the script's innermost line, unless the wait is as it should be
local function place_of(thread)
  local place
  for level = 0, FRAMES_MAX do
    local frame = getinfo(thread, level, "Slf")
    if not frame then
      break
    elseif slow.patient[frame.func] then
      return nil
    end
    place = place or sub(frame.source, 1, 1) == "@" and sub(frame.source, 2) .. ":" .. frame.currentline or nil
  end
  return place or "the call in its last `return`"
end

---@param job lapps.Job
---@param seconds number
local function warn(job, seconds)
  local place, route = place_of(job.thread), prelude.routes.all[job.route]
  local key = place and place .. job.route
  if key and clock() >= (warned[key] or 0) then
    warned[key] = clock() + QUIET_SECONDS
    local text = "a handler of %s has taken %.1f s so far, and waits at %s (`slow_handler`)"
    calls.log(WARNING, format(text, route and route.title or "app.use", seconds, place))
  end
end

---@type lapps.Deadline
local look = { fire = function(self)
  local time, oldest = clock(), nil
  for job, since in next, began do
    if time - since >= limit then
      began[job] = nil
      warn(job, time - since)
    elseif not oldest or since < oldest then
      oldest = since
    end
  end
  if oldest then
    timers.set(self, max(oldest + limit, time + LOOK_SECONDS_MIN))
  end
end }

---At a handler's first wait.
---@param job lapps.Job
function slow.watch(job)
  if limit == nil then
    limit = calls.slow_handler() or false
  end
  if limit then
    began[job] = clock()
    if not look.place then
      timers.set(look, began[job] + limit)
    end
  end
end

---@param job lapps.Job
function slow.forget(job)
  began[job] = nil
end

---Its timer would keep old code, or a server that stops, waiting.
function slow.retire()
  limit = false
  timers.unset(look)
end

return slow
