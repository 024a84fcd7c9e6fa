"""Leaves asyncio tasks waiting in each way, and prints asyncio's own account of them. Usage: tasks.py LIBRARY SCENE [uvloop]"""
import asyncio, gc, json, os, socket, sys, threading, types

keep = []  # the loop holds only weak references
blocking = threading.Lock()


def spawn(name, coroutine, factory=None):
    keep.append((factory or asyncio.Task)(coroutine, name=name, loop=asyncio.get_running_loop()))
    return keep[-1]


async def rest():
    for _ in range(20):
        await asyncio.sleep(0)


class Service:
    def __init__(self):
        self.jobs, self.done, self.permits = asyncio.Queue(), asyncio.Event(), asyncio.Semaphore(0)
        self.cache, self.index = asyncio.Lock(), asyncio.Lock()

    async def consume(self):
        async for _ in self.stream():
            pass

    async def stream(self):
        yield await self.jobs.get()

    async def both(self, first, second):
        async with first:
            await rest()
            async with second:
                pass


@types.coroutine
def old_style(future):
    yield from future


class Awaitable:
    def __await__(self):
        return (yield from asyncio.sleep(1000).__await__())


async def waits(what):
    await what


async def waits_for(name):
    await rest()
    await next(task for task in keep if task.get_name() == name)


async def in_group():
    async with asyncio.TaskGroup() as group:
        group.create_task(asyncio.sleep(1000), name="member")


async def in_time(lock):
    async with asyncio.timeout(1000):
        async with lock:
            pass


async def idle(service):
    loop = asyncio.get_running_loop()
    spawn("consumer", service.consume())
    spawn("event", service.done.wait())
    spawn("semaphore", service.permits.acquire())
    spawn("old style", waits(old_style(loop.create_future())))
    spawn("awaitable", waits(Awaitable()))
    spawn("python", waits(asyncio.sleep(1000)), asyncio.tasks._PyTask)
    sleepers = [spawn(f"sleeper {i}", asyncio.sleep(1000)) for i in range(3)]
    spawn("gatherer", waits(asyncio.gather(*sleepers)))
    spawn("any", asyncio.wait(sleepers[:2], return_when=asyncio.FIRST_COMPLETED))
    spawn("parent", waits(sleepers[2]))
    keep.append(asyncio.create_task(asyncio.sleep(1000)))
    await service.cache.acquire()
    spawn("in time", asyncio.wait_for(service.cache.acquire(), 1000))
    if hasattr(asyncio, "TaskGroup"):
        spawn("group", in_group())
        spawn("timeout", in_time(service.cache))


async def deadlocks(service):
    spawn("a", service.both(service.cache, service.index))
    spawn("b", service.both(service.index, service.cache))
    spawn("c", waits_for("d"))
    spawn("d", waits(asyncio.gather(waits_for("c"), asyncio.sleep(0))))
    await rest()
    await rest()
    spawn("behind", service.both(service.cache, service.index))


async def stuck(service):
    await service.cache.acquire()
    for i in range(2):
        spawn(f"waiter {i}", service.both(service.cache, service.index))


async def holds_across_await():
    with blocking:
        await asyncio.sleep(1000)


async def blocks():
    print("ready []", flush=True)
    with blocking:
        pass


async def blocked(service):
    spawn("holder", holds_across_await())
    await spawn("blocker", blocks())


async def receives(service):
    keep.extend(socket.socketpair())
    keep[0].setblocking(False)
    print("ready []", flush=True)
    await asyncio.get_running_loop().sock_recv(keep[0], 1)


async def healthy(service):
    async def by_hand():
        await service.index.acquire()
        await asyncio.sleep(0)
        service.index.release()

    async def work():
        while True:
            await asyncio.gather(service.both(service.cache, service.index), by_hand())
            await asyncio.create_task(by_hand())

    for i in range(20):
        spawn(f"worker {i}", work())


def chain(coroutine):
    frames = []
    while coroutine is not None:
        prefix = next((p for p in ("cr", "gi", "ag") if hasattr(coroutine, p + "_frame")), None)
        if prefix is None:  # a wrapper, which shows what it wraps only to the collector
            coroutine = next((o for o in gc.get_referents(coroutine) if hasattr(o, "cr_frame") or hasattr(o, "ag_frame")), None)
            continue
        frame = getattr(coroutine, prefix + "_frame")
        frames.insert(0, {"function": frame.f_code.co_name, "file": frame.f_code.co_filename, "line": frame.f_lineno})
        coroutine = getattr(coroutine, "gi_yieldfrom" if prefix == "gi" else prefix + "_await")
    return frames


def report():
    tasks = asyncio.all_tasks() | {t for t in keep if not t.done()}  # from 3.14 it leaves out one written in Python
    print("ready", json.dumps([{"name": t.get_name(), "frames": chain(t.get_coro())} for t in tasks]), flush=True)


async def main():
    await globals()[sys.argv[2]](Service())
    await rest()
    loop = asyncio.get_running_loop()
    loop.add_reader(0, os._exit, 0)
    loop.call_soon(report)
    await loop.create_future()


if "uvloop" in sys.argv:
    import uvloop
    loop = uvloop.new_event_loop()
else:
    loop = asyncio.new_event_loop()
asyncio.set_event_loop(loop)
loop.run_until_complete(main())
