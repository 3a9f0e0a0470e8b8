-- The database: SQLite in the data folder, or Postgres if DATABASE_URL names one.
local app = require "lapps"

local url = os.getenv("DATABASE_URL")
local db = url and app.postgres(url) or app.sqlite(app.data_path("orders.db"))
db:migrate("migrations")

return db
