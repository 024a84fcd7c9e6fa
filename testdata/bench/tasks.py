"""Leaves 10,000 asyncio tasks waiting, three calls deep, as the requests of a service do."""
import asyncio


async def query(answered: asyncio.Event) -> None:
    await answered.wait()


async def handle(answered: asyncio.Event) -> None:
    await query(answered)


async def main() -> None:
    answered = asyncio.Event()
    tasks = [asyncio.create_task(handle(answered)) for _ in range(10_000)]
    await asyncio.sleep(0)
    print("ready", flush=True)
    await asyncio.gather(*tasks)


asyncio.run(main())
