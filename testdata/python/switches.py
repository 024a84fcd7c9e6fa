"""Switches between greenlets that run known call chains, at different depths of the native stack."""
import signal
from greenlet import getcurrent, greenlet

signal.alarm(120)  # in case the test dies
hub = getcurrent()


def spin():
    for _ in range(20000):
        pass


def a2(): spin(); hub.switch()
def b2(_): spin(); hub.switch()


def a1():
    while True:
        a2()


def b1():
    while True:
        max([1], key=b2)


def start(run):
    started = greenlet(run)
    started.switch()
    return started


def main():
    others = list(map(start, [a1, b1]))
    print("ready", flush=True)
    while True:
        for other in others:
            spin(); other.switch()


main()
