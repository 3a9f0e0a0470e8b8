-- Waits for the answer to a call of the host. The call gives a ticket, which an event brings back.
local prelude = ... --[[@as lapps.AppPrelude]]
local calls, checks, jobs, event = prelude.calls, prelude.checks, prelude.jobs, prelude.native.event
local timers = prelude.timers

---@class lapps.Answers
local answers = {}

---@class lapps.TicketHolder: lapps.Job
---@field ticket integer

local holders = {} ---@type table<integer, lapps.TicketHolder>

---@param job lapps.TicketHolder
local function give_up(job)
  holders[job.ticket] = nil
  calls.cancel(job.ticket)
end

---@param job lapps.TicketHolder
---@param ticket integer
local function hold(job, ticket)
  holders[ticket], job.ticket, job.on_stop = job, ticket, give_up
end

---@param ticket integer
---@return any value or nil
---@return string? reason
---@return integer? fault for a call on a topic
function answers.await(ticket)
  jobs.wait(hold, ticket)
  -- Taken by the handler itself, so that it pays for the memory, and a lack of it is the handler's error.
  return calls.take_answer(ticket)
end

---@param job lapps.TicketHolder
---@param wait {ticket: integer, time: number, job: lapps.TicketHolder?}
local function hold_until(job, wait)
  wait.job = job
  hold(job, wait.ticket)
  timers.set(job, wait.time)
end

---@param ticket integer
---@param seconds number
---@return any value or nil
---@return string? reason "timeout" if it has taken longer
function answers.await_within(ticket, seconds)
  local wait = { ticket = ticket, time = timers.clock() + seconds }
  jobs.wait(hold_until, wait)
  timers.unset(wait.job)
  if holders[ticket] then
    give_up(wait.job)
    return nil, "timeout"
  end
  return calls.take_answer(ticket)
end

---For a call whose answer may be there already.
---@param name string the script's call
---@param ticket integer? 0 if the answer follows, or nil for a misuse
---@param ... any
---@return any ...
function answers.resolve(name, ticket, ...)
  if ticket == 0 then
    return ...
  end
  return answers.await(checks.insist(name, ticket, ...))
end

function answers.deliver()
  local job = holders[event.route]
  if job then
    holders[event.route] = nil
    jobs.wake(job)
  end
end

return answers
