import shapely
from hypothesis import example, given
from hypothesis import strategies as st

from dbf_plugin.geometry.grid import CELL_PX, Window
from dbf_plugin.geometry.tiles import MARGIN_PX, TILE_PX, expand_window, split_into_tiles

origin_cells, size_cells = st.integers(-9000, 9000), st.integers(1, 150)


@given(origin_cells, origin_cells, size_cells, size_cells)
@example(0, 0, 871, 1)
def test_cores_partition_bounds_and_windows_add_margin(x, y, width, height):
    bounds = Window(*(CELL_PX * cell for cell in (x, y, x + width, y + height)))
    tiles = split_into_tiles(bounds)
    cores = [shapely.box(*tile.core) for tile in tiles]
    assert shapely.union_all(cores).equals(shapely.box(*bounds))
    assert sum(core.area for core in cores) == bounds.width * bounds.height
    for window, core in tiles:
        assert window == expand_window(core, MARGIN_PX, bounds)
        assert core.width >= min(bounds.width, TILE_PX // 3)
        assert max(window.width, window.height) <= TILE_PX
        assert not any(edge % CELL_PX for edge in window)
