"""The network as the int8 graph runs it: boxes and footprints only for candidate cells.

Nearly every cell is background, and the box branch is an eighth of the network's computation.
"""

import copy
import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..core.model import MIN_SCORE
from ..network.detector import DbfYolo, build_mask_pyramid, decode_outputs
from ..network.head import BIN_COUNT, STRIDES, Prediction, build_cell_table
from .pruning import prune_inactive_channels

MIN_LOGIT = math.log(MIN_SCORE / (1 - MIN_SCORE))
# Quantizing only this range keeps the score resolution below 0.01.
CLASS_LOGIT_RANGE = (MIN_LOGIT - 0.2, -MIN_LOGIT)
KERNEL_SIZE = 3


class MaskPyramid(nn.Module):
    def forward(self, valid_mask: Tensor) -> list[Tensor]:
        return build_mask_pyramid(valid_mask)


def mask_levels(levels: list[Tensor], masks: list[Tensor]) -> list[Tensor]:
    """Index `masks`, because a traced value cannot be iterated."""
    return [features * masks[level] for level, features in enumerate(levels)]


class CandidateSelector(nn.Module):
    """Select the cells of one level whose best logit is at least `MIN_LOGIT`.

    The first of a branch's two 3x3 convolutions runs on the candidates and their neighbors, which
    adjacent candidates share, and the second on the candidates. The outputs are each convolution's
    input indices and zero-padding mask, then a table whose rows are center x, center y, stride and
    the class logits.
    """

    def __init__(self, stride: int) -> None:
        super().__init__()
        self.stride = stride

    def forward(self, logits: Tensor) -> tuple[Tensor, ...]:
        height, width = logits.shape[2:]
        cell_table = build_cell_table(logits, self.stride)
        # Always include cell 0, because some operators reject empty tensors.
        is_first = (cell_table[:2].sum(0) == self.stride).reshape(height, width)
        is_candidate = (logits.amax(1, keepdim=True) >= MIN_LOGIT) | is_first
        is_near = functional.max_pool2d(is_candidate.float(), KERNEL_SIZE, 1, 1).flatten().long()
        candidates = is_candidate.flatten().nonzero()[:, 0]
        neighbors, mask = _list_neighbors(candidates, height, width)
        cell_logits = logits.permute(0, 2, 3, 1).flatten(0, 2)
        return (
            *_list_neighbors(is_near.nonzero()[:, 0], height, width),
            (is_near.cumsum(0) - 1)[neighbors],
            mask,
            torch.cat(
                [
                    cell_table.index_select(1, candidates % (height * width)),
                    cell_logits[candidates].T,
                ]
            ),
        )


def _list_neighbors(cells: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
    """Return the indices of each cell's 3x3 neighborhood, and a mask of those inside the map.

    The neighborhoods are stacked into one image, which is faster to convolve than a batch.
    """
    cells, offsets = cells[:, None, None], torch.arange(KERNEL_SIZE) - 1
    rows, columns = cells // width % height + offsets[:, None], cells % width + offsets
    is_inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    indices = (cells + offsets[:, None] * width + offsets) * is_inside.long()
    return indices.reshape(1, -1, KERNEL_SIZE), is_inside.float().reshape(1, 1, -1, KERNEL_SIZE)


class NeighborhoodGather(nn.Module):
    def forward(self, features: Tensor, neighbor_indices: Tensor) -> Tensor:
        return features.permute(0, 2, 3, 1).flatten(0, 2)[neighbor_indices].permute(0, 3, 1, 2)


class FeatureSelector(nn.Module):
    def forward(self, image: Tensor, computed: Tensor, provided: Tensor) -> Tensor:
        """Return `provided` if `image`, the source of `computed`, is a single pixel."""
        return computed if image.shape[2] > 1 else provided


class OutputDecoder(nn.Module):
    def __init__(self, with_footprints: bool) -> None:
        super().__init__()
        self.group_count = 3 if with_footprints else 2

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        """`tensors` are a group for each level, then the gates.

        A group is the candidate table, the LTRB logits and any footprint parameters.
        """
        end = len(STRIDES) * self.group_count
        tables, *branches = (
            tensors[index : end : self.group_count] for index in range(self.group_count)
        )
        table = torch.cat(tables, 1)
        ltrb_logits, *footprints = (torch.cat(outputs, 2).flatten(2) for outputs in branches)
        prediction = Prediction(
            ltrb_logits.reshape(1, 4, BIN_COUNT, -1),
            table[None, 3:],
            table[:2],
            table[2],
            *footprints,
        )
        return decode_outputs(prediction, list(tensors[end:]))


class SparseDetection(nn.Module):
    """The validity masks are separate inputs, so that an absent sensor can be a single pixel.

    `p3` to `p5` are optional optical features from the screening graph; with them the optical
    image can be a single pixel too.
    The parameter names of `forward` are the stored graph's input names.
    """

    def __init__(self, network: DbfYolo) -> None:
        super().__init__()
        self.network = copy.deepcopy(network)
        for fusion in self.network.fusions.values():
            prune_inactive_channels(*fusion.get_submodule("refine").children())
        for layer in (*self.network.head.sides.modules(), *self.network.head.footprints.modules()):
            if isinstance(layer, nn.Conv2d):
                layer.padding, layer.stride = (0, 0), layer.kernel_size
        self.mask_pyramid = MaskPyramid()
        self.select_features = FeatureSelector()
        self.gather_neighborhoods = NeighborhoodGather()
        self.decode = OutputDecoder(network.architecture.footprints)
        self.selectors = nn.ModuleList(map(CandidateSelector, STRIDES))

    def forward(
        self,
        optical: Tensor,
        sar: Tensor,
        optical_seen: Tensor,
        sar_seen: Tensor,
        p3: Tensor,
        p4: Tensor,
        p5: Tensor,
    ) -> Any:
        network, head = self.network, self.network.head
        optical_levels = list(
            map(self.select_features, [optical] * 3, network.optical(optical), (p3, p4, p5))
        )
        levels, gates = network.fuse_features(
            mask_levels(optical_levels, self.mask_pyramid(optical_seen)),
            mask_levels(network.sar(network.sgm(sar)), self.mask_pyramid(sar_seen)),
        )
        tensors = []
        for level, features in enumerate(levels):
            logits = head.classes[level](features).clamp(*CLASS_LOGIT_RANGE)
            selection = self.selectors[level](logits)
            outer_indices, outer_mask, inner_indices, inner_mask, candidate_table = selection
            neighborhoods = self.gather_neighborhoods(features, outer_indices) * outer_mask
            tensors.append(candidate_table)
            for branches in filter(None, (head.sides, head.footprints)):
                first_conv, second_conv, output = branches[level].children()
                hidden = self.gather_neighborhoods(first_conv(neighborhoods), inner_indices)
                tensors.append(output(second_conv(hidden * inner_mask)))
        return self.decode(*tensors, *gates)
