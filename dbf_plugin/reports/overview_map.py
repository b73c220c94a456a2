"""The overview map of the inventory report, as SVG."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

import numpy as np
import shapely

from ..arrays import Array
from ..core.classes import Color
from ..geometry.crs import Projection
from ..inventory.projection import LocalMercator, get_centers
from .chips import ChipRenderer
from .svg import build_path_data, format_color, format_length, render_image, round_scale_length

WIDTH, MIN_HEIGHT, MAX_HEIGHT = 900, 360, 760  # in SVG units
MARGIN_FACTOR = 1.04
MIN_EXTENT_M = 500
MIN_OUTLINE_SIZE = 5  # a smaller feature is drawn as a dot
NODATA_GRAY = 225
LABEL_SIZE = np.array([28, 15])
STYLESHEET = """
.map { margin-top: 1.2em } .map > svg { border: 1px solid #566270; background: #3c4650 }
.map figcaption { display: flex; flex-wrap: wrap; gap: .2em 1.2em; margin-top: .4em;
  font-size: .9em; color: inherit }
.map figcaption svg { display: inline; width: 1.1em; vertical-align: -.2em; margin-right: .3em }
"""
HALO = 'stroke-width="3" paint-order="stroke" stroke-linejoin="round"'


@dataclass(frozen=True)
class MapLayer:
    title: str
    color: Color
    geometries: Array  # in the map's projection
    symbol: str = "outline"  # or "hatch", or "ring" for a circle around each feature
    labels: Sequence[str] = ()  # of the first features
    line_width: float = 1.2


def render_overview_map(
    layers: Sequence[MapLayer], projection: LocalMercator, renderer: ChipRenderer
) -> str:
    layers = [layer for layer in layers if (~shapely.is_empty(layer.geometries)).any()]
    if not layers:
        return ""
    bounds = shapely.total_bounds(np.concatenate([layer.geometries for layer in layers]))
    extent = np.maximum(bounds[2:] - bounds[:2], MIN_EXTENT_M) * MARGIN_FACTOR
    center = (bounds[:2] + bounds[2:]) / 2
    size = np.array([WIDTH, int(np.clip(WIDTH * extent[1] / extent[0], MIN_HEIGHT, MAX_HEIGHT))])
    step = (extent / size).max() * np.array([1, -1])  # map units per SVG unit
    origin = center - size / 2 * step

    elements = [_render_backdrop(renderer, projection, origin, step, size)]
    legend = []
    labels: list[tuple[str, Array]] = []
    for index, layer in enumerate(layers):
        geometries = shapely.transform(layer.geometries, lambda xy: (xy - origin) / step)
        elements.append(_render_layer(layer, geometries, f"hatch{index}"))
        legend.append(_render_legend_entry(layer, f"hatch{index}"))
        labels += zip(layer.labels, map(shapely.get_coordinates, geometries), strict=False)
    lon, lat = projection.to_degrees(center[None])[0]
    meters_per_unit = step[0] / float(projection.get_scale(lat))
    length_m = round_scale_length(meters_per_unit * WIDTH / 4)
    return (
        f'<figure class="map"><svg viewBox="0 0 {size[0]} {size[1]}" role="img" '
        f'aria-label="Overview map">{"".join(elements)}'
        f'<g {HALO} fill="#fff" stroke="#000" font-size="13" '
        'font-weight="600" text-anchor="middle">'
        f"{_render_labels(labels, size)}</g>"
        f'<g {HALO} fill="#000" stroke="#fff" font-size="15">'
        f'<g transform="translate(24 {size[1] - 26})" '
        f'aria-label="Scale bar"><rect width="{length_m / meters_per_unit:.1f}" height="5"/>'
        f'<text y="-7">{format_length(length_m)}</text></g>'
        f'<g transform="translate({WIDTH - 32} 20)" aria-label="North arrow">'
        '<path d="M0 0L10 30L0 23L-10 30Z"/><text y="48" text-anchor="middle">N</text></g></g>'
        f"</svg><figcaption>{''.join(legend)}<span>Centre {abs(lat):.4f}° {'NS'[int(lat < 0)]}, "
        f"{abs(lon):.4f}° {'EW'[int(lon < 0)]}</span></figcaption></figure>"
    )


def _render_labels(labels: Sequence[tuple[str, Array]], size: Array) -> str:
    """Put each text on the first free side of its feature's vertices, or leave it out."""
    positions, html = np.empty((0, 2)), ""
    for text, vertices in labels:
        (left, top), (right, bottom) = vertices.argmin(0), vertices.argmax(0)
        for side in vertices[[top, bottom, right, left]] + [(0, -4), (0, 14), (16, 5), (-16, 5)]:
            position = np.clip(side, LABEL_SIZE / (2, 1), size - LABEL_SIZE / 2)
            if not (np.abs(positions - position) < LABEL_SIZE).all(1).any():
                positions = np.vstack([positions, position])
                html += f'<text x="{position[0]:.0f}" y="{position[1]:.0f}">{escape(text)}</text>'
                break
    return html


def _render_backdrop(
    renderer: ChipRenderer, projection: LocalMercator, origin: Array, step: Array, size: Array
) -> str:
    if renderer.imagery is None:
        return ""
    grid = renderer.imagery.layout.grid
    pixels = np.stack(np.meshgrid(np.arange(size[0]), np.arange(size[1])), 2) + 0.5
    points = Projection(projection.crs, grid.crs).forward((origin + pixels * step).reshape(-1, 2))
    modality = "optical" if renderer.imagery.optical else "sar"
    image = renderer.sample_image(modality, grid.to_pixels(points).reshape(pixels.shape))
    if image is None:
        return ""
    # Dimmed so that the symbols stand out, and light where it has no data to save ink.
    backdrop = np.where(image.any(2, keepdims=True), image * 0.7, NODATA_GRAY)
    return render_image(backdrop.astype(np.uint8), *size)


def _render_layer(layer: MapLayer, geometries: Array, pattern_id: str) -> str:
    color = format_color(layer.color)
    if layer.symbol == "hatch":
        return (
            f'<pattern id="{pattern_id}" width="7" height="7" patternUnits="userSpaceOnUse" '
            f'patternTransform="rotate(45)"><path d="M1 0V7" stroke="{color}" stroke-width="1.5"/>'
            f'</pattern><path d="{build_path_data(shapely.simplify(geometries, 0.5))}" '
            f'fill="url(#{pattern_id})" fill-rule="evenodd" stroke="{color}" stroke-width=".7"/>'
        )
    centers = get_centers(geometries)
    if layer.symbol == "ring":
        rings = np.unique(centers.round(), axis=0).tolist()
        data = "".join(f"M{x - 5:g} {y:g}a5 5 0 1 0 10 0a5 5 0 1 0-10 0" for x, y in rings)
        return f'<path d="{data}" fill="none" stroke="{color}" stroke-width="1.5"/>'
    bounds = shapely.bounds(geometries)
    is_small = (bounds[:, 2:] - bounds[:, :2]).max(1) < MIN_OUTLINE_SIZE
    dots = "".join(
        f"M{x:g} {y:g}h0" for x, y in np.unique(centers[is_small].round(), axis=0).tolist()
    )
    outlines = build_path_data(shapely.simplify(geometries[~is_small], 0.3))
    return (
        f'<g fill="none" stroke="{color}" stroke-linejoin="round" stroke-linecap="round">'
        f'<path d="{outlines}" stroke-width="{layer.line_width}"/>'
        f'<path d="{dots}" stroke-width="3.5"/></g>'
    )


def _render_legend_entry(layer: MapLayer, pattern_id: str) -> str:
    fill = f"url(#{pattern_id})" if layer.symbol == "hatch" else "none"
    radius = 5 if layer.symbol == "ring" else 0
    return (
        '<span><svg viewBox="0 0 16 16"><rect width="16" height="16" fill="#3c4650"/>'
        f'<rect x="3" y="3" width="10" height="10" rx="{radius}" fill="{fill}" '
        f'stroke="{format_color(layer.color)}" stroke-width="2"/></svg>{escape(layer.title)}</span>'
    )
