import os
import subprocess
import sys
from pathlib import Path

import pytest


def test_a_query_may_be_split_among_ranks(tmp_path):
    pytest.importorskip("torch")
    job = subprocess.run(
        [sys.executable, "-m", "tests.retrieval.ranks_job", str(tmp_path / "store")],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert job.returncode == 0, job.stderr[-4000:]
