"""Print the CUDA extra that suits this machine's driver and GPUs, after a comma; or nothing, if none does."""

import re
import shutil
import subprocess

_OLDEST_GPU_FOR_CUDA_13 = 7.5


def nvidia_smi(*arguments: str) -> str:
    return subprocess.run(["nvidia-smi", *arguments], capture_output=True, text=True).stdout


def cuda_extra() -> str | None:
    found = shutil.which("nvidia-smi") and re.search(r"CUDA (?:UMD )?Version: *(\d+)", nvidia_smi())
    if not found or int(found[1]) < 12:
        return None
    capabilities = re.findall(r"\d+\.\d+", nvidia_smi("--query-gpu=compute_cap", "--format=csv,noheader"))
    has_old_gpu = any(float(capability) < _OLDEST_GPU_FOR_CUDA_13 for capability in capabilities)
    return "cuda12" if int(found[1]) == 12 or has_old_gpu else "cuda13"


if extra := cuda_extra():
    print(f",{extra}")
