"""Blocks in a function that has all kinds of variables, and prints what they should be shown as."""
import collections, json, sys


class Account:
    pass


class Text(str):
    pass


def counts(limit):
    for i in range(limit):
        text, pair = str(i), (i, [i * 0.5])
        for _ in range(20):
            pass


def outer(shared, free):
    def holds(count, name, *rest, flag=True, **options):
        small, negative, large = 0, -5, 2 ** 100
        floats = [1.0, -0.25, 1e100, 1.5e-7, float("inf")]
        wide, raw, buffer = "größe 関数 \n", b"a\x00\xff", bytearray(b"xy")
        nested, single, nothing = {"a": [1, None], 2: (False,)}, (1,), None
        members, empty, frozen = {7}, set(), frozenset([3])
        long_text, long_list, deep, huge = "x" * 1000, list(range(1000)), [[[1, 2]]], 1 << 3000
        account, kind, function, module, other = Account(), Account, outer, json, Text("a")
        ordered, instance_dict = collections.defaultdict(int, a=1), Account()
        instance_dict.x = free
        instance_dict = instance_dict.__dict__
        closure = lambda: count
        unbound = 1
        del unbound
        want = {key: repr(value) for key, value in locals().items()}
        want.update(
            long_text=repr("x" * 80) + "…", long_list="[0, 1, 2, 3, 4, 5, 6, 7, … 992 more]", deep="[[[… 2 more]]]",
            huge="<int of about 3030 bits>", account=f"<Account at {id(account):#x}>", other=f"<Text at {id(other):#x}>",
            kind="<class 'Account'>", function="<function outer>", module="<module 'json'>", ordered="{'a': 1}",
            closure="<function outer.<locals>.holds.<locals>.<lambda>>")
        print("ready", json.dumps(want), flush=True)
        del want
        sys.stdin.read()

    holds(3, "it's"[:2], 4, 5, colour="red")


if "busy" in sys.argv:
    print("ready", flush=True)
    counts(10 ** 9)
outer(1, 2)
