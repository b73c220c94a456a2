from dataclasses import replace

import cv2
import numpy as np
import torch

from dbf_plugin.backends.torch_backend import load_network
from dbf_plugin.core.classes import BRIDGE, TANK
from dbf_plugin.core.model import open_model
from dbf_plugin.datasets.annotations import Label
from dbf_plugin.datasets.scene import CLOUD, Scene
from dbf_plugin.geometry.detections import Detections
from dbf_plugin.geometry.footprints import encode_deck
from dbf_plugin.geometry.polygons import build_circle, build_rectangle
from dbf_plugin.geometry.views import VIEW_PX
from dbf_plugin.network.bridge_verifier import BridgeVerifierNet
from dbf_plugin.network.tank_verifier import TankVerifierNet
from dbf_plugin.training import verifiers as verifier_training
from dbf_plugin.training.bridge_verifier import compute_bridge_loss, render_views
from dbf_plugin.training.candidates import (
    Candidate,
    CandidatePool,
    label_candidates,
    list_displaced_bridges,
    list_simulated_roads,
    list_visible_tanks,
)
from dbf_plugin.training.sampler import Sampler
from dbf_plugin.training.schedule import Schedule
from dbf_plugin.training.tank_verifier import compute_tank_loss
from dbf_plugin.training.verifiers import fit_verifier


def build_river(with_bridge):
    optical = np.full((200, 200, 3), 120, np.uint8)
    optical[:, 90:110] = 20
    scene = Scene("river", "test", 10, optical, None, is_network_input=True)
    if with_bridge:
        optical[99:101, 90:110] = 200
        scene.labels.append(Label(BRIDGE, build_rectangle(90, 98, 110, 102)))
    return scene


def test_duplicates_and_ignored_ground_are_not_taught_as_background():
    scene = build_river(True)
    scene.labels.append(Label(BRIDGE, build_rectangle(80, 10, 120, 30), ignored=True))
    boxes = [(90, 98, 110, 102), (91, 98, 111, 102), (90, 18, 110, 22), (10, 48, 30, 52)]
    detections = Detections.from_boxes(boxes, [0.9, 0.5, 0.5, 0.5], [BRIDGE] * 4)
    detections.footprints[:] = encode_deck((1, 0), 4)
    centers = [
        (*x.segment.mean(0).round(), x.is_target)
        for x in label_candidates(scene, detections, BRIDGE)
    ]
    assert centers == [(20, 50, False), (100, 100, True), (100, 100, True)]


def test_water_between_parallel_bridges_is_a_negative_but_neither_deck_is():
    scene, rng = build_river(True), np.random.default_rng(0)
    scene.labels.append(Label(BRIDGE, build_rectangle(90, 106, 110, 110)))
    candidates = [x for _ in range(50) for x in list_displaced_bridges(scene, rng)]
    rows = np.array([x.segment[0, 1] for x in candidates])
    assert not any(x.is_target for x in candidates)
    assert ((rows > 102) & (rows < 106)).any()
    assert np.abs(rows[:, None] - (100, 108)).min() > 3


def test_road_drawn_across_a_canal_is_not_taught_as_background():
    scene = replace(build_river(False), water_mask=np.zeros((200, 200), np.uint8))
    on_canal, on_land = (np.array([(x, 50.0), (x + 20, 50)]) for x in (90, 10))
    scene.crossings.append(on_canal + 1)
    roads = list_simulated_roads([Candidate(scene, x, False, 1) for x in (on_canal, on_land)])
    assert [road.segment.tolist() for road in roads] == [on_land.tolist()]


def test_simulated_deck_crosses_the_water_in_the_detail_view():
    scene, segment = build_river(False), np.array([(90.0, 100), (110, 100)])
    rng = np.random.default_rng(0)
    plain, bridged = (
        np.mean([render_views(rng, scene, segment, flag)[0][0] for _ in range(20)], 0)
        for flag in (False, True)
    )
    change = (bridged - plain)[:, VIEW_PX // 2, :3].mean(1)
    assert change[18:22].min() > np.abs(change[:8]).max() + 20


def test_long_fine_tuning_on_one_scene_stops_after_a_few_steps(scene, monkeypatch):
    schedules, schedule = {}, Schedule(10, None, 2, 0.0005, False, 0)
    monkeypatch.setattr(
        verifier_training, "minimize_loss", lambda *x: schedules.update({x[0]: x[2]})
    )
    # Without its label, a detected bridge is a false positive.
    scene = replace(scene, labels=scene.labels.copy())
    del scene.labels[[label.class_id for label in scene.labels].index(BRIDGE)]
    network, sampler = load_network(open_model()), Sampler([scene], 5, simulate=False)
    verifier_training.train_verifiers(network, [scene], sampler, schedule, torch.device("cpu"))
    assert 0 < schedules[network.verifier].steps < 40


def test_new_verifier_learns_to_tell_a_bridge_from_open_water():
    bridged = build_river(True)
    candidates = list(label_candidates(bridged, Detections.create_empty(), BRIDGE))
    open_water = replace(bridged, optical=build_river(False).optical, labels=[])
    negative = candidates[0]._replace(scene=open_water, is_target=False)
    assert (
        compute_fitted_loss(BridgeVerifierNet, compute_bridge_loss, [*candidates, negative]) < 0.2
    )


def compute_fitted_loss(create_verifier, compute_loss, candidates):
    torch.manual_seed(0)
    verifier, rng = create_verifier(), np.random.default_rng(1)
    repeated = candidates * 50  # the number of steps is limited by the number of candidates
    fit_verifier(verifier, compute_loss, repeated, Schedule(5, 20, 0, 0.02, False, 0))
    return compute_loss(verifier.train(), CandidatePool(candidates).draw_candidates(rng, 64), rng)


def build_tank_and_roof():
    """Return a scene with a tank and a square roof of one size, and a detection of the roof."""
    optical = np.full((200, 200, 3), 80, np.uint8)
    cv2.circle(optical, (50, 100), 6, (220,) * 3, -1)
    optical[94:106, 144:156] = 220
    tank = Label(TANK, build_circle(np.array([50.5, 100.5]), 12))
    scene = Scene("depot", "test", 5, optical, None, [tank], is_network_input=True)
    return scene, Detections.from_boxes([(144, 94, 156, 106)], [0.5], [TANK])


def test_new_verifier_learns_to_tell_a_tank_from_a_square_roof_and_from_its_own_rim():
    candidates = list_visible_tanks(*build_tank_and_roof(), np.random.default_rng(0))
    assert [candidate.is_target for candidate in candidates] == [False, True, False]
    assert compute_fitted_loss(TankVerifierNet, compute_tank_loss, candidates) < 0.3


def test_tank_that_the_optical_image_does_not_show_is_not_taught():
    (scene, roof), rng = build_tank_and_roof(), np.random.default_rng(0)
    scene.cloud_mask = np.zeros((200, 200), np.uint8)
    scene.cloud_mask[:, :100] = CLOUD
    assert [x.is_target for x in list_visible_tanks(scene, roof, rng)] == [False]
    assert not list_visible_tanks(
        replace(scene, optical=None, sar=scene.optical[..., :1]), roof, rng
    )


def test_candidates_of_one_outcome_leave_a_verifier_unchanged():
    verifier = TankVerifierNet()
    expected = torch.cat([x.flatten() for x in verifier.parameters()])
    tanks = list(label_candidates(build_tank_and_roof()[0], Detections.create_empty(), TANK))
    fit_verifier(verifier, compute_tank_loss, tanks, Schedule(5, 20, 0, 0.02, False, 0))
    assert torch.cat([x.flatten() for x in verifier.parameters()]).equal(expected)
