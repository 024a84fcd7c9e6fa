"""Leaves threads waiting in each way that the threading module has. Usage: locks.py LIBRARY SCENE"""
import contextlib, importlib, os, queue, sys, tempfile, threading, time
from concurrent.futures import ThreadPoolExecutor, wait

never = threading.Event()
accounts, ledger, audit = threading.Lock(), threading.Lock(), threading.RLock()
gate, changed, permits = threading.Lock(), threading.Condition(), threading.Semaphore(0)
jobs, full, simple = queue.Queue(), queue.Queue(1), queue.SimpleQueue()
shards = [threading.Lock(), threading.Lock()]
plain = threading.Condition(threading.Lock())


class Account:
    def __init__(self):
        self.lock = threading.Lock()


class Slotted:
    __slots__ = ("guard",)

    def __init__(self):
        self.guard = threading.Lock()

    def twice(self):
        with self.guard:
            with self.guard:
                pass


alice, bob = Account(), Account()


def start(name, target, *args):
    thread = threading.Thread(target=target, args=args, name=name, daemon=True)
    thread.start()
    return thread


def nested(first, second, together):
    with first:
        try:
            together.wait()
            with second:
                pass
        finally:
            pass


def cross(names, a, b):
    together = threading.Barrier(2)
    start(names[0], nested, a, b, together)
    start(names[1], nested, b, a, together)


@contextlib.contextmanager
def holding(lock):
    with lock:
        yield


def hold(name, manager, then=never.wait):
    inside = threading.Event()

    def run():
        with manager:
            inside.set()
            then()

    thread = start(name, run)
    inside.wait()
    return thread


def enter(lock):
    with lock:
        pass


def deadlocks():
    cross(("a", "b"), accounts, ledger)
    cross(("c", "d"), alice.lock, bob.lock)
    together = threading.Barrier(2)
    start("e", nested, audit, shards[1], together)
    start("f", nested, holding(shards[1]), audit, together)
    start("self", Slotted().twice)
    start("behind", wait_until_locked, accounts)
    hold("joiner", shards[0], lambda: (ready.wait(), joined[0].join()))
    joined.append(start("joined", enter, shards[0]))
    ready.set()
    pool = ThreadPoolExecutor(1, "single")
    pool.submit(lambda: pool.submit(int).result())


joined, ready = [], threading.Event()


def wait_until_locked(lock):
    while not lock.locked():
        time.sleep(0.001)
    lock.acquire()


def release_inside():
    with gate:
        gate.release()
        released.set()
        never.wait()


released = threading.Event()


def stuck():
    start("let go", release_inside)
    released.wait()
    gate.acquire()
    start("one", lambda: gate.acquire())
    start("two", enter, gate)
    start("timed", lambda: gate.acquire(timeout=1000))
    start("late", lambda: (ready.wait(), enter(audit)))
    pool, together = ThreadPoolExecutor(2, "starved"), threading.Barrier(2)
    for _ in range(2):
        pool.submit(lambda: (together.wait(), pool.submit(int).result()))
    start("gone", audit.acquire).join()  # the last to start, since a new thread would inherit its identity
    ready.set()


def idle():
    full.put(0)
    start("get", jobs.get)
    start("put", full.put, 1)
    start("join", full.join)
    start("simple", lambda: simple.get())
    start("event", never.wait, 1000)
    start("semaphore", permits.acquire)
    hold("condition", changed, changed.wait)
    # A Condition's lock belongs to whoever took it while the first waits.
    hold("sleeper", plain, plain.wait)
    hold("taker", plain)
    start("third", enter, plain)
    hold("holder", ledger)
    start("waiter", enter, ledger)
    pool, running = ThreadPoolExecutor(2, "pool"), threading.Event()
    future = pool.submit(lambda: (running.set(), never.wait()))
    running.wait()
    start("result", lambda: future.result())
    start("futures", wait, [future])
    with tempfile.TemporaryDirectory() as folder:
        with open(folder + "/slow.py", "w") as module:
            module.write("import __main__\n__main__.ready.set()\n__main__.never.wait()\n")
        sys.path.insert(0, folder)
        start("importer", importlib.import_module, "slow")
        ready.wait()
    start("second", importlib.import_module, "slow")


def healthy():
    """Takes locks in a fixed order, as fast as it can."""
    def work(n):
        while True:
            with accounts:
                with audit:
                    time.sleep(0.0001)
                    with (alice, bob)[n % 2].lock:
                        time.sleep(0.0001)
            with ledger:
                with alice.lock:
                    time.sleep(0.0001)
            # Either order, but never both at once.
            with gate:
                with shards[n % 2], shards[1 - n % 2]:
                    time.sleep(0.0001)
            start("child", enter, shards[n % 2]).join()
            pool.submit(enter, ledger).result()

    pool = ThreadPoolExecutor(1)
    for n in range(6):
        start(f"worker {n}", work, n)


globals()[sys.argv[2]]()
print("ready", threading.active_count(), flush=True)
sys.stdin.read()
os._exit(0)
