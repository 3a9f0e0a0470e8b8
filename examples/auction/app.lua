-- A live auction that loses no bid to a crash, and closes on time. Run it with `lapps run examples/auction`.
local app = require "lapps"

local LOT_SECONDS = tonumber(os.getenv("LOT_SECONDS")) or 300
local STEP, AMOUNT_MAX, BIDS_SHOWN = 10, 1e9, 5

local LOTS = {
  vase = { title = "Glazed vase", opening = 80, seconds = LOT_SECONDS },
  print = { title = "Mountain print", opening = 150, seconds = 2 * LOT_SECONDS },
  clock = { title = "Station clock", opening = 240, seconds = 3 * LOT_SECONDS },
}

---All that a page shows of a lot.
---@param room lapps.app.Room
---@return table
local function view(room)
  local state, bids = room.state, app.array()
  for i, entry in ipairs(room.store:list("bid:", { reverse = true, limit = BIDS_SHOWN })) do
    bids[i] = entry.value
  end
  local seconds = not state.is_closed and state.closes - app.now() or nil
  return { title = LOTS[room.id].title, minimum = state.minimum, bids = bids, seconds = seconds }
end

app.room("lot", {
  -- Nobody hears of a bid before it is on the disk.
  durable = true,
  allow = function(_, id) return LOTS[id] ~= nil end,

  start = function(room)
    if not room.state.closes then
      room.state.minimum, room.state.closes = LOTS[room.id].opening, app.now() + LOTS[room.id].seconds
      room:alarm("close", room.state.closes)
    end
  end,

  join = view,

  methods = {
    bid = function(room, member, amount)
      if not (type(amount) == "number" and amount % 1 == 0 and amount > 0 and amount <= AMOUNT_MAX) then
        app.fail(400, "A bid is a whole number, up to a billion.")
      end
      -- The zeros put the keys in the order of the amounts.
      local key = ("bid:%010d"):format(amount)
      local earlier = room.store:get(key)
      if earlier and earlier.name == member.user.id then
        return -- A page that has had no answer sends its bid again.
      elseif app.now() >= room.state.closes then
        app.fail(409, "This lot is closed.")
      elseif amount < room.state.minimum then
        app.fail(409, "Bid at least " .. room.state.minimum .. ".")
      end
      room.store:put(key, { name = member.user.id, amount = amount })
      room.state.minimum = amount + STEP
      room:broadcast(view(room))
    end,
  },

  alarms = {
    -- It runs with nobody watching too, and at once if the server was down when it was due.
    close = function(room)
      room.state.is_closed = true
      local lot = view(room)
      app.log.info("closed", room.id, lot.bids[1] or "with no bid")
      room:broadcast(lot)
    end,
  },
})

app.rpc("/auction", {
  -- Anyone may take any name. For real logins, put `app.jwt { ... }` here.
  auth = function(req)
    local name = req.query.name or ""
    return #name <= 72 and name:find("%S") and { id = name }
  end,
  max_message = 1024,
  rate = 50,
})

app.static("/", "public")
