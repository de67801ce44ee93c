"""The rules of docs/architecture.md that a program can check."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

import bayes_transfer as bt

ROOT = Path(__file__).parents[1]
LAYERS = ["api", "evaluation", "models", "estimators", "inference", "blocks", "datasets"]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def sources(*layers):
    for path in sorted(path for layer in layers for path in (ROOT / layer).rglob("*.py")):
        yield path.relative_to(ROOT).as_posix(), ast.parse(path.read_text(encoding="utf-8"))


def imports(*layers):
    """Each file, with the dotted name of each thing that it imports."""
    for path, tree in sources(*layers):
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((path, prefix + alias.name) for alias in node.names)


def importing(pattern, *layers):
    return [pair for pair in imports(*layers) if re.match(pattern, pair[1])]


@pytest.mark.parametrize("layer", LAYERS[1:])
def test_a_folder_imports_only_from_those_below_it(layer):
    allowed = "|".join(LAYERS[LAYERS.index(layer) :])
    assert not importing(rf"bayes_transfer\b(?!\.({allowed})\b)", layer)


def test_a_model_file_neither_draws_nor_saves():
    assert not importing(r"matplotlib\.pyplot|.*\.estimators\.(saving|serialising)", "models")


def test_blocks_and_engines_neither_draw_nor_read_data():
    assert not importing(r"matplotlib|bayes_transfer\.datasets", "blocks", "inference")


def test_no_engine_names_a_model():
    words = set(bt.catalogue().index)
    for path, tree in sources("inference"):
        used = {
            getattr(node, "id", None) or getattr(node, "value", None) for node in ast.walk(tree)
        }
        assert not words & used, path


def test_no_module_reaches_for_anothers_private_names():
    assert not importing(r"bayes_transfer\..*\._[a-zA-Z]\w*$", *LAYERS)


def test_every_library_that_is_imported_is_declared():
    extras = PROJECT["optional-dependencies"]
    lines = [*PROJECT["dependencies"], *extras["jax"], *extras["dask"], *extras["pyldavis"]]
    declared = {re.match(r"[\w-]+", line)[0].lower() for line in lines}
    # These are parts of ArviZ, numba and Dask, which pin them.
    declared |= {"arviz-stats", "arviz-base", "llvmlite", "distributed"}
    providers = packages_distributions()
    for path, name in imports(*LAYERS):
        if (top := name.partition(".")[0]) not in {*sys.stdlib_module_names, "bayes_transfer"}:
            assert declared & {each.lower().replace("_", "-") for each in providers[top]}, (
                path,
                top,
            )


def test_importing_the_package_does_not_import_pymc():
    script = "import sys, bayes_transfer as bt; bt.NUTS(); sys.exit('pymc' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_an_ordinary_fit_imports_none_of_the_extras():
    # ArviZ itself imports JAX, and xarray the core of Dask, where those are installed.
    script = """
import sys, bayes_transfer as bt
split = bt.HDP.simulate(random_state=0)
bt.HDP(**split.arguments).fit(split.X).transform(split.X_test)
extras = {"bayes_transfer.blocks.jax_forms", "dask.dataframe", "distributed", "pyLDAvis"}
sys.exit(bool(extras & set(sys.modules)))
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
