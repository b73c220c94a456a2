import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dbf_plugin.preprocessing.chunked_array import ChunkedArray

IMAGE = np.arange(23 * 17 * 2).reshape(23, 17, 2)


def create_array(size, computed_indices, max_chunk_count=None):
    def compute_chunk(index):
        computed_indices.append(tuple(index))
        return IMAGE[tuple(map(slice, index * size, (index + 1) * size))]

    return ChunkedArray(compute_chunk, size, max_chunk_count)


@given(
    st.integers(1, 30),
    st.sets(st.integers(0, 23), min_size=2),
    st.sets(st.integers(0, 17), min_size=2),
)
def test_any_window_equals_the_whole_array_and_computes_each_chunk_once(size, rows, columns):
    start, stop = (np.array([select(rows), select(columns)]) for select in (min, max))
    array = create_array(size, computed_indices := [])
    for _ in range(2):
        assert np.array_equal(array.read_window(start, stop), IMAGE[tuple(map(slice, start, stop))])
    assert len(computed_indices) == len(set(computed_indices))


def test_least_recently_used_chunk_is_evicted():
    array = create_array(4, computed_indices := [], max_chunk_count=2)
    for column in (0, 1, 0, 2, 0, 1):
        array.get_chunk(0, column)
    assert [column for _, column in computed_indices] == [0, 1, 2, 1]
