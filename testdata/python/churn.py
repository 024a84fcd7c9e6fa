"""Compiles, runs and frees functions without end, so that each gets the addresses of the one before."""
import signal

signal.alarm(120)  # in case the test dies


def run(k):
    names = {}
    exec(f"def leaf{k}():\n for _ in range(3000): pass\ndef top{k}(): leaf{k}()\ntop{k}()", names)
    names.clear()


def even(): run(0)
def odd(): run(1)


print("ready", flush=True)
while True:
    even()
    odd()
