"""Deadlocks the GIL with a native mutex. Usage: deadlock.py LIBRARY"""
import ctypes, sys, threading, time

releasing, keeping = ctypes.CDLL(sys.argv[1]), ctypes.PyDLL(sys.argv[1])


def wants_gil():
    releasing.lock_then_call(ctypes.CFUNCTYPE(None)(lambda: None))


def wants_mutex():
    keeping.lock_with_gil()


threading.Thread(target=wants_gil).start()
while not releasing.is_ledger_taken():
    time.sleep(0.001)
wants_mutex()
