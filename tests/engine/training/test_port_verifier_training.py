import numpy as np
import torch
from torch.nn import functional

from dbf_plugin.backends.torch_backend import load_network
from dbf_plugin.core.classes import PORT, TANK
from dbf_plugin.core.model import open_model
from dbf_plugin.datasets.annotations import Label
from dbf_plugin.datasets.scene import Scene
from dbf_plugin.geometry.detections import Detections
from dbf_plugin.geometry.polygons import build_rectangle
from dbf_plugin.geometry.views import PORT_VIEW_PX
from dbf_plugin.training.candidates import Candidate, label_candidates
from dbf_plugin.training.distillation import distill_port_verifier
from dbf_plugin.training.port_verifier import fit_port_classifier, render_port_view
from dbf_plugin.training.schedule import Schedule


def list_port_and_tank_farm(scene):
    [port] = [label.box.reshape(2, 2) for label in scene.labels if label.class_id == PORT]
    center = np.mean([x.vertices.mean(0) for x in scene.labels if x.class_id == TANK], 0)
    scene = scene.to_network_input()
    return Candidate(scene, port, True, 1), Candidate(scene, port - port.mean(0) + center, False, 1)


@torch.no_grad()
def compute_mean_logits(verifier, candidate):
    rng = np.random.default_rng(1)
    views = np.stack([render_port_view(rng, candidate, PORT_VIEW_PX) for _ in range(8)])
    return verifier(torch.from_numpy(views)).mean(0)


def test_part_of_a_port_is_not_taught_as_background():
    scene = Scene("coast", "test", 10, np.ones((200, 200, 3), np.uint8), None)
    scene.labels.append(Label(PORT, build_rectangle(0, 0, 100, 100), is_box=True))
    detections = Detections.from_boxes([(0, 0, 40, 40), (150, 0, 190, 40)], [0.5] * 2, [PORT] * 2)
    detections.footprints[:] = 1
    candidates = label_candidates(scene, detections, PORT)
    assert [(*x.segment.ravel(), x.is_target) for x in candidates] == [
        (150, 0, 190, 40, False),
        (0, 0, 100, 100, True),
    ]


def test_fine_tuning_raises_a_rejected_kind_of_port_and_leaves_the_other_sensor(scene):
    verifier = load_network(open_model()).port_verifier
    new_port = list_port_and_tank_farm(scene)[1]._replace(is_target=True)
    optical_before, sar_before = compute_mean_logits(verifier, new_port)
    fit_port_classifier(verifier, [new_port] * 10, np.random.default_rng(0))
    optical_after, sar_after = compute_mean_logits(verifier, new_port)
    assert optical_before < 0 < optical_after and sar_after == sar_before


def test_distilled_verifier_tells_a_port_from_a_tank_farm(scene):
    torch.manual_seed(0)
    kernel = torch.randn(128, 3, 14, 14) / 255
    port, tank_farm = list_port_and_tank_farm(scene)
    verifier = distill_port_verifier(
        lambda views: functional.conv2d(views.permute(0, 3, 1, 2).float(), kernel, stride=14),
        [port, tank_farm],
        Schedule(5, 60, 8, 0.01, False, 0),
    )
    assert compute_mean_logits(verifier, port)[0] > 0 > compute_mean_logits(verifier, tank_farm)[0]
