"""Exit with 0 only if the record of a run on a real GPU passed, and is of today's source. Needs no install."""

import hashlib
import json
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
RECORD = Path("docs/gpu-record.json")
# Kernels are traced from row programs, and any part of the package may hold one. So the hash covers all of it.
PACKAGE = Path("gpueval")


def source_hash(root: Path = ROOT) -> str:
    digest = hashlib.sha256()
    for path in sorted((root / PACKAGE).rglob("*")):
        if path.suffix in (".py", ".cu", ".cuh"):
            digest.update(json.dumps([path.relative_to(root).as_posix(), path.read_text("utf-8")]).encode())
    return digest.hexdigest()


def status(root: Path = ROOT) -> tuple[bool, str]:
    again = "Run `make gpu-check` on a machine with an NVIDIA GPU, and commit the record."
    try:
        record = json.loads((root / RECORD).read_text("utf-8"))
        passed, checked_hash = record["passed"], record["source_hash"]
        run = f"The run of {record['date']} on {record['card']}"
    except FileNotFoundError:
        return False, f"There is no {RECORD}: the kernels have never run on a real GPU. {again}"
    except (ValueError, KeyError, TypeError) as error:
        return False, f"{RECORD} is damaged ({error!r}). {again}"
    if record.get("rehearsal"):
        return False, f"{run} was a rehearsal, on the software device. {again}"
    if passed is not True:
        return False, f"{run} failed; see {RECORD}."
    if checked_hash != source_hash(root):
        return False, f"{run} passed, but {PACKAGE} has changed since. {again}"
    return True, f"{run} passed, on today's source."


if __name__ == "__main__":
    good, message = status()
    print(message)
    sys.exit(0 if good else 1)
