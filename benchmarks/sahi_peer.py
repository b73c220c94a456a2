"""Runs a model's float32 graph in SAHI, at the same resolution and tile size.

Usage: sahi_peer.py MODEL OPTICAL PIXEL_M OVERLAP OUTPUT
It skips georeferencing and reads no SAR file: the SAR branch receives the red band.
"""

import json
import sys
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnxruntime
import rasterio
from sahi.models.base import DetectionModel
from sahi.predict import get_sliced_prediction
from sahi.prediction import ObjectPrediction

from dbf_plugin.core.model import open_model
from dbf_plugin.geometry.tiles import TILE_PX
from dbf_plugin.preprocessing.radiometry import encode_brightness


class OnnxDetectionModel(DetectionModel):  # type: ignore[misc]
    def load_model(self) -> None:
        self.model = onnxruntime.InferenceSession(self.model_path)

    def perform_inference(self, image: Any) -> None:
        planes = np.divide(image.transpose(2, 0, 1)[None], 255, dtype=np.float32, order="C")
        self._original_predictions = self.model.run(None, {"optical": planes, "sar": planes[:, :1]})

    def _create_object_prediction_list_from_original_predictions(
        self, shift_amount_list: Any = None, full_shape_list: Any = None
    ) -> None:
        boxes, scores = (output[0].T for output in self._original_predictions[:2])
        keep_mask = scores.max(1) >= self.confidence_threshold
        boxes, scores = boxes[keep_mask].clip(0), scores[keep_mask]
        boxes_xywh = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).tolist()
        slice_geometry = {
            "shift_amount": np.ravel(shift_amount_list).tolist(),
            "full_shape": np.ravel(full_shape_list).tolist(),
        }
        self._object_prediction_list_per_image = [
            [
                ObjectPrediction(
                    boxes[i].tolist(),
                    int(scores[i].argmax()),
                    "target",
                    score=float(scores[i].max()),
                    **slice_geometry,
                )
                for i in cv2.dnn.NMSBoxes(boxes_xywh, scores.max(1).tolist(), 0, 0.4)
            ]
        ]


def main(model_path: str, optical: str, pixel_m: str, overlap: str, output: str) -> None:
    model = open_model(model_path)
    description = model.description
    with rasterio.open(optical) as raster:
        pixels, scale_factor = (
            raster.read().transpose(1, 2, 0),
            float(pixel_m) / description.resolution_m,
        )
    lookup_table = encode_brightness(
        np.arange(2**16, dtype=np.float32) / np.median(pixels[::16, ::16])
    )
    result = get_sliced_prediction(
        cv2.resize(lookup_table[pixels], None, fx=scale_factor, fy=scale_factor),
        OnnxDetectionModel(
            model_path=str(model.graph_path), confidence_threshold=min(description.thresholds)
        ),
        slice_height=TILE_PX,
        slice_width=TILE_PX,
        overlap_height_ratio=float(overlap),
        overlap_width_ratio=float(overlap),
        perform_standard_pred=False,
        verbose=0,
    )
    Path(output).write_text(json.dumps(result.to_coco_predictions()))


if __name__ == "__main__":
    main(*sys.argv[1:])
