"""Run a script on the software device: python -m tools.softgpu script.py [argument ...]"""

import runpy
import sys

from tools.softgpu import start

if len(sys.argv) < 2:
    sys.exit(__doc__)
start()
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
