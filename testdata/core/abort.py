import os


def inner():
    os.abort()


def outer():
    inner()


outer()
