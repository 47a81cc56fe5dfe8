"""Add a step to a finished scan in a process of its own, and give that step's cost."""

import json
import sys

from timing import ONE_THREAD, measure

# The first call finds the scan finished, and loads the libraries.
ADD = """
import json, sys, time, varqtl
options = {"threads": 1, "no_report": True}
varqtl.map(sys.argv[1], **options)
start = time.process_time()
varqtl.map(sys.argv[1], **json.loads(sys.argv[2]), **options)
print(time.process_time() - start)
"""
# A child's peak memory starts at its parent's, which may hold all the inputs.
RELAY = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(peak / 2 ** (30 if sys.platform == "darwin" else 20))
"""


def seconds_and_peak(*words):
    """Return the last number that a command prints, and its peak memory in GiB."""
    output = measure(sys.executable, "-c", RELAY, *words, **ONE_THREAD).output
    return tuple(map(float, output.split()[-2:]))


def add_step(folder, **options):
    return seconds_and_peak(sys.executable, "-c", ADD, folder, json.dumps(options))
