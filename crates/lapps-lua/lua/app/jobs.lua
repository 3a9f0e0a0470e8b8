-- Lets handlers wait.
--
-- Handlers run in the dispatcher's coroutine. When one waits, that coroutine becomes its job and ends with it, and a
-- new one takes the next event. So a handler that never waits costs no coroutine.
local prelude = ... --[[@as lapps.AppPrelude]]
local native, errors, timers, misuse = prelude.native, prelude.errors, prelude.timers, prelude.checks.misuse
local host, event, begin_job, end_job, clock = native.host, native.event, native.begin_job, native.end_job, timers.clock
local create, resume, running, yield = coroutine.create, coroutine.resume, coroutine.running, coroutine.yield
-- LuaJIT has `isyieldable`, though the language server says otherwise.
local isyieldable, error, next, select, type = rawget(coroutine, "isyieldable"), error, next, select, type

local copy_live_view, slow, setmetatable = prelude.views.copy_live, prelude.slow, setmetatable

-- The first value of our yields, which no script can name.
local WAIT = {}

-- LuaJIT bounds the C stack of each coroutine, but not of a chain of them. So one is resumed only within the first
-- 2 MiB, which leaves it the rest.
local stack_position = native.stack_position
local DEEPEST_RESUME = stack_position() - 2 * 1024 * 1024

---Whatever ends with a task.
---@class lapps.Part
---@field stop fun(part: any)
---@field is_work boolean? it is code that has yet to finish, and no mere resource

---What wants to know the job that the running code becomes, if that waits.
---@class lapps.Adopter
---@field adopt fun(adopter: any, job: lapps.Job)

---@alias lapps.Owner table<lapps.Part, true>

---@class lapps.Job: lapps.Deadline, lapps.Part
---@field thread thread? until it is over
---@field handle integer that of the event whose handler it is
---@field slot integer? among the handlers that may be slow
---@field is_aside boolean? its socket gets further events meanwhile
---@field owner lapps.Owner?
---@field on_stop? fun(job: lapps.Job) undoes the wait that it is in

---@class lapps.Jobs
---@field dispatcher thread? the coroutine that takes events
---@field current thread? the one of ours that runs
---@field owner lapps.Owner? the task that the running code belongs to
---@field adopter lapps.Adopter?
local jobs = {}

-- Coroutines that only we may resume: our own, and a script's while it waits.
local reserved = setmetatable({}, { __mode = "k" })

-- The coroutines that a stop does not wait for, each with its job once it has one.
local expendable = {} ---@type table<thread, lapps.Job|true>

-- What ends with a job, by the job's coroutine. The parts are weak, as a long job may drop many.
local belongings, WEAK_KEYS = {}, { __mode = "k" } ---@type table<thread, lapps.Owner>, table

-- The job that was last woken.
local woken ---@type lapps.Job?

---@param job lapps.Job
---@param has_crashed boolean
local function finish(job, has_crashed)
  if not job.thread then
    return
  end
  local parts = belongings[job.thread]
  if parts then
    belongings[job.thread] = nil
    for part in next, parts do
      part:stop()
    end
  end
  job.thread = nil
  if job.owner then
    job.owner[job] = nil
  end
  if job.slot then
    slow.forget(job.slot)
  end
  if job.is_aside then
    prelude.calls.end_aside(job.handle, has_crashed)
  else
    end_job(host, job.handle, has_crashed)
  end
end

---@param job lapps.Job
local function stop(job)
  timers.unset(job)
  finish(job, false)
  if job.on_stop then
    job:on_stop()
  end
end

---Takes the results of resuming a job.
---@param job lapps.Job
---@param ok boolean
---@param signal any
---@param arm fun(job: lapps.Job, argument: any)
---@param argument any
local function settle(job, ok, signal, arm, argument)
  jobs.owner, jobs.current = nil, nil
  if signal ~= WAIT then
    finish(job, not ok)
  elseif job.thread then
    arm(job, argument)
  end
  if not ok then
    errors.report("the dispatcher", signal)
  end
end

---For each task that needs a lease, a function that stops it and says so if that has ended.
jobs.lease_checks = {} ---@type table<lapps.Owner, fun(): boolean>

---Comes before each step of a task, as the process may have stalled while another node took over.
---@param owner lapps.Owner?
---@return boolean
function jobs.has_lost_lease(owner)
  local check = owner and jobs.lease_checks[owner]
  return check ~= nil and check()
end

---Ends a job's wait, which returns the other arguments. Call it only from the dispatcher, outside any handler.
---@param job lapps.Job
---@param ... any
function jobs.wake(job, ...)
  local thread = job.thread
  if thread and not (job.owner and jobs.has_lost_lease(job.owner)) then
    jobs.owner, jobs.current, job.on_stop = job.owner, thread, nil
    woken = job
    settle(job, resume(thread, true, ...))
    jobs.current, woken = jobs.dispatcher, nil
  end
end

---That of the running handler's socket or request, or 0.
---@return integer
function jobs.handle()
  return woken and woken.handle or event.handle
end

---For the running handler, which is about to wait.
---@param part lapps.Part
function jobs.end_with_job(part)
  local parts = belongings[jobs.current] or setmetatable({}, WEAK_KEYS)
  belongings[jobs.current], parts[part] = parts, true
end

---For the running handler.
---@param is_expendable boolean
function jobs.set_expendable(is_expendable)
  expendable[jobs.current] = is_expendable and (woken or true) or nil
end

function jobs.stop_expendable()
  for thread, job in next, expendable do
    expendable[thread] = nil
    if job ~= true then
      stop(job)
    end
  end
end

-- For the dispatcher: makes `jobs.drive` return. It goes on from there at the next call.
jobs.leave = yield

jobs.can_wait = isyieldable ---@type fun(): boolean

---Runs dispatchers until one leaves.
---@param dispatch function must return once `jobs.dispatcher` is another coroutine
function jobs.drive(dispatch)
  while true do
    local thread = jobs.dispatcher or create(dispatch)
    jobs.dispatcher, jobs.current, reserved[thread] = thread, thread, true
    local ok, signal, arm, argument = resume(thread)
    if ok and signal ~= WAIT then
      return
    end
    jobs.dispatcher = nil
    local job = { thread = thread, handle = event.handle, owner = jobs.owner, fire = jobs.wake, stop = stop }
    if job.owner then
      job.owner[job], job.is_work = true, true
    end
    if expendable[thread] then
      expendable[thread] = job
    end
    begin_job(host, job.handle)
    if job.handle ~= 0 then
      job.slot = slow.watch(job, event.route)
    end
    if jobs.adopter then
      jobs.adopter:adopt(job)
      jobs.adopter = nil
    end
    settle(job, ok, signal, arm, argument)
  end
end

---@param has_waited boolean
---@param ... any
---@return any ...
local function resumed(has_waited, ...)
  if not has_waited then
    misuse("cannot wait inside a callback of a C function, such as that of table.sort or string.gsub")
  end
  return ...
end

---@param arm fun(job: lapps.Job, argument: any) sees to it that `jobs.wake` follows
---@param argument any
---@return any ...
function jobs.wait(arm, argument)
  if not isyieldable() then
    resumed(false)
  end
  copy_live_view()
  return resumed(yield(WAIT, arm, argument))
end

---@param seconds number
function jobs.sleep(seconds)
  jobs.wait(timers.set, clock() + seconds)
end

---Passes on the results of resuming a script's coroutine, after serving its waits.
---@param thread thread
---@param ... any
---@return any ...
local function relay(thread, ...)
  if select(2, ...) ~= WAIT then
    reserved[thread] = nil
    return ...
  end
  reserved[thread] = true
  if not isyieldable() then
    return relay(thread, resume(thread, false))
  end
  return relay(thread, resume(thread, yield(select(2, ...))))
end

---@param thread any
---@param ... any
---@return boolean ok
---@return any ...
local function resume_for_script(thread, ...)
  if type(thread) ~= "thread" then
    misuse("bad argument #1 to 'resume' (coroutine expected)")
  elseif reserved[thread] then
    return false, "cannot resume a coroutine that is waiting or belongs to the server"
  elseif stack_position() < DEEPEST_RESUME then
    return false, "stack overflow: too many coroutines and callbacks are inside one another"
  end
  return relay(thread, resume(thread, ...))
end

---@param ok boolean
---@param ... any
---@return any ...
local function unwrap(ok, ...)
  if not ok then
    error(..., 0)
  end
  return ...
end

rawset(coroutine, "resume", resume_for_script)

rawset(coroutine, "wrap", function(body)
  if type(body) ~= "function" then
    misuse("bad argument #1 to 'wrap' (function expected)")
  end
  local thread = create(body)
  return function(...)
    return unwrap(resume_for_script(thread, ...))
  end
end)

rawset(coroutine, "yield", function(...)
  if running() == jobs.current then
    misuse("attempt to yield from outside a coroutine; to let others run, call app.sleep(0)")
  end
  return yield(...)
end)

return jobs
