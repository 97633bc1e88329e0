#!/usr/bin/env python3
"""Writes pretrained models from the Hugging Face hub in the ONNX backend-test layout.

Each has two input sizes, and ONNX Runtime's outputs as the expected ones. Where a model draws
random numbers or amplifies rounding, model.onnx is edited so that it does not, and published.onnx
is the original. With no NAME, it writes the two models of the benchmarks.

Needs: torch torchvision transformers timm onnx onnxscript onnxruntime
"""

from __future__ import annotations

import argparse
import json
import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import timm
import torch
import transformers as hf
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer
from torch import Tensor, nn

from cases import Array, DataSet, write_data_set
from engines import OnnxRuntime, Setup
from graph_edits import cut, fix_noise
from make_zoo import BATCH, NHW, TOKENS, Call, Case, decoder, export

InputSets = list[list[Array]]

MINILM = "Xenova/all-MiniLM-L6-v2"
T5 = "google-t5/t5-small"
WHISPER = "openai/whisper-tiny"
PIPER = ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
PIPER_RATE = 22_050
SPEECH_RATE = 16_000
SENTENCES = [
    "A weir is a low dam that raises the level of a river and lets the water run over its crest.",
    "The compiler fuses each product with the operations that follow it.",
    "Salmon swim upstream to spawn.",
    "Is it going to rain in Lisbon tomorrow afternoon?",
]
PHONEMES = ["sˈæmən swˈɪm ʌpstɹˈiːm.", "ɡˈʊd nˈaɪt."]  # noqa: RUF001


def images(batch: int, height: int, width: int) -> Tensor:
    """Smooth patches with a little grain, spread as normalised photographs are."""
    patches = torch.randn(batch, 3, 7, 7)
    smooth = nn.functional.interpolate(patches, (height, width), mode="bicubic")
    return smooth + 0.2 * torch.randn_like(smooth)


def encode(repository: str, texts: list[str]) -> list[Array]:
    """Padded token ids, their mask, and their types."""
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    tokenizer.enable_padding()
    rows = tokenizer.encode_batch(texts)
    fields = ("ids", "attention_mask", "type_ids")
    return [np.array([getattr(row, name) for row in rows], np.int64) for name in fields]


def exported(case: Case, path: Path) -> InputSets:
    export(case, path)
    return [[tensor.numpy() for tensor in inputs] for inputs in case.data]


def traced(
    net: nn.Module,
    run: Callable[..., object],
    inputs: dict[str, dict[int, str]],
    outputs: dict[str, dict[int, str]],
    data: list[tuple[Tensor, ...]],
) -> Case:
    return Case(Call(net, run).eval(), inputs, list(outputs), data, False, 17, data[1], outputs)


def published(path: Path, repository: str, name: str) -> onnx.ModelProto:
    """Keeps the hub's file beside `path`, and returns it to be edited."""
    source = shutil.copyfile(hf_hub_download(repository, name), path.with_name("published.onnx"))
    return onnx.load(source)


def minilm_inputs() -> InputSets:
    return [encode(MINILM, [" ".join(SENTENCES)]), encode(MINILM, SENTENCES)]


def write_minilm(path: Path) -> InputSets:
    shutil.copyfile(hf_hub_download(MINILM, "onnx/model.onnx"), path)
    return minilm_inputs()


def write_int8_minilm(path: Path) -> InputSets:
    """Cut before each quantiser, where a last bit decides between two integers."""
    model = published(path, MINILM, "onnx/model_quantized.onnx")
    names = [node.input[0] for node in model.graph.node if node.op_type == "DynamicQuantizeLinear"]
    input_sets = cut(model, names, [encode(MINILM, SENTENCES[:1]), encode(MINILM, SENTENCES[1:])])
    onnx.save(model, path)
    return input_sets


def write_resnet(path: Path) -> InputSets:
    net = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True)
    torch.manual_seed(0)
    data = [(images(1, 224, 224),), (images(2, 161, 288),)]
    case = Case(net, {"image": NHW}, ["logits"], data, False, 17, output_axes={"logits": BATCH})
    return exported(case, path)


def write_gpt2(path: Path) -> InputSets:
    """The data sets are a prompt, and two rows of three tokens after five cached ones."""
    repository = "distilbert/distilgpt2"
    case = decoder(hf.GPT2LMHeadModel.from_pretrained(repository), 6, 12, 64, opset=18)
    ids, mask, _ = map(torch.from_numpy, encode(repository, SENTENCES[:1]))
    prompt = (ids, mask, torch.arange(ids.shape[1])[None], *case.data[0][3:])
    return exported(replace(case, data=[prompt, case.example]), path)


def t5_inputs() -> list[tuple[Tensor, ...]]:
    tasks = [f"translate English to German: {sentence}" for sentence in SENTENCES]
    return [tuple(map(torch.from_numpy, encode(T5, part)[:2])) for part in (tasks[:1], tasks[2:])]


def write_t5_encoder(path: Path) -> InputSets:
    def run(net: nn.Module, ids: Tensor, mask: Tensor) -> Tensor:
        return net(input_ids=ids, attention_mask=mask).last_hidden_state

    net = hf.T5EncoderModel.from_pretrained(T5)
    inputs = {"input_ids": TOKENS, "attention_mask": TOKENS}
    return exported(traced(net, run, inputs, {"states": TOKENS}, t5_inputs()), path)


def write_t5_decoder(path: Path) -> InputSets:
    def run(net: nn.Module, ids: Tensor, states: Tensor, mask: Tensor) -> Tensor:
        given = {"encoder_outputs": (states,), "attention_mask": mask}
        return net(decoder_input_ids=ids, use_cache=False, **given).logits

    net = hf.T5ForConditionalGeneration.from_pretrained(T5)
    data = []
    for (ids, mask), length in zip(t5_inputs(), (8, 4), strict=True):
        answer = net.generate(input_ids=ids, attention_mask=mask, max_new_tokens=length)
        data.append((answer, net.encoder(ids, mask).last_hidden_state, mask))
    source = {0: "batch", 1: "source"}
    inputs = {"input_ids": TOKENS, "states": source, "attention_mask": source}
    return exported(traced(net, run, inputs, {"logits": TOKENS}, data), path)


def piper_inputs() -> InputSets:
    config = json.loads(Path(hf_hub_download(PIPER[0], f"{PIPER[1]}.json")).read_bytes())
    table = config["phoneme_id_map"]
    scales = [config["inference"][name] for name in ("noise_scale", "length_scale", "noise_w")]
    rows = [[table[symbol][0] for symbol in "_".join(f"^{text}$")] for text in PHONEMES]
    return [[np.array([row]), np.array([len(row)]), np.array(scales, np.float32)] for row in rows]


def write_piper(path: Path) -> InputSets:
    """Cut between the flow and the vocoder, which together amplify rounding some hundred times."""
    model = published(path, *PIPER)
    fix_noise(model)
    names = [node.input[0] for node in model.graph.node if node.name == "/dec/conv_pre/Conv"]
    input_sets = cut(model, names, piper_inputs())
    onnx.save(model, path)
    return input_sets


def write_kokoro(path: Path) -> InputSets:
    """Cut around the pitch's source: a long sum of phases, and angles of near-zero numbers."""
    model = published(path, KOKORO, "onnx/model.onnx")
    table = json.loads(Path(hf_hub_download(KOKORO, "tokenizer.json")).read_bytes())["model"][
        "vocab"
    ]
    # Most random styles give a roar. This one has the loudness of speech.
    style = np.random.default_rng(2).normal(0, 0.3, (1, 256)).astype(np.float32)
    input_sets = [
        [np.array([[table[symbol] for symbol in f"${text}$"]]), style, np.ones(1, np.float32)]
        for text in PHONEMES
    ]
    nodes = model.graph.node
    names = [node.input[0] for node in nodes if node.op_type == "Sin" and "l_sin_gen" in node.name]
    names += [node.output[0] for node in nodes if node.op_type == "STFT"]
    input_sets = cut(model, names, input_sets)
    onnx.save(model, path)
    return input_sets


@cache
def utterances() -> list[Array]:
    """PHONEMES in Piper's voice without its noise, at the rate that the recognisers take."""
    voice = OnnxRuntime(Setup(Path(hf_hub_download(*PIPER)), threads=1))
    sounds = []
    for ids, length, _ in piper_inputs():
        sound = voice.bind([ids, length, np.array([0, 1, 0], np.float32)]).outputs()[0].ravel()
        times = np.arange(0, len(sound), PIPER_RATE / SPEECH_RATE)
        sounds.append(np.interp(times, np.arange(len(sound)), sound).astype(np.float32))
    return sounds


def whisper_inputs() -> list[tuple[Tensor, ...]]:
    """The encoder takes 30 seconds whatever was said, so only the batch can differ."""
    extract = hf.WhisperFeatureExtractor()
    mels = extract(utterances(), sampling_rate=SPEECH_RATE, return_tensors="pt").input_features
    return [(mels[:1],), (mels,)]


def write_whisper_encoder(path: Path) -> InputSets:
    net = hf.WhisperModel.from_pretrained(WHISPER).encoder
    data = whisper_inputs()
    case = traced(net, lambda net, x: net(x)[0], {"mels": BATCH}, {"states": BATCH}, data)
    return exported(case, path)


def write_whisper_decoder(path: Path) -> InputSets:
    def run(net: nn.Module, ids: Tensor, states: Tensor) -> Tensor:
        given = {"encoder_outputs": (states,), "decoder_attention_mask": torch.ones_like(ids)}
        return net(decoder_input_ids=ids, use_cache=False, **given).logits

    net = hf.WhisperForConditionalGeneration.from_pretrained(WHISPER)
    states = net.model.encoder(*whisper_inputs()[1])[0]
    start = "<|startoftranscript|><|en|><|transcribe|><|notimestamps|>"
    tokenizer = Tokenizer.from_file(hf_hub_download(WHISPER, "tokenizer.json"))
    ids = torch.tensor([tokenizer.encode(f"{start} {SENTENCES[2]}", add_special_tokens=False).ids])
    data = [(ids, states[:1]), (ids[:, :4].repeat(2, 1), states)]
    inputs = {"input_ids": TOKENS, "states": BATCH}
    return exported(traced(net, run, inputs, {"logits": TOKENS}, data), path)


def write_wav2vec2(path: Path) -> InputSets:
    net = hf.Wav2Vec2ForCTC.from_pretrained("facebook/wav2vec2-base-960h")
    long, short = (torch.from_numpy((x - x.mean()) / x.std())[None] for x in utterances())
    data = [(long,), (torch.cat([short, long[:, : short.shape[1]]]),)]
    inputs = {"sound": {0: "batch", 1: "samples"}}
    return exported(
        traced(net, lambda net, x: net(x).logits, inputs, {"logits": TOKENS}, data), path
    )


def write_vit(path: Path) -> InputSets:
    def run(net: nn.Module, x: Tensor) -> Tensor:
        return net(x, interpolate_pos_encoding=True).logits

    net = hf.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    data = [(images(1, 224, 224),), (images(2, 96, 128),)]
    return exported(traced(net, run, {"image": NHW}, {"logits": BATCH}, data), path)


def write_detr(path: Path) -> InputSets:
    def run(net: nn.Module, x: Tensor) -> tuple[Tensor, Tensor]:
        found = net(x)
        return found.logits, found.pred_boxes

    net = hf.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    data = [(images(1, 240, 320),), (images(2, 161, 130),)]
    return exported(traced(net, run, {"image": NHW}, {"logits": BATCH, "boxes": BATCH}, data), path)


MODELS: dict[str, Callable[[Path], InputSets]] = {
    "all-MiniLM-L6-v2": write_minilm,
    "resnet18.a1_in1k": write_resnet,
    "all-MiniLM-L6-v2.int8": write_int8_minilm,
    "piper": write_piper,
    "kokoro": write_kokoro,
    "distilgpt2": write_gpt2,
    "t5-small.encoder": write_t5_encoder,
    "t5-small.decoder": write_t5_decoder,
    "whisper-tiny.encoder": write_whisper_encoder,
    "whisper-tiny.decoder": write_whisper_decoder,
    "wav2vec2-base-960h": write_wav2vec2,
    "vit-base-patch16-224": write_vit,
    "detr-resnet-50": write_detr,
}
BENCHMARKED = list(MODELS)[:2]


def write(name: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    with torch.no_grad():
        input_sets = MODELS[name](folder / "model.onnx")
    reference = OnnxRuntime(Setup(folder / "model.onnx", threads=1))
    for number, inputs in enumerate(input_sets):
        outputs = reference.bind(inputs).outputs()
        write_data_set(folder / f"test_data_set_{number}", DataSet(inputs, outputs))
    print(f"wrote {folder}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="OUT_DIR")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"all, {', '.join(MODELS)}")
    arguments = parser.parse_args()
    names = list(MODELS) if arguments.names == ["all"] else arguments.names or BENCHMARKED
    for unknown in sorted(set(names) - set(MODELS)):
        parser.error(f"there is no model {unknown}")
    for name in names:
        write(name, arguments.folder / name)


if __name__ == "__main__":
    main()
