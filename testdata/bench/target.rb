# target.c in Ruby: spins 30 calls deep, and keeps its gaps in the meter that ARGV[0] names.

Warning[:experimental] = false
SHORTEST_GAP = 2000
NOW = 0
LOST = 8

#: (IO::Buffer) -> void
def spin(meter)
  before = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)
  lost = 0
  while true
    now = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)
    meter.set_value(:s64, LOST, lost += now - before) if now - before >= SHORTEST_GAP
    meter.set_value(:s64, NOW, before = now)
  end
end

#: (IO::Buffer, Integer) -> void
def descend(meter, left)
  descend(meter, left - 1) if left > 1
  spin(meter)
end

descend(IO::Buffer.map(File.open(ARGV[0], "r+b")), 30)
