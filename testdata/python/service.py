"""Two web services whose requests hang: run as a script for aiohttp, or give service:application to gunicorn."""
import os, socket

upstream = socket.create_server(("127.0.0.1", 0), backlog=128)  # accepts connections, and never answers


def fetch_price():
    with socket.create_connection(upstream.getsockname()) as connection:
        return connection.recv(1)


def application(environ, start_response):
    os.write(1, b"request %d\n" % os.getpid())
    return [fetch_price()]


def serve():
    import asyncio, uvloop
    from aiohttp import web

    async def reserve(request):
        os.write(1, b"request %d\n" % os.getpid())
        async with request.app["orders"]:
            await request.app["stock_is_taken"].wait()
            async with request.app["stock"]:
                return web.Response()

    async def restock(app):
        async with app["stock"]:
            app["stock_is_taken"].set()
            while not app["orders"].locked():
                await asyncio.sleep(0.01)
            async with app["orders"]:
                pass

    async def main():
        app = web.Application()
        app.update(orders=asyncio.Lock(), stock=asyncio.Lock(), stock_is_taken=asyncio.Event())
        app.router.add_get("/", reserve)
        runner = web.AppRunner(app)
        await runner.setup()
        await web.SockSite(runner, socket.socket(fileno=3)).start()
        await restock(app)

    uvloop.new_event_loop().run_until_complete(main())


if __name__ == "__main__":
    serve()
