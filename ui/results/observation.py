"""States what a result could not observe, so that no count is mistaken for a complete one."""

from __future__ import annotations

from ...dbf_plugin.core.classes import BRIDGE, CLASS_NAMES, TANK
from ...dbf_plugin.core.observation import MIN_REPORTED_KM2, Observation, format_km2
from ...dbf_plugin.core.provenance import Provenance, get_observation

UNRECORDED_SENTENCE = (
    "This result does not record cloud, so its counts may be too low; run the detection again."
)


def has_gaps(provenance: Provenance) -> bool:
    """Return whether targets may be missing because some ground was not observed."""
    observation = get_observation(provenance)
    if observation is None or provenance.get("partial"):
        return True
    return max(observation.cloud_km2, *observation.unobserved_km2.values()) >= MIN_REPORTED_KM2


def describe_observation(provenance: Provenance) -> list[str]:
    observation = get_observation(provenance)
    sentences = observation.format_sentences() if observation else [UNRECORDED_SENTENCE]
    if observation and (sar_only_km2 := _measure_sar_only_km2(observation)) >= MIN_REPORTED_KM2:
        sentences.append(
            f"Bridges and ports rely on SAR alone on {format_km2(sar_only_km2)} km², "
            "where more are missed."
        )
    if provenance.get("partial"):
        sentences.insert(0, "Partial result: only the ground inside Coverage was searched.")
    return sentences


def format_count(provenance: Provenance, class_name: str, count: int) -> str:
    """Qualify `count` unless the class was observable on the whole area."""
    observation = get_observation(provenance)
    if observation is None:
        return f"{count:,} (cloud not recorded)"
    unobserved_km2 = observation.unobserved_km2.get(class_name, 0)
    if not count and observation.is_fully_unobserved(class_name):
        return f"not observable on {format_km2(unobserved_km2)} km²"
    text = f"{count:,} so far" if provenance.get("partial") else f"{count:,}"
    if unobserved_km2 >= MIN_REPORTED_KM2:
        text += f"; not observable on {format_km2(unobserved_km2)} km²"
    return text


def _measure_sar_only_km2(observation: Observation) -> float:
    """SAR alone is the one condition in which a bridge is observable and a tank is not."""
    unobserved_km2 = observation.unobserved_km2
    return unobserved_km2.get(CLASS_NAMES[TANK], 0) - unobserved_km2.get(CLASS_NAMES[BRIDGE], 0)
