"""Work done a little ahead of its use, on other threads."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

_THREADS = min(os.cpu_count() or 1, 4)


def prefetched[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Future[Result]]:
    """In order. Unlike `Executor.map`, it holds few results at once, and outlasts a failure."""
    with ThreadPoolExecutor(_THREADS) as threads:
        ahead: deque[Future[Result]] = deque()
        for item in items:
            ahead.append(threads.submit(work, item))
            if len(ahead) > 2 * _THREADS:
                yield ahead.popleft()
        yield from ahead
