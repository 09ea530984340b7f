import subprocess
import sys

import driftwise as dw


def test_every_public_name_can_be_imported():
    assert {"read", "evaluate", "solve", "train", "problems"} <= set(dw.__all__) == set(dir(dw))
    for name in dw.__all__:
        assert getattr(dw, name).__name__.endswith(name)


def test_importing_the_package_imports_none_of_its_modules():
    code = "import sys, driftwise; print([name for name in sys.modules if name.startswith(('driftwise.', 'numpy'))])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip() == "[]"
