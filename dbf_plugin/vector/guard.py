"""Protects users' files from a task's outputs, and one run's outputs from another run."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import combinations, product
from pathlib import Path
from typing import NamedTuple

from ..core.errors import (
    OVERWRITE_HINT,
    InvalidSettingError,
    UnusableLayerError,
    UnwritableOutputError,
)
from ..core.formats import (
    COVERAGE_LAYER,
    TARGETS_LAYER,
    get_coverage_sidecar_path,
    is_geopackage,
    list_shapefile_parts,
)
from ..core.job import FilePath
from ..core.layer_uri import is_local_file, split_layer_uri
from ..core.locking import lock_output
from ..core.provenance import get_provenance_path, parse_provenance
from .geopackage import has_foreign_coverage, list_table_names
from .writer import get_vector_format, translate_write_errors

# An input in one of these formats takes its CRS from a .prj file with the same stem.
PRJ_SUFFIXES = (".asc", ".bil", ".bip", ".bsq", ".flt", ".grd", ".sdat")


class LayerOutput(NamedTuple):
    """A vector output, with its sidecars. In a GeoPackage, other layers are not part of it."""

    path: FilePath
    layer_name: str = TARGETS_LAYER
    has_coverage: bool = False


Output = LayerOutput | FilePath


class _Resource(NamedTuple):
    path: Path
    layer_name: str | None = None  # None for the whole file

    def overlaps(self, other: "_Resource") -> bool:
        if self.layer_name and other.layer_name and self.layer_name != other.layer_name:
            return False
        if is_local_file(self.path) and is_local_file(
            other.path
        ):  # also hard links and names in another case
            return self.path.samefile(other.path)
        return self.path.resolve() == other.path.resolve()


@contextmanager
def guard_outputs(
    outputs: Iterable[Output | None], inputs: Iterable[FilePath | None], overwrite: bool
) -> Iterator[None]:
    """Validate `outputs` before any work is done, and lock them until the block ends."""
    requested = [output for output in outputs if output]
    reject_inputs_as_outputs(requested, inputs)
    for output in requested:
        validate_output(output, overwrite=True)
    resources = [_list_resources(output)[0] for output in requested]
    for first, second in combinations(resources, 2):
        if first.overlaps(second):
            raise InvalidSettingError(
                f"Two outputs are both {first.path}; specify two paths, or a GeoPackage for two "
                "layers."
            )
    with ExitStack() as locks:
        for path in {resource.path.resolve(): resource.path for resource in resources}.values():
            locks.enter_context(lock_output(path))
        for output in requested:
            validate_output(output, overwrite)
        yield


def reject_inputs_as_outputs(
    outputs: Iterable[Output | None], inputs: Iterable[FilePath | None]
) -> None:
    """An input is a whole file, unless its URI names a layer of a GeoPackage."""
    written = [resource for output in outputs if output for resource in _list_resources(output)]
    read = [resource for uri in inputs if uri for resource in _list_input_resources(uri)]
    existing = [resource for resource in written if is_local_file(resource.path)]
    for output_resource, input_resource in product(existing, read):
        if output_resource.overlaps(input_resource):
            raise InvalidSettingError(
                f"{output_resource.path} is the input itself, or part of an input; choose "
                "another output path."
            )


def validate_output(output: Output, overwrite: bool) -> None:
    """Raise if `output` cannot be written, or if it would replace data without `overwrite`."""
    resources = _list_resources(output)
    path = resources[0].path
    if isinstance(output, LayerOutput):
        get_vector_format(path)
    with translate_write_errors(path):
        if not path.parent.is_dir():
            raise OSError("its directory does not exist")
        if path.is_dir():
            raise OSError("it is a directory")
        table_names = list_table_names(path) if resources[0].layer_name else []
        if _Resource(path, COVERAGE_LAYER) in resources and has_foreign_coverage(path):
            raise UnwritableOutputError(
                f"{path} has a layer {COVERAGE_LAYER!r} that is not part of a result; rename that "
                "layer, or choose another file."
            )
        if overwrite:
            return
        orphans = _list_orphaned_sidecars(path)
        for file, layer_name in resources:
            if layer_name in table_names if layer_name else file.exists() and file not in orphans:
                subject = f"The layer {layer_name!r} in {file}" if layer_name else file
                raise UnwritableOutputError(
                    f"{subject} already exists; choose another name.", OVERWRITE_HINT
                )


def _list_resources(output: Output) -> list[_Resource]:
    """List all that writing `output` replaces or deletes, its main resource first."""
    if not isinstance(output, LayerOutput):
        return [_Resource(Path(output))]
    path = Path(output.path)
    if is_geopackage(path):
        layer_names = [output.layer_name.lower(), *([COVERAGE_LAYER] * output.has_coverage)]
        return [_Resource(path, layer_name) for layer_name in layer_names]
    sidecars = [get_provenance_path(path), get_coverage_sidecar_path(path)]
    return [_Resource(file) for file in (path, *list_shapefile_parts(path), *sidecars)]


def _list_input_resources(uri: FilePath) -> list[_Resource]:
    path_text, layer_name = split_layer_uri(uri)
    if not is_local_file(path_text):
        return []
    path = Path(path_text)
    if is_geopackage(path):
        return [_Resource(path, layer_name and layer_name.lower())]
    files = [path, *list_shapefile_parts(path), get_coverage_sidecar_path(path)]
    files += [path.with_suffix(".prj")] if path.suffix.lower() in PRJ_SUFFIXES else []
    return [_Resource(file) for file in files]


def _list_orphaned_sidecars(path: Path) -> list[Path]:
    """List the sidecars that this software wrote for a file that has since been deleted."""
    provenance_path = get_provenance_path(path)
    with suppress(OSError, UnusableLayerError):
        if not path.exists() and parse_provenance(provenance_path.read_bytes(), path):
            return [provenance_path, get_coverage_sidecar_path(path)]
    return []
