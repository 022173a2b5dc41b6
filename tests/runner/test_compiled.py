"""The kernel cache: edits to inlined modules, and corrupt or unwritable files."""

import errno
import importlib
import sys

import numba
import pytest
from numba.core import caching

KERNEL = """
from normbench.compiled import compile_kernel
from kernel_package.inlined import OFFSET


@compile_kernel()
def add_offset(value):
    return value + OFFSET
"""


@pytest.fixture
def call_kernel(tmp_path, monkeypatch):
    """Import the kernel as a new process would; return its value and its number of cache hits."""
    package = tmp_path / "kernel_package"
    package.mkdir()
    (package / "kernel.py").write_text(KERNEL)
    (package / "inlined.py").write_text("from kernel_package.constants import OFFSET\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))

    def call_with_offset(offset):
        from normbench import compiled

        (package / "constants.py").write_text(f"OFFSET = {offset}\n")
        compiled._read_module.cache_clear()
        compiled._compute_source_digest.cache_clear()
        importlib.invalidate_caches()
        kernel = importlib.import_module("kernel_package.kernel").add_offset
        value = kernel(1)
        for name in [name for name in sys.modules if name.startswith("kernel_package")]:
            del sys.modules[name]
        return value, kernel.stats.cache_hits.total()

    return call_with_offset


def test_editing_an_inlined_module_invalidates_the_cache(call_kernel):
    assert [call_kernel(offset) for offset in (1, 1, 20, 20)] == [(2, 0), (2, 1), (21, 0), (21, 1)]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("replacement", [None, b"\xff" * 8])
def test_corrupt_cache_is_rebuilt(call_kernel, tmp_path, suffix, replacement):
    call_kernel(1)
    [path] = tmp_path.glob(f"cache/**/*.{suffix}")
    content = path.read_bytes()
    middle = len(content) // 2
    path.write_bytes(
        content[:middle] + (replacement + content[middle + 8 :] if replacement else b"")
    )
    assert [call_kernel(1), call_kernel(1)] == [(2, 0), (2, 1)]


def test_kernel_runs_when_the_cache_cannot_be_written(call_kernel, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(caching.IndexDataCacheFile, "_save_data", raise_disk_full)
    assert [call_kernel(1), call_kernel(1)] == [(2, 0), (2, 0)]
