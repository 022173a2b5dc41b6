"""Memory checks that precede an allocation."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from normbench.data.values import Values, count_nonzero, is_sparse
from normbench.errors import InputError

_UNCHECKED_BYTES = 10**7
_ADVICE = "Remove rare taxa or some samples first, or use a larger machine."
_PROCESS_CGROUPS, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def get_available_memory() -> int:
    """Return the bytes that the machine, the cgroups and the resource limits leave this process."""
    import psutil

    process = psutil.Process()
    usage = process.memory_info()
    available = [psutil.virtual_memory().available]
    available += [limit - usage.rss for limit in _iter_cgroup_limits()]
    if sys.platform == "linux":
        for resource, used in ((psutil.RLIMIT_AS, usage.vms), (psutil.RLIMIT_DATA, usage.data)):
            if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                available.append(limit - used)
    return max(0, min(available))


def _iter_cgroup_limits() -> Iterator[int]:
    """Slurm sets the limit on the job, an ancestor of the task's own cgroup."""
    for line in _PROCESS_CGROUPS.read_text().splitlines() if _PROCESS_CGROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        group = Path(path.lstrip("/"))
        for directory in (group, *group.parents):
            name = "memory.limit_in_bytes" if controllers else "memory.max"  # version 1 or 2
            with suppress(OSError, ValueError):  # not mounted here, or "max"
                yield int((_CGROUP_ROOT / controllers / directory / name).read_text())


def check_memory(name: str, description: str, needed: float, advice: str = _ADVICE) -> None:
    if needed > _UNCHECKED_BYTES and needed > (available := get_available_memory()):
        raise InputError(
            f"{name}: {description} would need about {format_size(needed)} of memory, and "
            f"{format_size(available)} is available.\n{advice}"
        )


def check_table_memory(
    name: str, rows: int, columns: int, purpose: str = "", advice: str = _ADVICE
) -> None:
    """Check for the float64 matrix and the one copy that selecting or transposing makes."""
    description = f"a dense table of {rows:,} x {columns:,} values{purpose and f' for {purpose}'}"
    check_memory(name, description, 16 * rows * columns, advice)


def check_dense_memory(name: str, values: Values, purpose: str = "") -> None:
    """Refuse sparse `values` that would not fit as a dense array, and name a filter."""
    if not is_sparse(values):
        return
    min_samples = max(2, values.shape[1] // 100)
    kept_count = (count_nonzero(values, axis=1) >= min_samples).sum()
    advice = (
        "Drop rare taxa with `min_samples` or `min_total`: "
        f"`min_samples={min_samples}` keeps {kept_count:,} taxa."
    )
    check_table_memory(name, values.shape[0], values.shape[1], purpose, advice)


def format_size(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"
