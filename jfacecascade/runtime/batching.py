"""Putting items of a stream into batches."""

from collections.abc import Callable, Iterable, Iterator, Sequence


def grouped[Item](
    items: Iterable[Item], size: int, weight: Callable[[Item], int] = lambda _: 1
) -> Iterator[list[Item]]:
    """Runs of items, each of which ends as soon as their weights add up to `size`."""
    group, total = [], 0
    for item in items:
        group.append(item)
        total += weight(item)
        if total >= size:
            yield group
            group, total = [], 0
    if group:
        yield group


def padded_chunks[Item](
    items: Sequence[Item], sizes: Sequence[int]
) -> Iterator[tuple[list[Item], int]]:
    """Chunks of the given ascending sizes alone, filled up with the first item, and how many of each count."""
    first = 0
    while (left := len(items) - first) > 0:
        # Padding is worth it when it at most doubles the work.
        size = max([sizes[0], *(size for size in sizes if size <= 2 * left)])
        yield [*items[first : first + size], *[items[0]] * (size - left)], min(size, left)
        first += size
