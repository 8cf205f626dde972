"""Progress bars, which show only on a terminal, and only if there is work."""

import threading
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


class Progress(tqdm):
    def __init__(self, items: Iterable, title: str, total: int | None = None, **options: Any):
        options.setdefault("leave", False)
        super().__init__(items, title, total, disable=True if total == 0 else None, **options)


# Its own lock would start a helper process, and fix the program's multiprocessing start method.
Progress.set_lock(threading.RLock())
