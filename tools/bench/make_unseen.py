#!/usr/bin/env python3
"""Writes ten full-size models of families that are not in the zoo, to see how speed carries over.

usage: make_unseen.py OUT_DIR [NAME...]

The layout, the seeded weights and the tolerance are those of make_zoo.py.

Needs: torch torchvision transformers timm onnx onnxscript onnxruntime
"""

from __future__ import annotations

import sys
from collections.abc import Callable

import timm
import torch
import transformers as hf
from torchvision import models as tv

from make_zoo import TOKENS, Call, Case, classifier, decoder, images, main, randomise, tokens


def from_timm(name: str, side: int = 224) -> Callable[[], Case]:
    def make() -> Case:
        net = randomise(timm.create_model(name), images(4, side, side))
        return Case(net, {"image": {}}, ["logits"], [(images(1, side, side),)], False, 17)

    return make


def segformer() -> Case:
    net = hf.SegformerForSemanticSegmentation(hf.SegformerConfig(num_labels=150))
    return classifier(Call(net, lambda net, x: net(x).logits), False, 17, sizes=((1, 384, 384),))


def deberta() -> Case:
    config = hf.DebertaV2Config(
        vocab_size=30000,
        hidden_size=384,
        num_hidden_layers=6,
        num_attention_heads=6,
        intermediate_size=1536,
        relative_attention=True,
        position_buckets=256,
        pos_att_type=["p2c", "c2p"],
        share_att_key=True,
        position_biased_input=False,
    )
    net = Call(hf.DebertaV2Model(config), lambda net, *feeds: net(*feeds).last_hidden_state)
    data: list[tuple[torch.Tensor, ...]] = [tokens(1, 128, config.vocab_size)]
    inputs = {"input_ids": TOKENS, "attention_mask": TOKENS}
    return Case(randomise(net), inputs, ["y"], data, False, 17, output_axes={"y": TOKENS})


def qwen2() -> Case:
    config = hf.Qwen2Config(
        vocab_size=32000,
        hidden_size=896,
        num_hidden_layers=4,
        num_attention_heads=14,
        num_key_value_heads=2,
        intermediate_size=4864,
    )
    return decoder(randomise(hf.Qwen2ForCausalLM(config)), layers=4, heads=2, width=64, opset=18)


def conformer() -> Case:
    config = hf.Wav2Vec2BertConfig(
        hidden_size=256,
        num_hidden_layers=8,
        num_attention_heads=4,
        intermediate_size=1024,
        mask_time_prob=0,
    )
    net = Call(hf.Wav2Vec2BertModel(config), lambda net, x: net(x).last_hidden_state)
    return Case(randomise(net), {"features": {}}, ["y"], [(torch.randn(1, 250, 160),)], False, 17)


def video() -> Case:
    clip = (torch.randn(1, 3, 8, 112, 112),)
    return Case(randomise(tv.video.r2plus1d_18()), {"clip": {}}, ["logits"], [clip], False, 17)


def optical_flow() -> Case:
    net = Call(tv.optical_flow.raft_small(), lambda net, *pair: net(*pair, num_flow_updates=4)[-1])
    frames = (images(1, 256, 320), images(1, 256, 320))
    return Case(randomise(net), {"before": {}, "after": {}}, ["flow"], [frames], False, 17)


UNSEEN: dict[str, Callable[[], Case]] = {
    "conformer": conformer,
    "deberta": deberta,
    "hrnet": from_timm("hrnet_w18_small_v2"),
    "maxvit": from_timm("maxvit_pico_rw_256", 256),
    "qwen2": qwen2,
    "r2plus1d": video,
    "raft": optical_flow,
    "res2net": from_timm("res2net50_26w_4s"),
    "segformer": segformer,
    "xception": from_timm("legacy_xception", 299),
}

if __name__ == "__main__":
    sys.exit(main(UNSEEN, sys.argv))
