import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = ["api", "evaluation", "models", "estimators", "inference", "blocks", "datasets"]


@pytest.mark.parametrize("layer", LAYERS[1:])
def test_a_folder_imports_only_from_those_below_it(layer):
    allowed = LAYERS[LAYERS.index(layer) :]
    for path in (ROOT / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for alias in node.names:
                    package, _, rest = (prefix + alias.name).partition(".")
                    assert package != "bayes_transfer" or rest.split(".")[0] in allowed, path


def test_importing_the_package_does_not_import_pymc():
    script = "import sys, bayes_transfer as bt; bt.NUTS(); sys.exit('pymc' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
