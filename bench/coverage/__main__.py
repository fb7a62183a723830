"""python -m bench.coverage [group ...] [-k text] [--runs 1000] [--method auto]"""

import argparse

from bench.coverage.cases import CASES

parser = argparse.ArgumentParser(description="How often nominal 95% intervals hold the truth.")
parser.add_argument("groups", nargs="*", help=f"any of: {', '.join(CASES)}")
parser.add_argument("-k", default="", help="only the cases whose names hold this text")
parser.add_argument("--runs", type=int, default=1000)
parser.add_argument("--method", default="auto")
options = parser.parse_args()

print(f"{'':62} covers   width  flagged  silent misses  p < .05  established  width over its")
for case in (case for group in options.groups or CASES for case in CASES[group] if options.k in case.name):
    found = case.simulate(min(options.runs, 1_000_000 // case.rows), options.method)
    tests = f"{found.significant:9.1%}" if case.paired else " " * 9
    beside = f"{found.established[0]:13.1%} {found.width / found.established[1]:14.2f}x" if found.established else ""
    doubts = f"{found.flagged:8.0%} {found.silent_misses:14.1%}"
    print(
        f"{case.name:62} {found.coverage:6.1%} {found.width:7.3f} {doubts}{tests}{beside}",
        flush=True,
    )
