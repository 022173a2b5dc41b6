"""Compiling kernels with numba. Import this only when a kernel is about to run."""

import ast
import hashlib
import inspect
import pickle
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib.util import resolve_name
from typing import Any, get_origin

import numba
from numba.core import caching, event, serialize

from normbench.errors import log


class _CompilationListener(event.Listener):
    """Explains why the first run after installing is slow; a cached kernel logs nothing."""

    def on_start(self, compilation: event.Event) -> None:
        if compilation.data["dispatcher"].py_func.__module__.startswith("normbench."):
            _log_once("Compiling for this machine; later runs reuse the result.")

    def on_end(self, compilation: event.Event) -> None:
        pass


_log_once = cache(log.info)
event.register("numba:compile", _CompilationListener())


class _CacheFile(caching.IndexDataCacheFile):
    """Adds zlib's checksum, since corrupt machine code would crash the process."""

    def save(self, key: Any, data: Any) -> None:
        super().save(key, zlib.compress(serialize.dumps((key, data)), 1))

    def load(self, key: Any) -> Any:
        if (content := super().load(key)) is None:
            return None
        stored_key, data = pickle.loads(zlib.decompress(content))
        return data if stored_key == key else None  # processes update the index without a lock


class _KernelCache(caching.FunctionCache):
    """Numba's own cache watches only a kernel's file, and raises if it is corrupt or full."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        digest = _compute_source_digest(function.__module__)
        # In the name, so that an index can never point at code of other sources.
        name = f"{self._impl.filename_base}.{digest}"
        self._cache_file = _CacheFile(self.cache_path, name, digest)

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(signature, target_context)
        except Exception:  # unpickling a corrupt file may raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, data: Any) -> None:
        try:
            super().save_overload(signature, data)
        except Exception:  # a full disk, or a corrupt index that could not be reset
            _log_once(f"Cannot write to {self.cache_path}: set NUMBA_CACHE_DIR to compile once.")


@cache
def _compute_source_digest(module_name: str) -> str:
    """Hash a module and, transitively, the modules of its package that it takes code from."""
    sources, pending = {}, [module_name]
    while pending:
        if (name := pending.pop()) not in sources:
            sources[name], dependencies = _read_module(name)
            pending += dependencies
    return hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()[:12]


@cache
def _read_module(name: str) -> tuple[str, list[str]]:
    source = inspect.getsource(sys.modules[name])
    package = name.partition(".")[0]
    imported = _iterate_imports(ast.parse(source), sys.modules[name].__package__)
    return source, [module for module in imported if module.partition(".")[0] == package]


def _iterate_imports(tree: ast.Module, package: str | None) -> Iterator[str]:
    """Yield the top-level imports, except type aliases, which no kernel can inline."""
    for node in tree.body:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in sys.modules)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                value = getattr(sys.modules.get(module), alias.name, None)
                if module in sys.modules and get_origin(value) is None:
                    yield value.__name__ if inspect.ismodule(value) else module


def compile_kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit`, cached on disk until its module, or one that it imports, is edited."""
    options = {"error_model": "numpy", "nogil": True, **options}

    def decorate(function: Callable[..., Any]) -> Any:
        kernel = numba.njit(**options)(function)
        with suppress(RuntimeError, OSError):  # no writable cache directory, or no source
            kernel._cache = _KernelCache(function)
        return kernel

    return decorate
