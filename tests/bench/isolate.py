"""Runs a job in a process of its own, so that none inherits another's heap or caches."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor, wait
from pathlib import Path

SECONDS_BETWEEN_SAMPLES = 0.005


def anonymous_bytes(pid):
    """Leaves out mapped files, which the system can evict. It is 0 where there is no /proc."""
    try:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    except OSError:
        return 0
    return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("RssAnon:"))


def run_isolated(job, *arguments):
    """What the job returns, and the peak heap of its process in bytes (None if unknown)."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pid = pool.submit(os.getpid).result()
        future = pool.submit(job, *arguments)
        # The kernel keeps no high-water mark for anonymous memory alone, so it is sampled.
        peak = anonymous_bytes(pid)
        while wait([future], SECONDS_BETWEEN_SAMPLES).not_done:
            peak = max(peak, anonymous_bytes(pid))
        return future.result(), peak or None
