"""The model format: a directory whose model.json describes the weights and graphs beside it."""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from .classes import CLASS_NAMES
from .errors import UnusableModelError
from .job import FilePath
from .version import validate_format_version

FORMAT_VERSION = 7
DESCRIPTION_FILE = "model.json"
WEIGHTS_FILE = "model.safetensors"
GRAPH_FILE = "model.onnx"
INT8_GRAPH_FILE = "model-int8.onnx"
CLOUD_GRAPH_FILE = "cloud.onnx"  # beside the bundled model; it serves every model
SCREEN_GRAPH_FILE = "screen.onnx"
VERIFIER_GRAPH_FILES = ("verifier.onnx", "port-verifier.onnx", "tank-verifier.onnx")  # by class id
OPTIONAL_FILES = (INT8_GRAPH_FILE, SCREEN_GRAPH_FILE, *VERIFIER_GRAPH_FILES)
# A model without a footprint head lacks the last.
OUTPUT_NAMES = ("boxes", "scores", "sar_share", "footprints")
# Outputs of the screening graph, and optional inputs of the int8 graph.
FEATURE_NAMES = ("p3", "p4", "p5")
THRESHOLD_KEYS = ("thresholds", "sar_thresholds", "pair_thresholds")  # stored by class name
ACTIVATION_NAMES = ("relu", "silu")
# Cells that score below this are not decoded; it is compiled into the int8 graph.
MIN_SCORE = 0.01


@dataclass(frozen=True)
class Architecture:
    """The ablation switches of the paper, the activation, and the heads."""

    activation: str = "relu"
    sgm: bool = True
    multiscale: bool = True
    agd: bool = True
    one_to_one: bool = False
    footprints: bool = False
    screen: bool = False
    verifier: bool = False  # of bridges
    port_verifier: bool = False
    tank_verifier: bool = False

    @property
    def output_names(self) -> tuple[str, ...]:
        return OUTPUT_NAMES if self.footprints else OUTPUT_NAMES[:-1]

    def remove_int8_heads(self) -> Architecture:
        """Return a copy without the heads that only an int8 model exports."""
        return replace(self, screen=False, verifier=False, port_verifier=False, tank_verifier=False)

    @property
    def supports_int8(self) -> bool:
        """SiLU is slow in int8, and int8 cannot represent the NaN weight of a missing gate."""
        return self.activation == "relu" and self.agd


@dataclass(frozen=True)
class ModelDescription:
    architecture: Architecture = field(default_factory=Architecture)
    classes: tuple[str, ...] = CLASS_NAMES
    resolution_m: float = 5.0
    radiometry: str = "land-median"
    thresholds: tuple[float, ...] = (0.3, 0.3, 0.3)
    training_data: tuple[str, ...] = ()
    samples_seen: int = 0
    # For ground that only SAR observes, and that both sensors do; None if `thresholds` apply.
    sar_thresholds: tuple[float, ...] | None = None
    pair_thresholds: tuple[float, ...] | None = None
    screening_threshold: float = 0.0  # 0 runs the detector everywhere

    def __post_init__(self) -> None:
        by_sensors = (*(self.sar_thresholds or ()), *(self.pair_thresholds or ()))
        for threshold in (*self.thresholds, *by_sensors, self.screening_threshold):
            if not 0 <= threshold <= 1:
                raise ValueError(f"thresholds must be from 0 to 1, got {threshold}")
        if self.classes != CLASS_NAMES:
            raise ValueError(f"classes must be {list(CLASS_NAMES)}, got {list(self.classes)}")
        if not 0 < self.resolution_m < 1000:
            raise ValueError(f"resolution_m must be between 0 and 1000, got {self.resolution_m}")
        if self.architecture.activation not in ACTIVATION_NAMES:
            raise ValueError(f"unknown activation {self.architecture.activation!r}")


PRESETS = {
    "bundled": ModelDescription(
        Architecture(
            footprints=True, screen=True, verifier=True, port_verifier=True, tank_verifier=True
        )
    ),
    # The paper upsamples 256-pixel chips of 10 m to 640 pixels.
    "paper": ModelDescription(Architecture("silu", one_to_one=True), resolution_m=4.0),
}


@dataclass(frozen=True)
class Model:
    directory: Path
    description: ModelDescription
    checksum: str  # of the weights
    int8_graph_path: Path | None
    screen_graph_path: Path | None
    verifier_graph_paths: tuple[Path | None, ...]  # by class id

    @property
    def weights_path(self) -> Path:
        return self.directory / WEIGHTS_FILE

    @property
    def graph_path(self) -> Path:
        return self.directory / GRAPH_FILE


def get_bundled_model_directory() -> Path:
    """The model is inside the package in a wheel, and beside it in the plugin and a checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / "models" if (package / "models").is_dir() else package.parent / "models"


def open_model(path: FilePath | None = None) -> Model:
    """Open a model by its directory or any file in it; the bundled one by default."""
    path = get_bundled_model_directory() if path is None else Path(path)
    directory = (path.parent if path.is_file() else path).resolve()
    try:
        stored = json.loads((directory / DESCRIPTION_FILE).read_bytes())
        validate_format_version(
            stored["format_version"], FORMAT_VERSION, f"The model {path}", UnusableModelError
        )
        optional_files = [name for name in OPTIONAL_FILES if name in stored["sha256"]]
        if stored["sha256"] != _compute_checksums(directory, optional_files):
            raise ValueError("its files do not match their checksums")
        if stored["format_version"] == 3:
            # Its screen is another network. Without it the detector runs everywhere.
            stored["architecture"]["screen"], stored["screening_threshold"] = False, 0
        thresholds = {
            key: tuple(float(stored[key][name]) for name in stored["classes"])
            for key in THRESHOLD_KEYS
            if stored.get(key)
        }
        description = ModelDescription(
            architecture=Architecture(**stored["architecture"]),
            classes=tuple(stored["classes"]),
            resolution_m=float(stored["resolution_m"]),
            radiometry=stored["radiometry"],
            thresholds=thresholds["thresholds"],
            training_data=tuple(stored["training_data"]),
            samples_seen=stored["samples_seen"],
            sar_thresholds=thresholds.get("sar_thresholds"),
            pair_thresholds=thresholds.get("pair_thresholds"),
            screening_threshold=float(stored.get("screening_threshold", 0)),
        )
    except OSError as error:
        raise UnusableModelError(
            f"{path} is not a complete model ({error.strerror}: {error.filename}); specify a "
            f"directory that contains {DESCRIPTION_FILE} and the files that it lists."
        ) from error
    except (ValueError, KeyError, TypeError) as error:
        raise UnusableModelError(
            f"The model {path} is corrupt ({error}); copy its whole directory again."
        ) from error
    int8_graph_path, screen_graph_path, *verifier_graph_paths = (
        directory / name if name in optional_files else None for name in OPTIONAL_FILES
    )
    return Model(
        directory,
        description,
        stored["sha256"][WEIGHTS_FILE],
        int8_graph_path,
        screen_graph_path if description.screening_threshold else None,
        tuple(verifier_graph_paths),
    )


def write_description(directory: Path, description: ModelDescription) -> None:
    stored = {"format_version": FORMAT_VERSION, **asdict(description)}
    for key in THRESHOLD_KEYS:
        stored[key] = stored[key] and dict(zip(description.classes, stored[key]))
    optional_files = [name for name in OPTIONAL_FILES if (directory / name).exists()]
    stored["sha256"] = _compute_checksums(directory, optional_files)
    (directory / DESCRIPTION_FILE).write_text(json.dumps(stored, indent=2) + "\n", encoding="utf-8")


def _compute_checksums(directory: Path, optional_files: list[str]) -> dict[str, str]:
    return {
        name: hashlib.sha256((directory / name).read_bytes()).hexdigest()
        for name in (WEIGHTS_FILE, GRAPH_FILE, *optional_files)
    }
