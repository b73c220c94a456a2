"""Parameter definitions common to the algorithms, and their conversion to job settings."""

from __future__ import annotations

from qgis.core import (
    QgsProcessing,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingParameterBand,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterEnum,
    QgsProcessingParameterExtent,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterFile,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterString,
    QgsProcessingParameterVectorLayer,
    QgsProperty,
)
from qgis.core import QgsProcessingParameterDefinition as Definition

from ...dbf_plugin.core.appearance import CLASS_TITLES
from ...dbf_plugin.core.classes import CLASS_NAMES
from ...dbf_plugin.core.inventory_jobs import MAX_GAP_M, PORT_GAP_M, TANK_GAP_M
from ...dbf_plugin.core.job import DEVICES, MAX_PIXEL_SIZE_M, SAR_SCALES, Job
from ..results.geodesy import repair_crs
from .base import Parameters

POLYGONS = QgsProcessing.SourceType.TypeVectorPolygon
STATIC_PROPERTY = QgsProperty.Type.StaticProperty
ANY_GEOMETRY = QgsProcessing.SourceType.TypeVectorAnyGeometry


def mark_advanced(*definitions: Definition) -> list[Definition]:
    for definition in definitions:
        definition.setFlags(definition.flags() | Definition.Flag.FlagAdvanced)
    return list(definitions)


def define_rasters() -> list[Definition]:
    return [
        QgsProcessingParameterRasterLayer("OPTICAL", "Optical layer", optional=True),
        QgsProcessingParameterRasterLayer("SAR", "SAR layer", optional=True),
    ]


def define_raster_options() -> list[Definition]:
    return mark_advanced(
        QgsProcessingParameterBand(
            "OPTICAL_BANDS",
            "Red, green and blue bands",
            None,
            "OPTICAL",
            optional=True,
            allowMultiple=True,
        ),
        QgsProcessingParameterBand("SAR_BAND", "SAR band", None, "SAR", optional=True),
        *define_preprocessing_options(),
    )


def define_preprocessing_options() -> list[Definition]:
    return mark_advanced(
        QgsProcessingParameterEnum("SAR_SCALE", "SAR scale", list(SAR_SCALES), defaultValue=0),
        QgsProcessingParameterBoolean("ALIGN", "Correct a shift between the images", Job.align),
        QgsProcessingParameterBoolean(
            "ALLOW_COARSE", f"Accept pixels over {MAX_PIXEL_SIZE_M} m", Job.allow_coarse
        ),
    )


def define_extent(purpose: str) -> Definition:
    return QgsProcessingParameterExtent("EXTENT", f"Extent {purpose}", optional=True)


def define_aoi(purpose: str) -> Definition:
    return QgsProcessingParameterFeatureSource(
        "AOI", f"Polygons {purpose}", [POLYGONS], optional=True
    )


def define_layers(name: str, title: str) -> Definition:
    return QgsProcessingParameterMultipleLayers(name, title, ANY_GEOMETRY)


def define_layer(name: str, title: str, optional: bool = False) -> Definition:
    return QgsProcessingParameterVectorLayer(name, title, [ANY_GEOMETRY], optional=optional)


def define_integer(name: str, title: str, default: int | None, minimum: int) -> Definition:
    number_type = QgsProcessingParameterNumber.Type.Integer
    return QgsProcessingParameterNumber(name, title, number_type, default, default is None, minimum)


def define_number(
    name: str, title: str, default: float | None, minimum: float, maximum: float
) -> Definition:
    number_type = QgsProcessingParameterNumber.Type.Double
    definition = QgsProcessingParameterNumber(
        name, title, number_type, default, default is None, minimum, maximum
    )
    definition.setMetadata({"widget_wrapper": {"decimals": 2}})
    return definition


def define_confidence(default_description: str) -> Definition:
    return define_number("CONFIDENCE", f"Confidence (not set: {default_description})", None, 0, 1)


def define_target_filter() -> list[Definition]:
    return [
        define_confidence("the layers' filter"),
        QgsProcessingParameterBoolean("ACCEPTED_ONLY", "Accepted targets only", False),
    ]


def define_site_options() -> list[Definition]:
    return [
        *define_target_filter(),
        *mark_advanced(
            define_number("TANK_GAP", "Largest gap in a tank farm (m)", TANK_GAP_M, 0, MAX_GAP_M),
            define_number("PORT_GAP", "Largest gap in a harbour (m)", PORT_GAP_M, 0, MAX_GAP_M),
        ),
    ]


def define_class_source() -> list[Definition]:
    return [
        QgsProcessingParameterString("CLASS_FIELD", "Field that holds the class", "class"),
        QgsProcessingParameterEnum(
            "SINGLE_CLASS",
            "Or, the class of every feature",
            list(CLASS_TITLES.values()),
            optional=True,
        ),
    ]


def define_directory(name: str, title: str, optional: bool = True) -> Definition:
    return QgsProcessingParameterFile(
        name, title, QgsProcessingParameterFile.Behavior.Folder, optional=optional
    )


def define_device() -> Definition:
    return QgsProcessingParameterEnum("DEVICE", "Device", list(DEVICES), defaultValue=0)


def is_set(parameters: Parameters, name: str) -> bool:
    """Return False for None, NULL or an empty value, all of which mean an omitted parameter."""
    value = parameters.get(name)
    if isinstance(value, QgsProcessingOutputLayerDefinition):  # the batch dialog wraps a blank cell
        value = value.sink.staticValue() if value.sink.propertyType() == STATIC_PROPERTY else value
    return not (value is None or value in ("", []) or str(value) == "NULL")


def read_job_settings(
    algorithm: QgsProcessingAlgorithm, parameters: Parameters, context: QgsProcessingContext
) -> Parameters:
    """Return the non-layer parameters that are set, keyed by the job's field names."""
    boolean_names = (
        "ALIGN",
        "ALLOW_COARSE",
        "KEEP_LOW_SCORES",
        "PER_CLASS",
        "POINTS",
        "BOXES",
        "EXHAUSTIVE",
        "ACCEPTED_ONLY",
        "ASSUME_COMPARABLE",
    )
    number_names = ("CONFIDENCE", "HELD_OUT", "MINUTES", "TANK_GAP", "PORT_GAP")
    readers = {
        **dict.fromkeys(boolean_names, algorithm.parameterAsBoolean),
        **dict.fromkeys(number_names, algorithm.parameterAsDouble),
        **dict.fromkeys(("MODEL", "RESUME", "DATA"), algorithm.parameterAsFile),
        "OPTICAL_BANDS": algorithm.parameterAsInts,
        "SAR_BAND": lambda *arguments: max(algorithm.parameterAsInt(*arguments), 0) or None,
        "SAR_SCALE": lambda *arguments: SAR_SCALES[algorithm.parameterAsEnum(*arguments)],
        "DEVICE": lambda *arguments: DEVICES[algorithm.parameterAsEnum(*arguments)],
        **dict.fromkeys(("CLASS_FIELD", "TITLE"), algorithm.parameterAsString),
        "MAX_CHIPS": algorithm.parameterAsInt,
        "SINGLE_CLASS": lambda *arguments: CLASS_NAMES[algorithm.parameterAsEnum(*arguments)],
        "CRS": lambda *arguments: repair_crs(algorithm.parameterAsCrs(*arguments)).toWkt() or None,
    }
    return {
        name.lower(): reader(parameters, name, context)
        for name, reader in readers.items()
        if is_set(parameters, name) and algorithm.parameterDefinition(name)
    }
