from jfacecascade.runtime.batching import grouped, padded_chunks


def test_groups_end_once_they_are_heavy_enough():
    assert list(grouped([1, 2, 5, 1, 1, 1, 2], 3, lambda item: item)) == [
        [1, 2],
        [5],
        [1, 1, 1],
        [2],
    ]


def test_chunks_hold_every_item_once_and_waste_at_most_half():
    for count in range(60):
        chunks = list(padded_chunks(range(count), (1, 6, 16)))
        assert [item for chunk, real in chunks for item in chunk[:real]] == list(range(count))
        assert all(len(chunk) in (1, 6, 16) and len(chunk) <= 2 * real for chunk, real in chunks)
