"""The host's time for one `Evaluator.update` of GPU arrays, on the software device with its kernels switched off.

It is the time that Python and CuPy take. A real driver adds its own cost to each launch.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from tools import softgpu

ROOT = Path(__file__).parent.parent
UPDATES, REPEATS, ROUNDS = 1000, 3, 3
GOAL = 2  # The least ratio of release 0.1.0's time to ours, for the cases with three summaries.


def measure(library: str, checkout: str) -> dict[str, float]:
    """The least microseconds for each case, with the gpueval of `checkout`."""
    softgpu.start()
    import cupy

    if library == "torch":
        import torch

        from tools.softgpu import torch_kernels

        torch_kernels.install()
    sys.path.insert(0, checkout)
    from gpueval import Evaluator

    def on_gpu(*arrays: np.ndarray) -> list:
        return [torch.from_numpy(x).cuda() if library == "torch" else cupy.asarray(x) for x in arrays]

    def least_time(evaluator: Evaluator, batches_of_repeat: list[list]) -> float:
        times = []
        for batches in batches_of_repeat:
            evaluator.reset()
            evaluator.update(*batches[0])
            cupy.cuda.runtime.deviceSynchronize()
            with softgpu.not_executing():
                start = time.perf_counter()
                for y_true, y_pred in batches:
                    evaluator.update(y_true, y_pred)
                times.append(time.perf_counter() - start)
                cupy.cuda.runtime.deviceSynchronize()
        return min(times) / UPDATES * 1e6

    # The sizes descend, so the state grows in the first repeat alone: this device is slow to allocate.
    rng, sizes = np.random.default_rng(0), np.arange(REPEATS * UPDATES)[::-1].reshape(REPEATS, -1) + 100
    classes = on_gpu(rng.integers(0, 10, 256), rng.random((256, 10), np.float32))
    y, scores = on_gpu(rng.integers(0, 2, sizes.max()), rng.random(sizes.max(), np.float32))
    counts = ["accuracy", "f1_macro", "precision_macro", "recall_macro", "confusion_matrix"]
    three = ["roc_auc", "f1", "log_loss"]
    return {
        "five count metrics": least_time(
            Evaluator(counts, task="multiclass", num_classes=10, from_logits=True), [[classes] * UPDATES] * REPEATS
        ),
        "AUC, F1 and log loss": least_time(
            Evaluator(three, task="binary"), [[(y[:256], scores[:256])] * UPDATES] * REPEATS
        ),
        "the same, with a new batch size each call": least_time(
            Evaluator(three, task="binary"), [[(y[:n], scores[:n]) for n in own.tolist()] for own in sizes]
        ),
    }


def in_new_process(library: str, checkout: Path) -> dict[str, float]:
    code = f"import json, bench.host_time as own; print(json.dumps(own.measure({library!r}, {str(checkout)!r})))"
    return json.loads(subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.host_time", description=__doc__)
    parser.add_argument("baseline", type=Path, help="a checkout of release 0.1.0, to measure in turn with this one")
    parser.add_argument("--library", choices=["cupy", "torch"], default="cupy", help="torch must be a CUDA build")
    options = parser.parse_args()
    if not (options.baseline / "gpueval").is_dir():
        parser.error(f"{options.baseline} is not a checkout of gpueval")
    checkouts = ROOT, options.baseline.resolve()
    rounds = [[in_new_process(options.library, checkout) for checkout in checkouts] for _ in range(ROUNDS)]
    print("| Case | gpueval | Baseline | Ratio | Goal |\n| --- | --- | --- | --- | --- |")
    for number, case in enumerate(rounds[0][0]):
        ours, theirs = (min(times[case] for times in side) for side in zip(*rounds, strict=True))
        goal = "" if number == 0 else f"{GOAL}x" + ("" if theirs / ours >= GOAL else " (missed)")
        print(f"| {case} | {ours:.1f} us | {theirs:.1f} us | {theirs / ours:.2f}x | {goal} |")


if __name__ == "__main__":
    main()
