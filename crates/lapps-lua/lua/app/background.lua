-- Work that no client asks for: timers, and what spawned functions have in common with them.
local prelude = ... --[[@as lapps.AppPrelude]]
local app, checks, errors, jobs, timers = prelude.app, prelude.checks, prelude.errors, prelude.jobs, prelude.timers
local calls, clock, now = prelude.calls, timers.clock, prelude.native.now
local next, pairs, setmetatable, xpcall = next, pairs, setmetatable, xpcall
local getmetatable, frexp = getmetatable, math.frexp

---@class lapps.Background
---@field is_loading boolean
---@field is_retired boolean
---@field refusals integer the calls that a quota has refused
local background = { is_loading = true, is_retired = false, refusals = 0 }

-- A worker may have this many more timers, and as many more spawned functions, for each of its WebSockets.
local MORE_FOR_EACH_SOCKET = 4

local INFO = prelude.codes.Level.Info

---@class lapps.Quota
---@field what string
---@field limit integer
---@field used integer by those whose callback has yet to return
local TIMERS = { what = "timers", limit = 1000000, used = 0 }

---@class lapps.Timer: lapps.Deadline, lapps.Part
---@field activity string
---@field callback function
---@field owner lapps.Owner? the task that started it
---@field holder lapps.Owner? the set that it is in, until it is over
---@field quota lapps.Quota? the one that it counts against, until it is over
---@field interval number?
local Timer = { handle = 0 }
Timer.__index, background.Timer = Timer, Timer

-- The timers that belong to no task.
local loose = {} ---@type lapps.Owner

-- Callbacks that have failed as a quota refused them.
local refused_callbacks = 0

---Parts of it that have ended may have started more.
---@param owner lapps.Owner
function background.stop_all(owner)
  while next(owner) do
    for part in pairs(owner) do
      part:stop()
    end
  end
end

---@param callback function
---@param ... any
---@return any problem nil if it has succeeded
function background.attempt(callback, ...)
  return errors.problem_of(callback, xpcall(callback, errors.describe, ...))
end

function Timer:stop()
  timers.unset(self)
  if self.holder then
    self.holder[self], self.holder = nil, nil
  end
  if self.quota then
    self.quota.used, self.quota = self.quota.used - 1, nil
  end
end

function Timer:cancel()
  if getmetatable(self) ~= Timer then
    checks.misuse("call it with a colon: timer:cancel()")
  elseif self.place then
    self:stop()
  end
  self.interval = nil
end

---Timers that multiply fail at their limit for as long as they run, which would flood the log.
---@param timer lapps.Timer
---@param problem any
---@param refusals integer those from before the callback
function background.report(timer, problem, refusals)
  if background.refusals == refusals or jobs.current ~= jobs.dispatcher then
    errors.report(timer.activity, problem)
    return
  end
  refused_callbacks = refused_callbacks + 1
  if frexp(refused_callbacks) == 0.5 then
    local failure = errors.as_failure(problem)
    failure.message = failure.message .. " (" .. refused_callbacks .. " callbacks so far)"
    errors.report(timer.activity, failure)
  end
end

function Timer:fire()
  if jobs.has_lost_lease(self.owner) then
    return
  end
  local refusals = background.refusals
  jobs.owner = self.owner
  local problem = background.attempt(self.callback)
  jobs.owner = nil
  if self.interval and self.holder then
    -- On its grid, without the times that have passed meanwhile.
    local time = clock()
    timers.set(self, time + self.interval - (time - self.time) % self.interval)
  else
    self:stop()
  end
  if problem then
    background.report(self, problem, refusals)
  end
end

---@param name string
---@param callback any
---@param quota lapps.Quota
---@return lapps.Timer
local function new_timer(name, callback, quota)
  checks.argument(name .. ": the callback", callback, checks.callback)
  if background.is_loading then
    checks.misuse(name .. " at load time would run once on each worker; call it inside app.task(name, fn)")
  elseif quota.used >= quota.limit and quota.used >= quota.limit + MORE_FOR_EACH_SOCKET * calls.socket_count() then
    background.refusals = background.refusals + 1
    checks.misuse(name .. ": this worker has " .. quota.used .. " " .. quota.what .. " already, which is the limit")
  end
  return setmetatable({ activity = "a callback of " .. name, callback = callback, owner = jobs.owner }, Timer)
end

---@param timer lapps.Timer
---@param quota lapps.Quota
---@param holder lapps.Owner? what ends it at a reload
---@param seconds number
---@return lapps.Timer
local function start(timer, quota, holder, seconds)
  if background.is_retired and quota == TIMERS then
    return timer
  elseif holder then
    timer.holder, holder[timer] = holder, true
  end
  timers.set(timer, clock() + seconds)
  timer.quota = quota
  quota.used = quota.used + 1
  return timer
end

background.new_timer, background.start = new_timer, start

---@param seconds any
function app.sleep(seconds)
  checks.argument("app.sleep: the argument", seconds, checks.seconds)
  jobs.sleep(seconds)
end

---@param seconds any
---@param callback any
---@return lapps.Timer
function app.after(seconds, callback)
  checks.argument("app.after: the delay", seconds, checks.seconds)
  return start(new_timer("app.after", callback, TIMERS), TIMERS, jobs.owner or loose, seconds)
end

---@param seconds any
---@param callback any
---@return lapps.Timer
function app.every(seconds, callback)
  checks.argument("app.every: the interval", seconds, checks.positive)
  local timer = new_timer("app.every", callback, TIMERS)
  timer.interval = seconds
  return start(timer, TIMERS, jobs.owner or loose, seconds)
end

---@return number
function app.now()
  return now()
end

---Before a stop ends them.
function background.log_pending()
  local count = 0
  for timer in pairs(loose) do
    ---@cast timer lapps.Timer
    count = count + (timer.place and not timer.interval and 1 or 0)
  end
  if count > 0 then
    calls.log(INFO, "the stop ends timers of app.after before their time: " .. count)
  end
end

---One whose callback is running goes on until that returns.
---@param owner lapps.Owner
function background.cancel_timers(owner)
  for part in pairs(owner) do
    if getmetatable(part) == Timer then
      (part --[[@as lapps.Timer]]):cancel()
    end
  end
end

function background.retire()
  background.is_retired = true
  background.stop_all(loose)
end

return background
