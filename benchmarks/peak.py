"""Run the command in the arguments, and add its seconds and peak megabytes to standard error."""

import os
import sys
import time

started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print([time.perf_counter() - started, usage.ru_maxrss / 1024], file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))
