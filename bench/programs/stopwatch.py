"""Run a command, then print its seconds, its CPU seconds and the peak MB of its largest process.

This is a process of its own because a child's peak memory starts at its parent's.
"""

import ctypes
import os
import resource
import sys
import time
from contextlib import suppress

PR_SET_CHILD_SUBREAPER = 36

if sys.platform == "linux":  # Adopt any worker that the command does not wait for, so it counts.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

start = time.perf_counter()
_, status = os.waitpid(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
seconds = time.perf_counter() - start
with suppress(ChildProcessError):
    while True:
        os.wait()

usage = resource.getrusage(resource.RUSAGE_CHILDREN)
peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(f"\n{seconds} {usage.ru_utime + usage.ru_stime} {peak_bytes / 2**20}")
sys.exit(os.waitstatus_to_exitcode(status))
