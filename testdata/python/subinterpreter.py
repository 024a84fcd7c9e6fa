"""Blocks inside a second interpreter, entered from the first."""
try:
    import _interpreters as interpreters
except ImportError:
    import _xxsubinterpreters as interpreters


def enters():
    second = interpreters.create()
    interpreters.run_string(second, "import os\ndef inside(): os.write(1, b'ready\\n'); os.read(0, 1)\ninside()")


enters()
