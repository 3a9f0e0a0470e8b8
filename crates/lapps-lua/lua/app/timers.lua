-- Deadlines, in two heaps. The host keeps one alarm, for the first of them all.
local prelude = ... --[[@as lapps.AppPrelude]]
local host, set_alarm, read_clock = prelude.native.host, prelude.native.set_alarm, prelude.native.clock
local floor, huge, min = math.floor, math.huge, math.min

-- While the background has more deadlines than this, any other that is this late need not wait for all of them.
local CROWD, LATE_SECONDS = 10000, 0.01

---@class lapps.Deadline
---@field fire fun(deadline: lapps.Deadline)
---@field handle? integer 0 in the background: for a script's timers, and for jobs that no client waits for
---@field time? number by `timers.clock`
---@field serial? integer so that equal times keep their order
---@field place? integer in its heap

---@class lapps.Heap
---@field count integer
---@field [integer] lapps.Deadline

---@class lapps.Timers
local timers = {}

local foreground, background = { count = 0 }, { count = 0 } ---@type lapps.Heap, lapps.Heap
local serial, has_overtaken = 0, false

---@return number seconds
function timers.clock()
  return (read_clock(host))
end

---@param a lapps.Deadline
---@param b lapps.Deadline
---@return boolean
local function is_before(a, b)
  return a.time < b.time or (a.time == b.time and a.serial < b.serial)
end

---Puts a deadline where it belongs, starting from a free place.
---@param heap lapps.Heap
---@param deadline lapps.Deadline
---@param place integer
local function sift(heap, deadline, place)
  while place > 1 and is_before(deadline, heap[floor(place / 2)]) do
    local parent = heap[floor(place / 2)]
    heap[place], parent.place, place = parent, place, floor(place / 2)
  end
  local count = heap.count
  while place * 2 <= count do
    local child_place = place * 2
    if child_place < count and is_before(heap[child_place + 1], heap[child_place]) then
      child_place = child_place + 1
    end
    local child = heap[child_place]
    if not is_before(child, deadline) then
      break
    end
    heap[place], child.place, place = child, place, child_place
  end
  heap[place], deadline.place = deadline, place
end

local function renew_alarm()
  set_alarm(host, min(foreground[1] and foreground[1].time or huge, background[1] and background[1].time or huge))
end

---@param deadline lapps.Deadline one that is not set
---@param time number
function timers.set(deadline, time)
  local heap = deadline.handle == 0 and background or foreground
  serial = serial + 1
  deadline.time, deadline.serial, deadline.place = time, serial, heap.count + 1
  -- Whatever allocates comes before the count changes.
  heap[heap.count + 1] = deadline
  heap.count = heap.count + 1
  sift(heap, deadline, heap.count)
  if deadline.place == 1 then
    renew_alarm()
  end
end

---@param deadline lapps.Deadline set or not
function timers.unset(deadline)
  local heap, place = deadline.handle == 0 and background or foreground, deadline.place
  if not place then
    return
  end
  local count = heap.count
  local last = heap[count]
  heap[count], heap.count, deadline.place = nil, count - 1, nil
  if last ~= deadline then
    sift(heap, last, place)
  end
  if place == 1 then
    renew_alarm()
  end
end

---One for each alarm, so that each has its own time with the watchdog, and may wait.
function timers.fire_first()
  local first, rival = foreground[1], background[1]
  if first and rival and is_before(rival, first) then
    has_overtaken = not has_overtaken and background.count > CROWD and first.time < timers.clock() - LATE_SECONDS
    first = has_overtaken and first or rival
  end
  first = first or rival
  if first then
    timers.unset(first)
    first:fire()
  end
end

return timers
