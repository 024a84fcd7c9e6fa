# Threads and fibers parked in many kinds of frame. It prints Ruby's own backtraces of them.
require ARGV[0]
require "json"

$parking = false
def park = $parking && sleep

module Shop
  module Audit
    def audited = yield
  end

  class Order
    include Audit

    def self.place = new.pay

    def pay
      audited do
        [1].each { |_| charge }
      end
    end

    def charge
      "card 7" =~ /(\d)/ # the frame now has special variables
      kept = proc { 支払う } # and its environment is on the heap
      kept.call
    end

    def 支払う
      Native.forward { refund }
    end

    define_method(:refund) { retried }

    def retried
      raise "declined"
    rescue RuntimeError
      eval("Class.new { def anonymous = long }.new.anonymous", binding, "(generated)", 7)
    end
  end
end

# The index of lines takes another form after 54 instructions, and has blocks of 512.
eval("def long\n" + "  $x = 1.succ\n" * 400 + "  park\n  $x = 2\nend", binding, "long.rb", 1)

def paused = Fiber.yield
def in_fiber = park

100.times { Shop::Order.place } # for the JIT
$parking = true
threads = {
  "payments" => -> { Shop::Order.place },
  "in a fiber" => -> { Fiber.new { in_fiber }.resume },
}.map { |name, body| Thread.new { Thread.current.name = name; body.call } }
fiber = Fiber.new { Native.outer { paused } }
fiber.resume
Fiber.new {}.resume # one that has ended
Fiber.new {}        # and one that never starts
Thread.pass until threads.all? { _1.backtrace&.first&.include?("sleep") }
GC.compact if ARGV[1] == "compact"

places = ->(of) { of.backtrace_locations.map { { Function: _1.label, File: _1.path, Line: _1.lineno } } }
fibers = [places[fiber]]
puts JSON.generate(Threads: threads.to_h { [_1.name, places[_1]] }, Fibers: fibers)
puts "ready"
$stdout.flush
$stdin.read
