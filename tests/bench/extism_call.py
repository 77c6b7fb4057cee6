"""Prints the median seconds for a new Extism plugin and one call to it.

With the argument "compiled", every plugin is made from one `CompiledPlugin`.
"""

import statistics
import sys
import time

from extism.extism import CompiledPlugin, Plugin

# It copies its input to its output, as `ask` does.
ECHO = b"""(module
  (import "extism:host/env" "input_offset" (func $offset (result i64)))
  (import "extism:host/env" "input_length" (func $length (result i64)))
  (import "extism:host/env" "output_set" (func $output (param i64 i64)))
  (memory (export "memory") 1)
  (func (export "echo") (result i32) (call $output (call $offset) (call $length)) i32.const 0))"""

source, times = CompiledPlugin(ECHO) if "compiled" in sys.argv else ECHO, []
for _ in range(1000):
    start = time.perf_counter()
    with Plugin(source) as plugin:
        assert plugin.call("echo", "hello") == b"hello"
    times.append(time.perf_counter() - start)
print(statistics.median(times))
