"""Run by gdb: prints the variables of each frame up to main as JSON, worded as fpstack words them."""
import json
import struct

import gdb

MISSING = "<?>"
ESCAPES = {ord('"'): '\\"', ord("\\"): "\\\\", ord("\n"): "\\n"}


def quote(data: bytes) -> str:
    text = "".join(ESCAPES.get(c, chr(c) if 32 <= c < 127 else f"\\x{c:02x}") for c in data[:128])
    return f'"{text}"' + ("..." if len(data) > 128 else "")


def is_char(kind: gdb.Type) -> bool:
    kind = kind.strip_typedefs().unqualified()
    return kind.code == gdb.TYPE_CODE_INT and kind.sizeof == 1


def shortest(number: float, size: int) -> str:
    form = "f" if size == 4 else "d"
    texts = (f"{number:.{digits}g}" for digits in range(6, 18))
    return next(text for text in texts if struct.pack(form, float(text)) == struct.pack(form, number))


def braces(parts: list[str]) -> str:
    if parts and all(part.endswith(MISSING) for part in parts):
        return MISSING
    return "{" + ", ".join(parts[:16] + ["..."] * (len(parts) > 16)) + "}"


def members(value: gdb.Value, depth: int) -> list[str]:
    parts = []
    for field in value.type.strip_typedefs().fields():
        if field.is_base_class:
            parts += members(value[field], depth)
        elif hasattr(field, "bitpos") and not field.artificial:
            parts.append((f"{field.name} = " if field.name else "") + describe(value[field], depth + 1))
    return parts


def pointer(value: gdb.Value, target: gdb.Type) -> str:
    address = int(value)
    if address and is_char(target):
        try:
            return f"{address:#x} {quote(value.string('latin-1').encode('latin-1'))}"
        except gdb.MemoryError:
            return f"{address:#x} {MISSING}"
    if target.code == gdb.TYPE_CODE_FUNC and gdb.block_for_pc(address):
        return f"{address:#x} <{gdb.block_for_pc(address).function.name}>"
    return f"{address:#x}"


def put_in_words(value: gdb.Value, depth: int) -> str:
    kind = value.type.strip_typedefs()
    if kind.code == gdb.TYPE_CODE_ARRAY:
        items = [value[i] for i in range(min(kind.sizeof // kind.target().sizeof, 129))]
        if not items:
            return "{...}"
        if is_char(kind.target()):
            data = bytes(int(item) & 255 for item in items)
            return quote(data.split(b"\0")[0] if kind.target().strip_typedefs().name == "char" else data)
        return braces([describe(item, depth + 1) for item in items]) if depth < 2 else "{...}"
    if kind.code in (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION):
        if kind.sizeof == 0 and not kind.fields():
            return MISSING
        return braces(members(value, depth)) if depth < 2 else "{...}"
    if kind.code in (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF):
        target = value.referenced_value()
        return f"@{int(target.address):#x}" + ("" if depth else ": " + describe(target, 0))
    if kind.code == gdb.TYPE_CODE_PTR:
        return pointer(value, kind.target().strip_typedefs())
    if kind.code == gdb.TYPE_CODE_FLT:
        return shortest(float(value), kind.sizeof)
    if is_char(kind) and 32 <= int(value) < 127:
        return f"{int(value)} '{chr(int(value))}'"
    if kind.code == gdb.TYPE_CODE_ENUM:
        return str(value).split("::")[-1] if int(value) in [f.enumval for f in kind.fields()] else str(int(value))
    if kind.sizeof > 8:
        return str(value)
    return str(value) if kind.code == gdb.TYPE_CODE_BOOL else str(int(value))


def describe(value: gdb.Value, depth: int) -> str:
    try:
        text = put_in_words(value, depth)
    except gdb.error:
        return MISSING
    return MISSING if text in ("<optimized out>", "<synthetic pointer>") else text


def is_variable(symbol: gdb.Symbol) -> bool:
    if symbol.addr_class == gdb.SYMBOL_LOC_CONST:
        return symbol.type.code != gdb.TYPE_CODE_ENUM
    return (symbol.is_argument or symbol.is_variable) and not symbol.name.startswith(("__vla", "__func__", "__PRETTY"))


def variables(frame: gdb.Frame) -> dict[str, str]:
    found: dict[str, str] = {}
    frame.select()  # the length of an array may depend on it
    block = frame.block()
    while True:
        for symbol in block:
            if is_variable(symbol):
                found.setdefault(symbol.name, describe(symbol.value(frame), 0))
        if block.function:
            return found
        block = block.superblock


frames, frame = [], gdb.newest_frame()
while frame:
    if frame.type() != gdb.TAILCALL_FRAME:
        frames.append(variables(frame))
    frame = frame.older()
print("variables", json.dumps(frames))
