"""Spins in loops that the JIT compiles, one of which calls a function that it inlines."""
import signal, sys

signal.alarm(120)  # in case the test dies


def a1():
    total = 0
    for i in range(20000):
        total += i * 3


def b2(n): return n * 0.5 + 1


def b1():
    for i in range(20000):
        b2(i)


def c2(n): return -n


def c1():
    for _ in range(5000):
        sorted((1, 2), key=c2)


def main():
    print("ready", sys._jit.is_enabled(), flush=True)
    while True:
        a1(); b1(); c1()


main()
