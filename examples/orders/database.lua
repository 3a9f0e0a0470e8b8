-- The database: SQLite beside this file, or Postgres if DATABASE_URL names one.
local app = require "lapps"

local url = os.getenv("DATABASE_URL")
local db = url and app.postgres(url) or app.sqlite("orders.db")
db:migrate("migrations")

return db
