"""`help` works without the optional dependencies."""

import subprocess
import sys

SCRIPT = """
import importlib, pkgutil, pydoc, sys

class ImportBlocker:
    def find_spec(self, name, path=None, target=None):
        if name.partition(".")[0] in {"pandas", "polars", "dask", "matplotlib"}:
            raise ModuleNotFoundError(name, name=name)

sys.meta_path.insert(0, ImportBlocker())
import sklearn_gdlr

modules = pkgutil.walk_packages(sklearn_gdlr.__path__, "sklearn_gdlr.")
for name in ["sklearn_gdlr", *(module.name for module in modules)]:
    try:
        assert name in pydoc.render_doc(importlib.import_module(name))
    except ImportError as error:
        print(name, repr(error))
"""


def test_help_renders_for_every_module_without_optional_dependencies():
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout == ""
