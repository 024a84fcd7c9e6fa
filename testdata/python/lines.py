"""Prints real line tables, each with the line that Python gives every instruction."""
import argparse, dis, json, types


def describe(code):
    lines = [0] * (len(code.co_code) // 2)
    if hasattr(code, "co_lines"):
        table, ranges = code.co_linetable, code.co_lines()
    else:
        table, ranges = code.co_lnotab, [(start, len(code.co_code), line) for start, line in dis.findlinestarts(code)]
    for start, end, line in ranges:
        lines[start // 2:end // 2] = [line or 0] * ((end - start) // 2)
    print(json.dumps({"name": code.co_name, "table": table.hex(), "first": code.co_firstlineno, "lines": lines}))
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            describe(constant)


with open(argparse.__file__) as source:
    describe(compile(source.read(), "argparse", "exec"))
# Long jumps of line, both ways, and a line with much code.
describe(compile("f(" + "\n" * 5000 + "x," * 250 + ")\nwhile x:" + "\n" * 300 + " y", "far", "exec"))
