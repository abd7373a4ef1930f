"""Runs every command and snippet of a page of the manual, in order, in the current folder.

Arguments: the repository, the page, our binary. The environment must point the provider at the sandbox.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

root, page, binary = map(Path, sys.argv[1:])
assert os.environ["SUREFETCH_ZENROWS_BASE_URL"].startswith("http://127.0.0.1:")
os.environ["PATH"] = f"{binary.parent}:{os.environ['PATH']}"
shutil.copy(root / "examples/products.csv", ".")
Path("node_modules").symlink_to(root / "bench/node_modules")
RUNNERS = {"sh": ["bash", "-ec"], "python": [sys.executable, "-c"], "js": ["node", "--input-type=module", "-e"]}

for language, code in re.findall(r"^```(\w+)\n(.*?)^```", (root / page).read_text(), re.MULTILINE | re.DOTALL):
    if language in RUNNERS:
        subprocess.run([*RUNNERS[language], code], check=True)
    elif language == "rust":
        # The compiler checks the library's copy.
        documented = (root / "crates/surefetch/src/lib.rs").read_text()
        assert all(line in documented for line in code.splitlines()), code
