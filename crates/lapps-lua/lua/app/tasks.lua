-- `app.task`: jobs that run once in a cluster, or in a process, all the time or when they are due.
local prelude = ... --[[@as lapps.AppPrelude]]
local app, calls, checks, jobs, timers = prelude.app, prelude.calls, prelude.checks, prelude.jobs, prelude.timers
local background, errors, clock, now = prelude.background, prelude.errors, timers.clock, prelude.native.now
local answers, event, next = prelude.answers, prelude.native.event, next
local floor, max, min = math.floor, math.max, math.min

-- A task that has failed starts again after the first pause, doubled each time up to the last. One that had run for
-- a while begins anew.
local FIRST_BACK_OFF, LAST_BACK_OFF, HEALTHY_SECONDS = 0.1, 30, 5

-- A due time that has passed while nobody had the task is made up for, if it is no older than this.
local CATCH_UP_SECONDS = 60

-- The wall clock may be set meanwhile, so it is looked at this often at least.
local LOOK_SECONDS = 60

-- For the end of a task in its grace; for a broker that has not answered.
local POLL_SECONDS, RETRY_SECONDS = 0.02, 0.5

local INFO, WARNING = prelude.codes.Level.Info, prelude.codes.Level.Warn

local OPTIONS = {
  scope = checks.rule('"cluster" or "process"', function(value)
    return value == "cluster" or value == "process"
  end),
  cron = checks.string,
  zone = checks.string,
  grace = checks.seconds,
  spread = checks.boolean,
}

---@class lapps.Task: lapps.Deadline
---@field name string
---@field body function
---@field options table
---@field shown {name: string, stopping: boolean, epoch: integer?} what its function gets
---@field parts lapps.Owner
---@field back_off number
---@field traceback string? that of its last failure
---@field keeper lapps.Keeper
---@field has_lease boolean whether it needs one
---@field term integer? while this node has its lease
---@field has_begun boolean? since it last came to this Lua state
---@field due integer? for one with `cron`

---What waits for the task to be free, follows its lease, and at last waits for its end.
---@class lapps.Keeper: lapps.Deadline
---@field task lapps.Task
---@field parts lapps.Owner

---@class lapps.Tasks
local tasks = {}

local all, names = {}, {} ---@type lapps.Task[], table<string, true>

---A task whose server is down fails at one place again and again, and the way there is worth showing once.
---@param task lapps.Task
---@param problem any
local function report(task, problem)
  local failure = errors.as_failure(problem)
  if failure.traceback == task.traceback then
    failure.traceback = nil
  else
    task.traceback = failure.traceback
  end
  errors.report("the task `" .. task.name .. "`", failure)
end

---@param task lapps.Task
---@return boolean has_succeeded
local function perform(task)
  local problem = background.attempt(task.body, task.shown)
  if problem then
    report(task, problem)
    background.stop_all(task.parts)
  end
  return not problem
end

---Notes that the task begins, or that it runs for a due time.
---@param task lapps.Task
---@param time integer
---@param is_due boolean
---@return integer? covered the time up to which it has run before
local function note_run(task, time, is_due)
  local record, reason
  if task.has_lease then
    record, reason = answers.await(calls.note_run_at_broker(task.name, time, is_due))
  else
    record = calls.note_run(task.name, time, is_due)
  end
  if not record then
    calls.log(WARNING, "the task `" .. task.name .. "` must wait: " .. reason)
    return nil
  end
  task.shown.epoch = is_due and task.shown.epoch or record[1]
  return record[2]
end

---@param task lapps.Task
---@param time number
local function plan(task, time)
  task.due = calls.next_due(task.options.cron, task.options.zone, floor(time))
end

---@param task lapps.Task
---@return number? pause before the next step, if there is one
local function step_by_cron(task)
  local due = task.due
  if due and due <= now() then
    local covered = note_run(task, due, true)
    if not covered then
      return RETRY_SECONDS
    elseif covered < due then
      perform(task)
    end
    plan(task, max(now(), due))
  end
  return task.due and min(max(task.due - now(), 0), LOOK_SECONDS)
end

---@param task lapps.Task
---@return number? pause before the next step, if there is one
local function step(task)
  if not task.has_begun then
    local covered = note_run(task, floor(now()), false)
    if not covered then
      return RETRY_SECONDS
    end
    task.has_begun = true
    if task.options.cron then
      plan(task, max(covered, now() - CATCH_UP_SECONDS))
    end
  end
  local started = clock()
  if task.options.cron then
    return step_by_cron(task)
  elseif not perform(task) then
    local pause = clock() - started > HEALTHY_SECONDS and FIRST_BACK_OFF or task.back_off
    task.back_off = min(pause * 2, LAST_BACK_OFF)
    return pause
  end
end

---@param task lapps.Task
local function run(task)
  if jobs.has_lost_lease(task.parts) then
    return
  end
  jobs.owner = task.parts
  local pause = step(task)
  jobs.owner = nil
  if pause and not task.shown.stopping then
    timers.set(task, clock() + pause)
  end
end

---@param task lapps.Task
local function stop(task)
  task.term, task.has_begun = nil, nil
  timers.unset(task)
  background.stop_all(task.parts)
end

---@param task lapps.Task
---@return boolean has_lost_lease
local function check_lease(task)
  if task.term and calls.task_term(task.name) ~= task.term then
    calls.log(WARNING, "the task `" .. task.name .. "` stops on this node, which has lost its lease")
    stop(task)
  end
  return not task.term
end

---@param keeper lapps.Keeper
local function keep(keeper)
  local task = keeper.task
  if not calls.take_task(task.name) then
    timers.set(keeper, clock() + POLL_SECONDS)
    return
  elseif not task.has_lease then
    run(task)
    return
  end
  jobs.owner = keeper.parts
  while true do
    answers.await(calls.next_task_term(task.name, task.term))
    local term = check_lease(task) and calls.task_term(task.name)
    if term then
      task.term = term
      if not task.shown.stopping then
        calls.log(INFO, "the task `" .. task.name .. "` runs on this node")
        timers.set(task, clock())
      end
    end
  end
end

---@param name any
---@param body any
---@param options any
function app.task(name, body, options)
  checks.argument("app.task: the name", name, checks.string)
  checks.argument("app.task: the second argument", body, checks.callback)
  options = checks.options("app.task", options, OPTIONS)
  if not background.is_loading then
    checks.misuse("app.task works only while the application loads; in a handler, use app.spawn")
  elseif names[name] then
    checks.misuse("app.task: there is already a task " .. checks.show(name))
  elseif options.cron then
    checks.insist("app.task", calls.next_due(options.cron, options.zone, floor(now())))
  elseif options.zone then
    checks.misuse("app.task: `zone` needs `cron`")
  end
  local task = { name = name, body = body, options = options, parts = {}, back_off = FIRST_BACK_OFF, fire = run }
  task.shown, task.keeper = { name = name, stopping = false }, { task = task, parts = {}, fire = keep }
  task.has_lease = options.scope ~= "process" and calls.has_broker()
  if task.has_lease then
    jobs.lease_checks[task.parts] = function()
      return check_lease(task)
    end
  end
  names[name], all[#all + 1] = true, task
end

---@return boolean
function tasks.are_declared()
  return #all > 0
end

---Every worker gets this event. Tasks are the first one's, and those with `spread` go to the others in turn.
function tasks.start()
  local place, workers, spread = event.route, event.code, 0
  for i = 1, #all do
    spread = spread + (all[i].options.spread and 1 or 0)
    if (all[i].options.spread and spread % workers or 0) == place then
      timers.set(all[i].keeper, clock())
    end
  end
end

---@param task lapps.Task
---@return boolean has_work some of its code is running, or has been spawned
local function is_working(task)
  for part in next, task.parts do
    if part.is_work then
      return true
    end
  end
  return false
end

---Ends the task once its code has finished, or at that time.
---@param task lapps.Task
---@param time number
local function wind_up(task, time)
  if is_working(task) then
    if clock() < time then
      timers.set({ fire = function() wind_up(task, time) end }, clock() + POLL_SECONDS)
      return
    elseif task.options.grace then
      calls.log(WARNING, "the task `" .. task.name .. "` has not finished within its `grace`, and is ended")
    end
  end
  background.stop_all(task.keeper.parts)
  stop(task)
  calls.release_task(task.name)
end

function tasks.retire()
  background.retire()
  prelude.slow.retire()
  for i = 1, #all do
    local task = all[i]
    if not task.shown.stopping then
      task.shown.stopping = true
      timers.unset(task.keeper)
      timers.unset(task)
      background.cancel_timers(task.parts)
      wind_up(task, clock() + (task.options.grace or 0))
    end
  end
  prelude.feeds.retire()
  prelude.spawned.watch_connections()
end

function tasks.stop()
  background.log_pending()
  jobs.stop_expendable()
  for i = 1, #all do
    if next(all[i].parts) and not all[i].options.grace then
      calls.log(INFO, "the stop ends the task `" .. all[i].name .. "`")
    end
  end
  tasks.retire()
end

return tasks
