#!/usr/bin/env python3
"""Writes torchvision and timm architectures, each through both of PyTorch's exporters.

usage: make_architectures.py OUT_DIR [NAME...]

The layout, the seeded weights and the tolerance are those of make_zoo.py. The models are small or
shallow members of their families, and each has data sets of two sizes.

Needs: torch torchvision transformers timm onnx onnxscript onnxruntime
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import timm
from torch import Tensor, nn
from torchvision import models as tv
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

from make_zoo import BATCH, NHW, Call, Case, images, main, randomise

OPSETS = {"torchscript": 17, "dynamo": 20}


def image_model(net: nn.Module, sizes: list[tuple[int, int, int]], output: dict[int, str]) -> Case:
    """Height and width are dynamic if `sizes`, of (batch, height, width), differ in them."""
    axes = NHW if sizes[0][1:] != sizes[1][1:] else BATCH
    net = randomise(net, images(8, *sizes[0][1:]))
    data = [(images(*size),) for size in sizes]
    return Case(net, {"image": axes}, ["y"], data, False, 0, output_axes={"y": output})


def any_size(net: nn.Module) -> Case:
    return image_model(net, [(2, 96, 128), (1, 131, 75)], BATCH)


def one_size(net: nn.Module, side: int) -> Case:
    """For a model with a table of positions, or whose Python code branches on the size."""
    return image_model(net, [(2, side, side), (1, side, side)], BATCH)


def segmenter() -> Case:
    net = tv.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None, num_classes=5)
    return image_model(Call(net, lambda net, x: net(x)["out"]), [(2, 96, 128), (1, 131, 75)], NHW)


def mask_rcnn() -> Case:
    """Its input is a list of images, so the batch is fixed. TorchScript writes Loop and If."""
    outputs = ["boxes", "labels", "scores", "masks"]

    def run(net: nn.Module, batch: Tensor) -> tuple[Tensor, ...]:
        found = net([batch[0]])[0]
        return tuple(found[name] for name in outputs)

    backbone = resnet_fpn_backbone(
        backbone_name="resnet18", weights=None, norm_layer=nn.BatchNorm2d
    )
    randomise(backbone, images(8, 128, 128))
    net = tv.detection.MaskRCNN(
        backbone,
        num_classes=4,
        min_size=128,
        max_size=192,
        rpn_pre_nms_top_n_test=40,
        rpn_post_nms_top_n_test=20,
        box_detections_per_img=6,
    )
    data = [(images(1, *size).sigmoid(),) for size in [(96, 128), (131, 75)]]
    axes = {name: {0: "found"} for name in outputs}
    axes["masks"] |= {2: "height", 3: "width"}
    inputs = {"image": {2: "height", 3: "width"}}
    return Case(Call(net, run).eval(), inputs, outputs, data, False, 0, output_axes=axes)


def convnext() -> Case:
    """The dynamo exporter writes its pooling layer as Loop, If and sequences."""
    stages = [(24, 48, 1), (48, 96, 1), (96, 192, 2), (192, None, 1)]
    return any_size(tv.ConvNeXt([tv.convnext.CNBlockConfig(*stage) for stage in stages]))


def swin() -> Case:
    return one_size(tv.SwinTransformer([4, 4], 32, [2, 2], [2, 4], [7, 7]), 96)


def regnet() -> Case:
    blocks = tv.regnet.BlockParams(
        [1, 1, 2, 1], [24, 48, 104, 208], [8] * 4, [1] * 4, [2] * 4, 0.25
    )
    return any_size(tv.RegNet(blocks))


def gmlp() -> Case:
    layers = {
        "block_layer": timm.models.mlp_mixer.SpatialGatingBlock,
        "mlp_layer": timm.layers.GatedMlp,
    }
    net = timm.models.MlpMixer(img_size=96, num_blocks=2, embed_dim=128, mlp_ratio=6, **layers)
    return one_size(net, 96)


def from_timm(name: str, side: int | None = None, **options: object) -> Callable[[], Case]:
    def make() -> Case:
        net = timm.create_model(name, num_classes=100, **options)
        return one_size(net, side) if side else any_size(net)

    return make


ARCHITECTURES: dict[str, Callable[[], Case]] = {
    "mask_rcnn": mask_rcnn,
    "convnext": convnext,
    "swin": swin,
    "efficientnet": from_timm("test_efficientnet", pad_type="same"),
    "lraspp": segmenter,
    "squeezenet": lambda: any_size(tv.squeezenet1_1()),
    "shufflenet": lambda: any_size(tv.ShuffleNetV2([2, 2, 2], [24, 48, 96, 192, 256])),
    "densenet": lambda: any_size(tv.DenseNet(12, (2, 3, 3, 2), 24)),
    "regnet": regnet,
    "nfnet": from_timm("test_nfnet"),
    "resnest": from_timm("resnest14d"),
    "xcit": from_timm("xcit_nano_12_p16_224", depth=2),
    "levit": from_timm("levit_128s", 128, img_size=128, depth=(1, 1, 1)),
    "poolformer": lambda: any_size(timm.models.MetaFormer(depths=(1, 1, 1, 1), num_classes=100)),
    "pvt": from_timm("pvt_v2_b0", depths=(1, 1, 1, 1)),
    "gmlp": gmlp,
}


def exported(make: Callable[[], Case], exporter: str, fold: bool = True) -> Case:
    return replace(make(), dynamo=exporter == "dynamo", opset=OPSETS[exporter], fold=fold)


CASES: dict[str, Callable[[], Case]] = {
    f"{name}.{exporter}": partial(exported, make, exporter)
    for name, make in ARCHITECTURES.items()
    for exporter in OPSETS
}
del CASES["mask_rcnn.dynamo"]  # torch.export cannot trace torchvision's NMS
# The dynamo exporter fails on these, or takes minutes, unless the image has one size.
CASES["efficientnet.dynamo"] = partial(
    exported, from_timm("test_efficientnet", 75, pad_type="same"), "dynamo"
)
CASES["xcit.dynamo"] = partial(exported, from_timm("xcit_nano_12_p16_224", 96, depth=2), "dynamo")
# Its folding is wrong where two convolutions with norms read one tensor: their biases get one name.
for name in ("shufflenet", "regnet", "resnest"):
    CASES[f"{name}.dynamo"] = partial(exported, ARCHITECTURES[name], "dynamo", fold=False)

if __name__ == "__main__":
    sys.exit(main(CASES, sys.argv))
