"""Runs through known call chains, each of which lasts a few microseconds. Usage: busy.py LIBRARY [trace]"""
import ctypes, signal, sys

signal.alarm(120)  # in case the test dies
native = ctypes.CDLL(sys.argv[1])


def a3():
    total = 0
    for i in range(20):
        total += i * i


def a2(): a3()
def a1(): a2()


def b3(n): return -n
def b2(): sorted(range(8), key=b3)
def b1(): b2()


def g3(n): return n + 1


def g2():
    for i in range(8):
        yield g3(i)


def g1(): sum(g2())


def k3(): return [0] * 50
def k2(): k3()
def k1(): native.c_outer(callback)


def main():
    print("ready", flush=True)
    while True:
        a1(); b1(); g1(); k1()


def tracer(frame, event, argument): return tracer


if "trace" in sys.argv:
    sys.settrace(tracer)
callback = ctypes.CFUNCTYPE(None)(k2)
main()
