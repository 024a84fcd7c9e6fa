"""target.c in Python: spins 30 calls deep, and keeps its gaps in the meter that argv[1] names."""

import mmap
import sys
import time

SHORTEST_GAP = 2000
NOW, LOST = 0, 1


def spin(meter: memoryview) -> None:
    before = time.monotonic_ns()
    while True:
        now = time.monotonic_ns()
        if now - before >= SHORTEST_GAP:
            meter[LOST] += now - before
        meter[NOW] = before = now


def descend(meter: memoryview, left: int) -> None:
    if left > 1:
        descend(meter, left - 1)
    spin(meter)


with open(sys.argv[1], "r+b") as file:
    descend(memoryview(mmap.mmap(file.fileno(), 0)).cast("q"), 30)
