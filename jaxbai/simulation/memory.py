"""How much memory is left to this process."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For each controller: the limit, the usage, and the part of that which is spare file cache.
_ACCOUNTS = {
    "": ("memory.max", "memory.current", "inactive_file"),  # cgroup v2
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def require_memory(n_runs: int, bytes_a_run: int) -> None:
    needed = n_runs * bytes_a_run
    if needed > 2**25 and needed > (free := free_memory()) / 2:
        raise ValueError(
            f"the result of {n_runs:,} runs would take {needed / 1e9:,.2f} GB, over half of the "
            f"{free / 1e9:,.2f} GB that is free: jb.summarize takes the same arguments, and "
            "constant memory"
        )


def free_memory() -> int:
    """In bytes: what the machine has, or less under the limit of a container or a batch job."""
    return max(0, min([psutil.virtual_memory().available, *_room_in_cgroups()]))


def _room_in_cgroups() -> Iterator[int]:
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controller, own = line.split(":", 2)
        if controller not in _ACCOUNTS:
            continue
        limit, usage, cache = _ACCOUNTS[controller]
        for group in (Path(own), *Path(own).parents):  # A parent's limit binds its children.
            folder = _CGROUPS / controller / group.relative_to("/")
            with suppress(OSError, ValueError):  # It is not mounted here, or its limit is "max".
                room = int((folder / limit).read_text()) - int((folder / usage).read_text())
                stats = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield room + int(stats.get(cache, 0))
