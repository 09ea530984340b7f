import os
import shutil
import subprocess
import sys
from pathlib import Path

import driftwise

SOURCES = {
    "constants": "SCALE = 2\n",
    "inner": """
from driftwise.core.compiled import inlined
from driftwise.trial.constants import SCALE

@inlined
def scaled(x):
    return SCALE * x
""",
    "outer": """
from driftwise.core.compiled import kernel
from driftwise.trial import (
    inner,
)

@kernel
def result(x):
    return inner.scaled(x) + 1
""",
    "unrelated": "OTHER = 1\n",
}


def test_cached_kernels_follow_the_files_that_they_use_and_no_others(tmp_path):
    package = tmp_path / "driftwise"
    shutil.copytree(Path(driftwise.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    (trial := package / "trial").mkdir()
    for name, text in SOURCES.items():
        (trial / f"{name}.py").write_text(text)

    def after_editing(name, old, new):
        """The kernel's result in a new process, and whether it was compiled there."""
        (trial / f"{name}.py").write_text(SOURCES[name].replace(old, new))
        code = "from driftwise.trial.outer import result; print(result(10))"
        settings = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        done = subprocess.run([sys.executable, "-Bc", code], capture_output=True, text=True, env=settings, check=True)
        return int(done.stdout), "compiling" in done.stderr

    assert after_editing("unrelated", "1", "2") == (21, True)
    assert after_editing("unrelated", "1", "3") == (21, False)
    assert after_editing("constants", "2", "3") == (31, True)
    assert after_editing("inner", "*", "+") == (14, True)
    assert sorted(file.suffix for file in (tmp_path / "cache").rglob("*.nb?")) == [".nbc", ".nbi"]
