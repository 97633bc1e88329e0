"""Three of the zoo's architectures as classifiers, for training in both PyTorch and Weir.

Needs: torch torchvision transformers onnx
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
import transformers as hf
from torch import Tensor, nn
from torchvision import models as tv


@dataclass
class Task:
    """A model in training mode. A batch is its inputs, and then the labels."""

    model: nn.Module
    inputs: dict[str, dict[int, str]]  # the named axes of each
    batch: Callable[[int, int], tuple[Tensor, ...]]  # of so many examples, of this side or length


class TextClassifier(nn.Module):
    def __init__(self, dropout: float) -> None:
        super().__init__()
        config = hf.BertConfig(
            hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536
        )
        config.hidden_dropout_prob = config.attention_probs_dropout_prob = dropout
        config.pad_token_id = None  # ONNX cannot say that one row of a table takes no gradient.
        self.bert, self.head = hf.BertModel(config), nn.Linear(384, 4)

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        hidden = (1 - mask[:, None, None, :].to(self.head.weight.dtype)) * -1e9
        x = self.bert.embeddings(input_ids=ids, token_type_ids=torch.zeros_like(ids))
        x = self.bert.encoder(x, attention_mask=hidden).last_hidden_state
        return self.head(self.bert.pooler(x))


class SequenceClassifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm, self.head = nn.LSTM(128, 256, num_layers=2), nn.Linear(256, 10)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.lstm(x)[0].mean(0))


def resnet18() -> Task:
    def batch(count: int, side: int) -> tuple[Tensor, ...]:
        return torch.randn(count, 3, side, side), torch.randint(1000, (count,))

    return Task(tv.resnet18(), {"image": {0: "batch", 2: "height", 3: "width"}}, batch)


def minilm(dropout: float = 0) -> Task:
    def batch(count: int, length: int) -> tuple[Tensor, ...]:
        mask = (torch.arange(length) < torch.randint(length // 2, length, (count, 1))).long()
        return torch.randint(1, 30522, (count, length)) * mask, mask, torch.randint(4, (count,))

    axes = {0: "batch", 1: "seq"}
    return Task(TextClassifier(dropout), {"input_ids": axes, "attention_mask": axes}, batch)


def lstm() -> Task:
    def batch(count: int, length: int) -> tuple[Tensor, ...]:
        return torch.randn(length, count, 128), torch.randint(10, (count,))

    return Task(SequenceClassifier(), {"x": {0: "seq", 1: "batch"}}, batch)


TASKS: dict[str, Callable[[], Task]] = {"resnet18": resnet18, "minilm": minilm, "lstm": lstm}


def export(task: Task, path: Path) -> None:
    """Keeps the norms, the dropout and PyTorch's names for the weights."""
    state = {name: x.clone() for name, x in task.model.state_dict().items()}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            task.model.train(),
            task.batch(2, 32)[:-1],
            str(path),
            input_names=list(task.inputs),
            output_names=["logits"],
            dynamic_axes={**task.inputs, "logits": {0: "batch"}},
            opset_version=17,
            dynamo=False,
            training=torch.onnx.TrainingMode.TRAINING,
            do_constant_folding=False,
        )
    task.model.load_state_dict(state)
