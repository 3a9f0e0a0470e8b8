-- Stands in for a model's API, in the form that most of them have. It knows one answer.
local app = require "lapps"

local ANSWER = "I am only a stand-in, so I cannot say. But each of these words has come to you by itself, as a real "
  .. "model's would. If you press Stop, the server closes its connection to me, and I stop writing too. "

app.post("/v1/chat/completions", function(req)
  local text = "You asked: " .. req:json().messages[1].content .. "\n\n" .. ANSWER:rep(2)
  return function(write)
    for word in text:gmatch("%S+%s*") do
      app.sleep(0.05)
      if not write("data: " .. app.json.encode({ choices = { { delta = { content = word } } } }) .. "\n\n") then
        app.log.info("the stand-in's client has gone")
        return
      end
    end
    write("data: [DONE]\n\n")
  end, 200, { ["Content-Type"] = "text/event-stream" }
end)
