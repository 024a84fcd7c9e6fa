"""Suspends greenlets in known places, and prints the stacks that Python itself sees."""
import json, sys, traceback
from greenlet import getcurrent, greenlet

home = getcurrent()


class Named(greenlet):
    pass


def leaf(_=None):
    home.switch()


def through_c():
    sorted([1], key=leaf)


def generates():
    yield leaf()


def report():
    suspended = [{"name": name, "frames": [{"function": f.f_code.co_name, "file": f.f_code.co_filename, "line": line}
                                           for f, line in traceback.walk_stack(g.gr_frame)]} for name, g in named.items()]
    print("ready", json.dumps(suspended), flush=True)
    sys.stdin.read()


named = {"greenlet": greenlet(through_c), "Named": Named(lambda: list(generates())), "mine": Named(leaf)}
named["mine"].name = "mine"
new, ended = greenlet(leaf), greenlet(int)
for g in [*named.values(), ended]:
    g.switch()
named["main"] = home
greenlet(report).switch()
