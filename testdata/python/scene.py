"""Parks threads in known places, and prints the stacks that Python itself sees.

Usage: scene.py LIBRARY [fork | c-fork]
"""
import asyncio, ctypes, functools, gc, json, os, sys, threading, traceback, types

native = ctypes.CDLL(sys.argv[1])
Callback = ctypes.CFUNCTYPE(None)
counted, gate = threading.Lock(), threading.Lock()
counted.acquire()
gate.acquire()
parked = {}


def park(name):
    parked[name] = (threading.get_native_id(), threading.get_ident(), sys._getframe())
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


def decorator(function):
    @functools.wraps(function)
    def wrapper(*args):
        return function(*args)
    return wrapper


class Outer:
    class Inner:
        @staticmethod
        @decorator
        def run():
            Outer().value

    @property
    def value(self):
        class Local:
            def run(self):
                park("classes")
        Local().run()


def recurses(depth):
    return recurses(depth - 1) if depth else park("deep")


exec(compile("def größe(): 関数()\ndef 関数(): 𠮷()\ndef 𠮷(): park('names')", "/søk/\udcff/模块.py", "exec"))


def main():
    from_c = Callback(lambda: park("foreign"))
    targets = [calls_c, consumes, throws, constructs, größe, Outer.Inner.run, lambda: recurses(700),
               lambda: asyncio.run(outer_coroutine())]
    starts = [threading.Thread(target=target, name=f"wörker {i}", daemon=True).start for i, target in enumerate(targets)]
    for start in starts + [lambda: native.start_native_caller(from_c)]:
        start()
        counted.acquire()
    native.start_native_only()
    parked["main"] = (threading.get_native_id(), threading.get_ident(), sys._getframe())
    report(); sys.stdin.read()


@functools.lru_cache(None)
def qualified_name(code):
    if hasattr(code, "co_qualname"):
        return code.co_qualname
    if code.co_name == "wrapper":
        return "decorator.<locals>.wrapper"
    return next((f.__qualname__ for f in gc.get_referrers(code) if isinstance(f, types.FunctionType)), code.co_name)


def report():
    threads, names = {}, {thread.ident: thread.name for thread in threading.enumerate()}
    for name, (tid, ident, frame) in parked.items():
        frames = [{"function": qualified_name(f.f_code), "line": line,
                   "file": os.fsencode(f.f_code.co_filename).decode(errors="replace")}
                  for f, line in traceback.walk_stack(frame)]
        threads[name] = {"tid": tid, "runtime_name": names.get(ident, ""), "frames": frames}
    print("ready", json.dumps(threads), flush=True)


# The C library's own fork tells Python nothing, as in uWSGI.
if "fork" in sys.argv and os.fork() or "c-fork" in sys.argv and ctypes.PyDLL(None).fork():
    os.wait()
else:
    main()
