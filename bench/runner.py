"""Time cases, and print a Markdown table."""

import argparse
import importlib
import json
import pkgutil
import statistics
import time
import warnings
from pathlib import Path

import numpy as np

import bench.cases
from bench.case import Case
from gpueval.backends.interop import to_numpy

BUDGET = 0.6  # seconds for each contender, past which it is not run again
ROUNDS = 3


def all_cases() -> list[Case]:
    names = [module.name for module in pkgutil.iter_modules(bench.cases.__path__)]
    return [case for name in names for case in importlib.import_module(f"bench.cases.{name}").CASES]


def _values(result) -> np.ndarray:
    """Every number of a result, in order."""
    if isinstance(result, (dict, list, tuple)):
        return np.concatenate([_values(part) for part in (result.values() if isinstance(result, dict) else result)])
    return to_numpy(result).astype(np.float64).ravel()


def require_agreement(case: str, results: dict) -> None:
    """A ratio means nothing if the contenders compute different things. The margin is for peers that sum in float32."""
    ours = _values(results["gpueval"])
    for name, result in results.items():
        theirs = _values(result)
        if theirs.size != ours.size or not np.allclose(theirs, ours, rtol=1e-2, atol=1e-4):
            raise AssertionError(f"{case}: {name} gives {theirs}, but gpueval gives {ours}.")


def measure(case: Case, budget: float = BUDGET) -> dict:
    """Median seconds per contender. They take turns, so that a slow spell of the machine hits them all."""
    contenders, wait = case.build(), case.wait or (lambda: None)

    def once(call):
        wait()
        start = time.perf_counter()
        result = call()
        wait()
        return time.perf_counter() - start, result

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        first = {name: once(call) for name, call in contenders.items()}
        times = {name: [seconds] if seconds > max(3 * budget, 0.5) else [] for name, (seconds, _) in first.items()}
        for turn in range(1, ROUNDS + 1):
            for name, call in contenders.items():
                spent = sum(times[name])
                while spent < budget * turn / ROUNDS or (name == "gpueval" and len(times[name]) < turn and spent < 10):
                    times[name].append(once(call)[0])
                    spent += times[name][-1]
    if case.agree:
        require_agreement(case.name, {name: result for name, (_, result) in first.items()})
    seconds = {name: statistics.median(values) for name, values in times.items()}
    ours = seconds.pop("gpueval")
    peer = min(seconds, key=seconds.get, default=None)
    ratio = seconds[peer] / ours if peer else None
    met = (case.goal is None or ratio >= case.goal) and (case.goal_seconds is None or ours <= case.goal_seconds)
    result = {"case": case.name, "seconds": ours, "peers": seconds, "peer": peer}
    return result | {"ratio": ratio, "goal": case.goal, "met": met}


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    return f"{seconds * scale:.3g} {unit}" if seconds * scale < 999.5 else f"{seconds * scale:.0f} {unit}"


def run(cases: list[Case], budget: float = BUDGET) -> list[dict]:
    print("| Case | gpueval | Fastest peer | Ratio | Goal |\n| --- | --- | --- | --- | --- |")
    results = []
    for case in cases:
        results.append(result := measure(case, budget))
        peer = f"{duration(result['peers'][result['peer']])} ({result['peer']})" if result["peer"] else ""
        ratio = f"{result['ratio']:.{3 if result['ratio'] < 999 else 5}g}x" if result["peer"] else ""
        goals = [f"{case.goal:.3g}x"] if case.goal else []
        goals += [duration(case.goal_seconds)] if case.goal_seconds else []
        goal = ", ".join(goals) + ("" if result["met"] else " (missed)")
        print(f"| {case.name} | {duration(result['seconds'])} | {peer} | {ratio} | {goal} |", flush=True)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the cases whose name has all of these")
    parser.add_argument(
        "--suite", default="goals", choices=["goals", "functions", "wide", "small", "features", "scale", "gpu"]
    )
    parser.add_argument("--seconds", type=float, default=BUDGET, help="how long to repeat each contender for")
    parser.add_argument("--json", type=Path, help="also write the results here")
    options = parser.parse_args()
    cases = [c for c in all_cases() if c.suite == options.suite and all(word in c.name for word in options.words)]
    results = run(cases, options.seconds)
    if ratios := [result["ratio"] for result in results if result["ratio"]]:
        mean, missed = statistics.geometric_mean(ratios), sum(not result["met"] for result in results)
        print(f"\nGeometric mean {mean:.3g}x, least {min(ratios):.3g}x; {missed} of {len(results)} goals missed.")
    if options.json:
        options.json.write_text(json.dumps(results, indent=1) + "\n")
