"""The complete network: two backbones, their fusion, the neck and both heads."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..core.classes import BRIDGE, PORT, TANK
from ..core.model import Architecture
from .blocks import (
    ACTIVATIONS,
    PSA,
    SPPF,
    Activation,
    C2f,
    CompactInvertedBlock,
    Conv,
    build_c2f,
    build_scdown,
)
from .bridge_verifier import BridgeVerifierNet
from .fusion import AGD, ConcatFusion
from .head import STRIDES, Head, Prediction
from .port_verifier import PortVerifierNet
from .screen import Screen
from .sgm import SGM
from .tank_verifier import TankVerifierNet

CHANNELS = (64, 128, 256)


class Backbone(nn.Module):
    def __init__(self, in_channels: int, activation: Activation) -> None:
        super().__init__()
        self.p3 = nn.Sequential(
            Conv(in_channels, 16, activation, 3, 2),
            Conv(16, 32, activation, 3, 2),
            build_c2f(32, 32, activation),
            Conv(32, 64, activation, 3, 2),
            build_c2f(64, 64, activation, depth=2),
        )
        self.p4 = nn.Sequential(
            build_scdown(64, 128, activation), build_c2f(128, 128, activation, depth=2)
        )
        self.p5 = nn.Sequential(
            build_scdown(128, 256, activation),
            build_c2f(256, 256, activation),
            SPPF(256, activation),
            PSA(256, activation),
        )

    def forward(self, image: Tensor) -> list[Tensor]:
        p3 = self.p3(image)
        p4 = self.p4(p3)
        return [p3, p4, self.p5(p4)]


class Neck(nn.Module):
    def __init__(self, activation: Activation) -> None:
        super().__init__()
        self.upsample = nn.Upsample(scale_factor=2)
        self.top_down4 = build_c2f(384, 128, activation, shortcut=False)
        self.top_down3 = build_c2f(192, 64, activation, shortcut=False)
        self.down3 = Conv(64, 64, activation, 3, 2)
        self.bottom_up4 = build_c2f(192, 128, activation, shortcut=False)
        self.down4 = build_scdown(128, 128, activation)
        self.bottom_up5 = C2f(384, 256, activation, [CompactInvertedBlock(128, activation)])

    def forward(self, p3: Tensor, p4: Tensor, p5: Tensor) -> list[Tensor]:
        top_down_p4 = self.top_down4(torch.cat([self.upsample(p5), p4], 1))
        out3 = self.top_down3(torch.cat([self.upsample(top_down_p4), p3], 1))
        out4 = self.bottom_up4(torch.cat([self.down3(out3), top_down_p4], 1))
        return [out3, out4, self.bottom_up5(torch.cat([self.down4(out4), p5], 1))]


class DbfYolo(nn.Module):
    """Inputs are optical (B, 3, H, W) and SAR (B, 1, H, W) in 0..1, where exactly 0 is nodata.

    H and W must be multiples of 32.
    """

    def __init__(self, architecture: Architecture, class_count: int) -> None:
        super().__init__()
        activation = ACTIVATIONS[architecture.activation]
        self.architecture = architecture
        self.sgm = SGM() if architecture.sgm else nn.Identity()
        self.optical = Backbone(3, activation)
        self.sar = Backbone(3 if architecture.sgm else 1, activation)
        fusion = AGD if architecture.agd else ConcatFusion
        fused_levels = range(3) if architecture.multiscale else [2]
        self.fusions = nn.ModuleDict(
            {str(i): fusion(CHANNELS[i], activation) for i in fused_levels}
        )
        self.neck = Neck(activation)
        self.one_to_many, self.one_to_one = (
            Head(CHANNELS, class_count, activation, architecture.footprints and is_used)
            for is_used in (not architecture.one_to_one, architecture.one_to_one)
        )
        self.screen = Screen(class_count) if architecture.screen else None
        self.verifier = BridgeVerifierNet() if architecture.verifier else None
        self.port_verifier = PortVerifierNet() if architecture.port_verifier else None
        self.tank_verifier = TankVerifierNet() if architecture.tank_verifier else None

    def forward(self, optical: Tensor, sar: Tensor) -> tuple[Tensor, ...]:
        """Return boxes, scores, the mean SAR weight of the gates, and any footprint parameters.

        Their shapes are (B, 4, cells) in pixels, (B, classes, cells), (B, 1, H / 8, W / 8) and
        (B, PARAMETER_COUNT, cells).
        """
        features, gates = self.fuse_features(*self._encode_sensors(optical, sar))
        prediction: Prediction = self.head(features)
        return decode_outputs(prediction, gates)

    @property
    def head(self) -> Head:
        return self.one_to_one if self.architecture.one_to_one else self.one_to_many

    @property
    def verifiers(self) -> dict[int, nn.Module]:
        """The verifiers that the network has, by class id."""
        verifiers = {BRIDGE: self.verifier, PORT: self.port_verifier, TANK: self.tank_verifier}
        return {class_id: verifier for class_id, verifier in verifiers.items() if verifier}

    def compute_training_outputs(
        self, optical: Tensor, sar: Tensor
    ) -> tuple[list[Prediction], list[Tensor], list[Tensor]]:
        """Return each head's prediction, each gate's SAR weight and the optical features.

        As in YOLOv10, the one-to-one head receives detached features, so it runs only if
        `architecture.one_to_one` selects it for inference.
        """
        optical_levels, sar_levels = self._encode_sensors(optical, sar)
        features, gates = self.fuse_features(optical_levels, sar_levels)
        heads = [self.one_to_many(features)]
        if self.architecture.one_to_one:
            heads.append(self.one_to_one([feature.detach() for feature in features]))
        return heads, gates if self.architecture.agd else [], optical_levels

    def _encode_sensors(self, optical: Tensor, sar: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        return (
            self._encode_sensor(self.optical, nn.Identity(), optical),
            self._encode_sensor(self.sar, self.sgm, sar),
        )

    def fuse_features(
        self, optical_levels: list[Tensor], sar_levels: list[Tensor]
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Return the neck's features, and each gate's SAR weight."""
        levels, gates = list(optical_levels), []
        for level, fusion in self.fusions.items():
            levels[int(level)], gate = fusion(levels[int(level)], sar_levels[int(level)])
            gates.append(gate)
        return self.neck(*levels), gates

    def _encode_sensor(
        self, backbone: Backbone, preprocess: nn.Module, image: Tensor
    ) -> list[Tensor]:
        """Return one sensor's features, zeroed at nodata so that an absent sensor is skipped."""
        valid_masks = build_mask_pyramid(compute_valid_cells(image))

        def run_backbone(images: Tensor) -> list[Tensor]:
            levels: list[Tensor] = backbone(
                preprocess(images).to(memory_format=torch.channels_last)
            )
            return levels

        if not self.training:
            if not torch.jit.is_tracing() and not valid_masks[0].any():  # type: ignore[attr-defined, no-untyped-call]
                image = image[..., :1, :1]  # its features broadcast
            return [
                feature * mask.to(feature.dtype)
                for feature, mask in zip(run_backbone(image), valid_masks, strict=True)
            ]
        # All-nodata images would cost time and bias the batch statistics.
        valid_indices = valid_masks[0].flatten(1).any(1).nonzero()[:, 0]
        if len(valid_indices) == 0:
            return [
                mask.expand(-1, channels, -1, -1)
                for mask, channels in zip(valid_masks, CHANNELS, strict=True)
            ]
        return [
            _scatter_batch(
                feature * mask[valid_indices].to(feature.dtype), valid_indices, len(image)
            )
            for feature, mask in zip(run_backbone(image[valid_indices]), valid_masks, strict=True)
        ]


def decode_outputs(prediction: Prediction, gates: list[Tensor]) -> tuple[Tensor, ...]:
    """Return the tensors of `Architecture.output_names`."""
    outputs = (prediction.decode_boxes(), prediction.class_logits.sigmoid(), average_gates(gates))
    return outputs if prediction.footprints is None else (*outputs, prediction.footprints)


def average_gates(gates: list[Tensor]) -> Tensor:
    """Average `gates` at the finest stride. The coarsest level is always fused, and is last."""
    upsampled = [
        functional.interpolate(gate, scale_factor=stride // STRIDES[0])
        for gate, stride in zip(gates, STRIDES[-len(gates) :], strict=True)
    ]
    return torch.cat(upsampled, 1).mean(1, keepdim=True)


def compute_valid_cells(image: Tensor) -> Tensor:
    """Return 1 for each cell of the finest level that has any valid pixel, else 0."""
    return functional.max_pool2d(image[:, :1], STRIDES[0]).sign()


def build_mask_pyramid(valid_mask: Tensor) -> list[Tensor]:
    return [valid_mask, functional.max_pool2d(valid_mask, 2), functional.max_pool2d(valid_mask, 4)]


def _scatter_batch(features: Tensor, indices: Tensor, batch_size: int) -> Tensor:
    channels_last = features.permute(0, 2, 3, 1)
    zeros = channels_last.new_zeros(batch_size, *channels_last.shape[1:])
    return zeros.index_copy(0, indices, channels_last).permute(0, 3, 1, 2)


def split_sensors(pixels: Tensor) -> tuple[Tensor, Tensor]:
    """Convert uint8 (batch, height, width, RGB + SAR) to the network's two inputs."""
    scaled = pixels.permute(0, 3, 1, 2) / 255
    return scaled[:, :3], scaled[:, 3:].contiguous()
