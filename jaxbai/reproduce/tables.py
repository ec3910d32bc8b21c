"""What the reproductions' tables share."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
from tqdm import tqdm


def gather(jobs: Sequence[Callable[[], pd.DataFrame]], name: str) -> pd.DataFrame:
    """The jobs' rows in order. A few run at once, so that compiling and tracing overlap."""
    threads = ThreadPoolExecutor(3)
    try:
        tables = threads.map(lambda job: job(), jobs)
        watched = tqdm(tables, name, len(jobs), leave=False, disable=None)
        return pd.concat(list(watched), ignore_index=True)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


def write_table(table: pd.DataFrame, path: Path) -> Path:
    table.to_csv(path, index=False, float_format="%.8g")
    return path
