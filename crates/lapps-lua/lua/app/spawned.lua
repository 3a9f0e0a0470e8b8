-- `app.spawn` and `conn:spawn`: a function that runs beside its caller, who can wait for it or cancel it.
local prelude = ... --[[@as lapps.AppPrelude]]
local app, calls, checks, errors, jobs = prelude.app, prelude.calls, prelude.checks, prelude.errors, prelude.jobs
local background, conns, effects, timers = prelude.background, prelude.conn, prelude.effects, prelude.timers
local getmetatable, next, select, setmetatable, unpack = getmetatable, next, select, setmetatable, unpack
local Timer, clock, xpcall = background.Timer, timers.clock, xpcall

local QUOTA = { what = "spawned functions", limit = 100000, used = 0 } ---@type lapps.Quota
local CANCELLED, NOBODY = { n = 2, nil, "cancelled" }, {}

-- After a reload the new code hears of a close, so the old code must look for itself.
local LOOK_SECONDS = 1

---@class lapps.SpawnedFunctions
local spawned = {}

---@class lapps.Spawned: lapps.Timer, lapps.Adopter
---@field arguments table
---@field results table? once it is over
---@field failure any if it has raised
---@field job lapps.Job? once it has waited
---@field thread thread? once it has begun
---@field waiters table<lapps.Job, true>?
---@field conn table? the one that it ends with
local Spawned = { handle = 0, is_work = true }
Spawned.__index = Spawned

local by_conn = {} ---@type table<table, lapps.Owner>

---@param self lapps.Spawned
---@param results table
local function conclude(self, results)
  self.results = results
  Timer.stop(self)
  local siblings = by_conn[self.conn]
  if siblings then
    siblings[self] = nil
    by_conn[self.conn] = next(siblings) and siblings or nil
  end
  for waiter in next, self.waiters or NOBODY do
    timers.unset(waiter)
    timers.set(waiter, 0)
  end
end

---@param job lapps.Job
function Spawned:adopt(job)
  self.job = job
end

function Spawned:stop()
  if not self.results then
    conclude(self, CANCELLED)
    if self.job then
      self.job:stop()
    end
  end
end

---Takes the results of its protected function.
---@param self lapps.Spawned
---@param ok boolean
---@param ... any
---@return any problem
local function take_results(self, ok, ...)
  local problem = errors.problem_of(self.callback, ok, ...)
  jobs.owner, jobs.adopter = nil, nil
  if not ok then
    self.failure = problem
  end
  conclude(self, ok and { n = select("#", ...), ... } or CANCELLED)
  return problem
end

function Spawned:fire()
  if jobs.has_lost_lease(self.owner) then
    return
  end
  local arguments, refusals = self.arguments, background.refusals
  jobs.owner, jobs.adopter, self.thread = self.owner, self, jobs.current
  local problem = take_results(self, xpcall(self.callback, errors.describe, unpack(arguments, 1, arguments.n)))
  if problem then
    background.report(self, problem, refusals)
  end
end

---@param self any
---@param name string the script's call
local function check(self, name)
  if getmetatable(self) ~= Spawned then
    checks.misuse("call it with a colon, as in " .. name .. "()")
  elseif self.thread == jobs.current and not self.results then
    checks.misuse(name .. " cannot be called by the job itself")
  end
end

---@return boolean was_running
function Spawned:cancel()
  check(self, "job:cancel")
  local is_running = not self.results
  self:stop()
  return is_running
end

---@param waiter lapps.Job
---@param wait {waiters: table<lapps.Job, true>, time: number?, waiter: lapps.Job?}
local function join(waiter, wait)
  wait.waiter, wait.waiters[waiter] = waiter, true
  function waiter.on_stop()
    wait.waiters[waiter] = nil
  end
  if wait.time then
    timers.set(waiter, wait.time)
  end
end

---@param timeout any
---@return any result or nil
---@return any ... further results, or the reason
function Spawned:wait(timeout)
  check(self, "job:wait")
  checks.argument("job:wait: the timeout", timeout or 0, checks.seconds)
  if not self.results then
    if effects.are_held() and not self.quota then
      checks.misuse("job:wait: this job starts only once the room's handler has been committed")
    end
    self.waiters = self.waiters or {}
    local wait = { waiters = self.waiters, time = timeout and clock() + timeout }
    jobs.wait(join, wait)
    self.waiters[wait.waiter] = nil
  end
  if self.failure then
    return nil, errors.as_failure(self.failure).message
  elseif not self.results then
    return nil, "timeout"
  end
  return unpack(self.results, 1, self.results.n)
end

---@param self lapps.Spawned
local function start(self)
  if not self.results then
    -- Outside a task it is the rest of a handler's work, so a reload lets it run.
    background.start(self, QUOTA, self.owner, 0)
  end
end

---@param name string the script's call
---@param callback any
---@param ... any
---@return lapps.Spawned
local function spawn(name, callback, ...)
  local self = setmetatable(background.new_timer(name, callback, QUOTA), Spawned) --[[@as lapps.Spawned]]
  self.arguments = { n = select("#", ...), ... }
  if effects.are_held() then
    effects.hold(start, self)
  else
    start(self)
  end
  return self
end

---@param callback any
---@param ... any
---@return lapps.Spawned
function app.spawn(callback, ...)
  return (spawn("app.spawn", callback, ...))
end

---@param value any
---@return boolean
function spawned.is_job(value)
  return getmetatable(value) == Spawned
end

---For what a script's function has returned. One that ends in `return app.spawn(...)` has no result.
---@param result any
---@return any
function spawned.unless_job(result)
  if getmetatable(result) ~= Spawned then
    return result
  end
end

---@param conn table?
function spawned.end_with(conn)
  if by_conn[conn] then
    background.stop_all(by_conn[conn])
  end
end

---@type lapps.Deadline
local lookout = { handle = 0, fire = function()
  for conn in next, by_conn do
    if not calls.is_open(conn[1]) then
      spawned.end_with(conn)
    end
  end
  spawned.watch_connections()
end }

---Does something only in code that has been retired.
function spawned.watch_connections()
  if background.is_retired and not lookout.place and next(by_conn) then
    timers.set(lookout, clock() + LOOK_SECONDS)
  end
end

---@param callback any
---@param ... any
---@return lapps.Spawned
function conns.methods:spawn(callback, ...)
  local is_closed = not calls.is_open(conns.handle_of(self, "spawn"))
  local job = spawn("conn:spawn", callback, ...)
  if is_closed then
    job:stop()
  else
    by_conn[self] = by_conn[self] or {}
    job.conn, by_conn[self][job] = self, true
    spawned.watch_connections()
  end
  return job
end

return spawned
