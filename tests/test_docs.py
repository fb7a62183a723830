"""Every `python` block of the README and the manual runs, a page at a time. One that needs a GPU runs by itself."""

import re
import sys
import types
from pathlib import Path

import pytest

from tests import device
from tests.placements import PLACEMENTS

ROOT = Path(__file__).parents[1]
BLOCKS = {
    page: list(re.finditer(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL))
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
# What a block has in its text if it needs a GPU, the placement that it then resembles, and when that can run.
NEEDS = {
    "import cupy": ("cupy", device.required),
    'device="cuda"': ("torch-cuda", pytest.mark.skipif("torch-cuda" not in PLACEMENTS, reason="needs CUDA torch")),
}


def examples():
    for page, blocks in BLOCKS.items():
        if on_host := [block for block in blocks if not any(text in block[1] for text in NEEDS)]:
            yield pytest.param(page, on_host, id=page.name)
        for text, (name, mark) in NEEDS.items():
            if on_gpu := [block for block in blocks if text in block[1]]:
                yield pytest.param(page, on_gpu, id=f"{page.name}-{name}", marks=mark)


@pytest.mark.parametrize(("page", "blocks"), list(examples()))
def test_examples_run(page, blocks, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    for block in blocks:
        blank_lines = "\n" * block.string.count("\n", 0, block.start(1))  # So a traceback gives the page's line.
        exec(compile(blank_lines + block[1], str(page), "exec"), vars(module))


@device.required
def test_the_readmes_gpu_example_prints_what_it_says_on_cupy(capsys):
    (block,) = (block[1] for block in BLOCKS[ROOT / "README.md"] if "import cupy" in block[1])
    exec(block, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*  # (.*)", block)
