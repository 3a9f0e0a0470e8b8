-- Warns of a client's handler that waits for long, and says where.
local prelude = ... --[[@as lapps.AppPrelude]]
local calls, timers, clock = prelude.calls, prelude.timers, prelude.timers.clock
local getinfo, format, sub, huge = debug.getinfo, string.format, string.sub, math.huge

local WARNING = prelude.codes.Level.Warn

-- Between two warnings about one place.
local QUIET_SECONDS = 60

-- At the handlers, within the time of the limit.
local LOOKS = 5

local FRAMES_MAX = 100

---@class lapps.SlowHandlers
---@field patient table<function, true> our functions beneath which a long wait is as it should be
local slow = { patient = {} }

-- By slot: a handler that waits, the number of its route, and when a look first saw it.
local waiting, routes, seen, count = {}, {}, {}, 0 ---@type (lapps.Job|false)[], integer[], any[], integer
local free, free_count = {}, 0 ---@type integer[], integer

local warned = {} ---@type table<string, number>

-- The setting `slow_handler`, once it is needed. It is false if it is off, and after a reload.
local limit ---@type any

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
---@param number integer its route's
local function warn(job, number)
  local place, route = place_of(job.thread), prelude.routes.all[number]
  local key = place and place .. " " .. number
  if key and clock() >= (warned[key] or 0) then
    warned[key] = clock() + QUIET_SECONDS
    local text = "a handler of %s has taken over %g s, and waits at %s (`slow_handler`)"
    calls.log(WARNING, format(text, route and route.title or "app.use", limit, place))
  end
end

---@type lapps.Deadline
local look = { fire = function(self)
  local time, is_needed = clock(), false
  for i = 1, count do
    local job = waiting[i]
    seen[i] = seen[i] or time
    if job and time - seen[i] >= limit then
      seen[i] = huge
      warn(job, routes[i])
    end
    is_needed = is_needed or job and seen[i] < huge
  end
  if is_needed then
    timers.set(self, time + limit / LOOKS)
  end
end }

---At a handler's first wait. Every call to a database comes here, so it reads no clock and makes no table grow.
---@param job lapps.Job
---@param route integer
---@return integer? slot for `slow.forget`
function slow.watch(job, route)
  if limit == nil then
    limit = calls.slow_handler() or false
  end
  if not limit then
    return nil
  elseif not look.place then
    timers.set(look, clock() + limit / LOOKS)
  end
  local slot = free[free_count]
  if slot then
    free_count = free_count - 1
  else
    count = count + 1
    slot = count
  end
  waiting[slot], routes[slot], seen[slot] = job, route, false
  return slot
end

---@param slot integer
function slow.forget(slot)
  free_count = free_count + 1
  waiting[slot], free[free_count] = false, slot
end

---Its timer would keep old code, or a server that stops, waiting.
function slow.retire()
  limit = false
  timers.unset(look)
end

return slow
