"""Put the text of a kernel together from the files in kernels/."""

from functools import cache
from importlib.resources import files

BLOCK = 256  # threads per block, in every launch
WARP = 32
BLOCKS_PER_PROCESSOR = 4  # the most that a grid has

# Without fused multiply-adds, arithmetic rounds as it does on the host.
COMPILE_OPTIONS = ("--std=c++17", "--fmad=false")


@cache
def read_kernel_file(name: str) -> str:
    return files(__package__).joinpath("kernels", name).read_text()


def assemble(generated: str, *names: str) -> str:
    """The common headers, then `generated`, then the named files."""
    sizes = f"constexpr int BLOCK = {BLOCK}, BLOCKS_PER_PROCESSOR = {BLOCKS_PER_PROCESSOR};"
    common = map(read_kernel_file, ("numbers.cuh", "block.cuh", "loads.cuh", "columns.cuh"))
    return "\n".join([sizes, *common, generated, *map(read_kernel_file, names)])
