import importlib
import sys

import pytest

from bayes_transfer.blocks.kernels import fingerprint

HEADER = "from bayes_transfer.blocks.kernels import kernel\n"
CALLER = HEADER + "from callee import SHIFT, f\n@kernel\ndef g(x):\n    return f(x) + SHIFT\n"
CALLEE = HEADER + "SHIFT = {shift}\n@kernel\ndef f(x):\n    return {factor} * x\n"


@pytest.fixture
def caller(tmp_path, monkeypatch):
    """Imports a kernel afresh, after rewriting the other module that it draws on."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "caller.py").write_text(CALLER)

    def load(**numbers):
        (tmp_path / "callee.py").write_text(CALLEE.format(**numbers))
        importlib.invalidate_caches()
        for name in ("caller", "callee"):
            sys.modules.pop(name, None)
        return importlib.import_module("caller").g

    return load


def test_an_unchanged_kernel_comes_from_disk(caller):
    first, second = caller(factor=2, shift=0), caller(factor=2, shift=0)
    assert first(1) == second(1) == 2
    assert fingerprint(first) == fingerprint(second)
    assert sum(second.stats.cache_hits.values()) == 1


@pytest.mark.parametrize("change", [{"factor": 3, "shift": 0}, {"factor": 2, "shift": 1}])
def test_a_change_in_another_module_reaches_the_kernel(caller, change):
    old = caller(factor=2, shift=0)
    assert old(1) == 2
    key, new = fingerprint(old), caller(**change)
    assert new(1) == 3
    assert fingerprint(new) != key
