"""Parks threads in known places, and prints the stacks that Python itself sees.

Usage: scene.py LIBRARY [fork]
"""
import asyncio, ctypes, json, os, sys, threading, traceback

native = ctypes.CDLL(sys.argv[1])
Callback = ctypes.CFUNCTYPE(None)
counted, gate = threading.Lock(), threading.Lock()
counted.acquire()
gate.acquire()
parked = {}


def park(name):
    parked[name] = (threading.get_native_id(), sys._getframe())
    counted.release(); gate.acquire()  # one line, so that it is the same before and after


def in_callback():
    park("callback")


def calls_c():
    native.c_outer(Callback(in_callback))


def inner_generator():
    yield park("generator")


def outer_generator():
    yield from inner_generator()


def consumes():
    for _ in outer_generator():
        pass


def catches():
    try:
        yield
    except KeyError:
        native.c_outer(Callback(lambda: park("throw")))


def delegates():
    yield from catches()


def throws():
    generator = delegates()
    next(generator)
    generator.throw(KeyError())


async def inner_coroutine():
    await asyncio.sleep(0)
    park("coroutine")


async def outer_coroutine():
    await inner_coroutine()


class Built:
    def __init__(self, last):
        if last:
            park("constructor")


def constructs():
    for i in range(200):  # enough for the call to be specialised
        Built(i == 199)


def recurses(depth):
    return recurses(depth - 1) if depth else park("deep")


exec(compile("def größe(): 関数()\ndef 関数(): 𠮷()\ndef 𠮷(): park('names')", "/søk/\udcff/模块.py", "exec"))


def main():
    from_c = Callback(lambda: park("foreign"))
    targets = [calls_c, consumes, throws, constructs, größe, lambda: recurses(700),
               lambda: asyncio.run(outer_coroutine())]
    starts = [threading.Thread(target=target, daemon=True).start for target in targets]
    for start in starts + [lambda: native.start_native_caller(from_c)]:
        start()
        counted.acquire()
    native.start_native_only()
    parked["main"] = (threading.get_native_id(), sys._getframe())
    report(); sys.stdin.read()


def report():
    threads = {}
    for name, (tid, frame) in parked.items():
        frames = [{"function": f.f_code.co_name, "line": line,
                   "file": os.fsencode(f.f_code.co_filename).decode(errors="replace")}
                  for f, line in traceback.walk_stack(frame)]
        threads[name] = {"tid": tid, "frames": frames}
    print("ready", json.dumps(threads), flush=True)


if "fork" in sys.argv and os.fork():
    os.wait()
else:
    main()
