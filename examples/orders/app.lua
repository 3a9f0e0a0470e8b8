-- A small shop. Customers see only their own orders, and hear of each change at once.
local app, db, auth = require "lapps", require "database", require "accounts"

local WEBHOOK_SECRET = os.getenv("WEBHOOK_SECRET")

app.headers({ ["Content-Security-Policy"] = "default-src 'self'; img-src data:" })
app.static("/", "public")

app.topic("orders:*", { history = 100 })
app.sse("/live", { auth = auth, open = function(conn) conn:subscribe("orders:" .. conn.user.id) end })

---@param order table
---@return table
local function announce(order)
  app.publish("orders:" .. order.customer, order)
  return order
end

---@param order table
---@return string
local function attachment_path(order)
  return app.data_path("attachments/" .. order.id)
end

---@param req lapps.app.Request
---@return table
local function own_order(req)
  local id = req.params.id:match("^[%x-]+$")
  local order = db:query("select * from orders where customer = $1 and id = $2", req.user.id, id)[1]
  if not order then
    app.fail(404, "there is no such order")
  end
  return order
end

app.get("/products", function() return db:query("select * from products order by sku") end)

app.get("/orders", { auth = auth }, function(req)
  return db:query("select * from orders where customer = $1 order by placed_at desc limit 100", req.user.id)
end)

app.post("/orders", { auth = auth }, function(req)
  local body = req:json()
  if type(body) ~= "table" or type(body.sku) ~= "string" or not body.sku:find("^[%w-]+$") then
    app.fail(422, "`sku` must name a product")
  elseif type(body.quantity) ~= "number" or body.quantity % 1 ~= 0 or body.quantity < 1 or body.quantity > 1000 then
    app.fail(422, "`quantity` must be a whole number from 1 to 1000")
  end
  return announce(db:transaction(function(tx)
    local take = "update products set stock = stock - $2 where sku = $1 and stock >= $2 returning price"
    local product = tx:query(take, body.sku, body.quantity)[1]
    if not product then
      app.fail(409, "there are not so many in stock")
    end
    return tx:query(
      "insert into orders (id, customer, sku, quantity, total, placed_at) values ($1, $2, $3, $4, $5, $6) returning *",
      app.crypto.uuid(), req.user.id, body.sku, body.quantity, body.quantity * product.price, app.now())[1]
  end)), 201
end)

app.post("/orders/:id/attachment", { auth = auth, stream = true, max_body = 50e6 }, function(req)
  local order = own_order(req)
  for part in req:parts() do
    if part.filename then
      part:save(attachment_path(order))
      local attach = "update orders set attachment = $2 where id = $1 returning *"
      return announce(db:query(attach, order.id, part.filename)[1])
    end
  end
  app.fail(422, "the form has no file")
end)

app.get("/orders/:id/attachment", { auth = auth }, function(req)
  local order = own_order(req)
  return order.attachment ~= app.null and app.file(attachment_path(order), { download = order.attachment }) or nil
end)

-- A payment provider calls this, and may do so twice.
app.post("/webhooks/paid", function(req)
  local signature = WEBHOOK_SECRET and app.hex.encode(app.crypto.hmac("sha256", WEBHOOK_SECRET, req.body))
  if not (signature and app.crypto.equal(signature, req.headers["x-signature"] or "")) then
    app.fail(401, "the signature is wrong, or WEBHOOK_SECRET is not set")
  end
  local body = req:json()
  if type(body) ~= "table" or type(body.order) ~= "string" then
    app.fail(422, "`order` must be the id of an order")
  end
  local pay = "update orders set status = 'paid' where id = $1 and status = 'open' returning *"
  for _, order in ipairs(db:query(pay, body.order)) do
    announce(order)
  end
  return "", 204
end)
