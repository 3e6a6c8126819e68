-- Sends the requests in a file in turn. A NUL ends each.

local requests, sent = {}, 0

function init(arguments)
  for text in io.open(arguments[1], "rb"):read("*a"):gmatch("(%Z+)%z") do
    requests[#requests + 1] = text
  end
end

function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end

function done(summary, latency)
  local failed = 0
  for _, count in pairs(summary.errors) do
    failed = failed + count
  end
  print(summary.requests, failed, summary.duration, latency:percentile(50), latency:percentile(99))
end
