# Runs through known chains of calls for ever, on the main thread or as the argument says.
require ARGV[0]

def spin(n)
  i = 0
  i += 1 while i < n
end

class Chains
  def a1 = a2 + 1
  def a2 = a3 + 1
  def a3 = spin(60).to_i

  def b1 = [1, 2].each { b2 }
  def b2 = "x12" =~ /\d+/ && b3
  def b3 = Array.new(30) { "garbage" * 20 }

  def k1 = Native.forward { k2 }
  def k2 = k3
  def k3 = spin(60)

  def r1
    r2
  rescue IOError
    r3
  end

  def r2 = raise(IOError)
  def r3 = spin(60)
end

def main
  chains = Chains.new
  turn = 0
  while true
    chains.a1
    chains.k1
    next if (turn += 1) % 16 != 0 # these two take far longer
    chains.b1
    chains.r1
  end
end

# Each round compiles a pair of methods, calls them and drops them, so the next pair may get their memory.
def churn
  turn = 0
  while true
    x = %w[p q r][(turn += 1) % 3]
    Class.new.tap { _1.class_eval("def #{x}1 = #{x}2 + 1; def #{x}2 = spin(300).to_i", "#{x}.rb") }.new.send("#{x}1")
    GC.start(full_mark: false) if turn % 20 == 0
  end
end

def fail_natively = Native.crash
def be_probed = Native.probed

$stdout.sync = true
case ARGV[1]
when "crash" then fail_natively
when "probed" then be_probed
when "churn" then puts "ready"; churn
when "thread" then Thread.new { puts "ready"; main }.join
when "fiber" then Fiber.new { puts "ready"; main }.resume
when "fork" then Thread.new { Process.wait(fork { puts "ready #{$$}"; main }) }.join
else puts "ready"; main
end
