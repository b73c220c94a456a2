from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from dbf_plugin.core.classes import BRIDGE, PORT, TANK
from dbf_plugin.core.model import open_model
from dbf_plugin.core.sensors import Sensors
from dbf_plugin.detection.verification import BridgeVerifier, PortVerifier, open_verifiers
from dbf_plugin.geometry.detections import Detections
from dbf_plugin.geometry.footprints import encode_deck
from dbf_plugin.preprocessing.patch import read_network_input


def rescore(verifier, scene, detections, observers=None):
    """`detections` are in the scene's pixels, which are twice as large as the grid's."""
    *readers, bounds = scene.to_network_input().create_readers(5)
    read_input = partial(read_network_input, *readers)
    observers = observers or (Sensors.SAR if scene.optical is None else Sensors.OPTICAL)
    return verifier.rescore_detections(
        detections.scale(bounds[2:] / scene.size),
        np.full(len(detections), observers),
        read_input,
        bounds,
    ).scores


@pytest.mark.parametrize("omitted", [{}, {"sar": None}, {"optical": None}], ids=str)
def test_bundled_verifier_raises_bridges_and_lowers_the_same_boxes_on_land(scene, omitted):
    # The first bridge is under cloud.
    decks = [label for label in scene.labels if label.class_id == BRIDGE]["sar" in omitted :]
    bridges = Detections.from_boxes(
        [x.box for x in decks], [0.3] * len(decks), [BRIDGE] * len(decks)
    )
    bridges = replace(bridges, footprints=np.array([x.encode_footprint() for x in decks]))
    tank_farm = np.mean([x.vertices.mean(0) for x in scene.labels if x.class_id == TANK], 0)
    offsets = np.tile(tank_farm - bridges.centers, 2)
    on_land = replace(bridges, boxes_xyxy=bridges.boxes_xyxy + offsets)
    verifier, scene = open_verifiers(open_model())[0], replace(scene, **omitted)
    assert rescore(verifier, scene, bridges).min() > 0.45
    assert rescore(verifier, scene, on_land).max() < 0.2


def test_logits_are_averaged_and_other_classes_keep_their_scores(scene):
    verifier = BridgeVerifier(lambda views: [np.log([81] * len(views))], 5)
    boxes = [(10, 10, 90, 20), (10, 40, 90, 50), (0, 0, 99, 99), (5, 5, 9, 9)]
    detections = Detections.from_boxes(boxes, [0.5, 0.1, 0.8, 0.3], [BRIDGE, BRIDGE, PORT, TANK])
    detections.footprints[:] = encode_deck((1, 0), 10)
    np.testing.assert_allclose(rescore(verifier, scene, detections), [0.9, 0.75, 0.8, 0.3])


@pytest.mark.parametrize(
    "omitted",
    [
        {},
        pytest.param(
            {"optical": None},
            marks=pytest.mark.xfail(strict=True, reason="it rejects the simulated port in SAR"),
        ),
    ],
    ids=str,
)
def test_bundled_port_verifier_raises_a_port_and_lowers_the_same_box_inland(scene, omitted):
    [port] = [label.box for label in scene.labels if label.class_id == PORT]
    tank_farm = np.mean([x.vertices.mean(0) for x in scene.labels if x.class_id == TANK], 0)
    inland = port + np.tile(tank_farm - (port[:2] + port[2:]) / 2, 2)
    ports = Detections.from_boxes([port, inland], [0.3] * 2, [PORT] * 2)
    scores = rescore(open_verifiers(open_model())[1], replace(scene, **omitted), ports)
    assert scores[0] > 0.3 > scores[1]


@pytest.mark.parametrize("observers", [Sensors.BOTH, Sensors.SAR], ids=["clear", "under-cloud"])
def test_port_is_verified_on_the_sensor_that_observes_it(scene, observers):
    inputs, is_sar = [], observers == Sensors.SAR
    verifier = PortVerifier(lambda views: inputs.append(views) or [np.array([[9.0, -9]])], 5)
    port = Detections.from_boxes([(100, 100, 160, 160)], [0.5], [PORT])
    assert (rescore(verifier, scene, port, observers) < 0.5) == is_sar
    assert inputs[0].any() and np.array_equal(inputs[0][..., 0], inputs[0][..., 2]) == is_sar


def test_bundled_tank_verifier_raises_tanks_and_lowers_the_same_boxes_on_bridges(scene):
    boxes = [x.box for x in scene.labels if x.class_id == TANK and not x.ignored]
    tanks = Detections.from_boxes(boxes, [0.3] * len(boxes), [TANK] * len(boxes))
    *_, deck = (label for label in scene.labels if label.class_id == BRIDGE)
    offsets = np.tile(deck.vertices.mean(0) - tanks.centers, 2)
    on_bridge = replace(tanks, boxes_xyxy=tanks.boxes_xyxy + offsets)
    verifier = open_verifiers(open_model())[TANK]
    assert rescore(verifier, scene, tanks).min() > 0.3 > rescore(verifier, scene, on_bridge).max()
    assert set(rescore(verifier, scene, tanks, Sensors.SAR)) == {0.3}
