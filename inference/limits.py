"""Refuse a request that cannot fit in memory, before anything is allocated."""

import psutil


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Raise if `what` would need more memory than this machine has."""
    total = psutil.virtual_memory().total
    if n_bytes > total:
        raise MemoryError(
            f"{what} would need about {n_bytes / 1e9:,.1f} GB, and this machine has "
            f"{total / 1e9:,.1f} GB. {remedy}"
        )
