# A deadlock through a Mutex, a Monitor and a join, with others behind it; or a GVL that is never released.
require ARGV[0]
require "monitor"
$stdout.sync = true

def start(name, &body)
  thread = Thread.new(&body)
  thread.name = name
  Thread.pass until thread.status == "sleep"
  thread
end

if ARGV[1] == "gvl"
  start("starved") { loop { sleep 0.01 } }
  Native.keep_gvl
end

mutex, monitor, kept, gate = Mutex.new, Monitor.new, Mutex.new, Queue.new
second = nil
first = start("first") { mutex.synchronize { gate.pop; second.join } }
third = start("third") { monitor.synchronize { gate.pop; mutex.lock } }
second = start("second") { monitor.synchronize {} }
gate.close
start("behind") { mutex.synchronize {} }
start("patient") { first.join(1000) }
holder = Fiber.new { kept.lock; Fiber.yield }
holder.resume
start("after a fiber") { kept.lock }
Thread.pass until [first, third].all? { _1.status == "sleep" && _1.backtrace[0] =~ /join|lock/ }
puts "ready"
$stdin.read
