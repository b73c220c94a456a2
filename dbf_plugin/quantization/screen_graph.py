"""The screening head with the optical backbone, as one network."""

import copy
from typing import Any

from torch import Tensor, nn

from ..network.detector import DbfYolo
from ..network.screen import decode_marks
from .sparse_head import MaskPyramid, mask_levels

# Probabilities outside this range are far from any useful threshold.
LOGIT_RANGE = (-9.0, 1.0)


class MarkDecoder(nn.Module):
    def forward(self, logits: Tensor) -> Tensor:
        return decode_marks(logits)


class ScreeningNetwork(nn.Module):
    """Returns the probability and the optical features, which the detector's graph can reuse.

    The parameter names of `forward` are the stored graph's input names.
    """

    def __init__(self, network: DbfYolo) -> None:
        super().__init__()
        assert network.screen is not None
        self.backbone, self.screen = copy.deepcopy((network.optical, network.screen))
        self.mask_pyramid, self.decode = MaskPyramid(), MarkDecoder()

    def forward(self, optical: Tensor, optical_seen: Tensor, pixels: Tensor) -> Any:
        levels = self.backbone(optical)
        logits = self.screen(pixels, *mask_levels(levels, self.mask_pyramid(optical_seen)))
        return self.decode(logits.clamp(*LOGIT_RANGE)), *levels
