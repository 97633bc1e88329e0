"""`weir.Trainer`, over weir/train.h."""

from __future__ import annotations

import math
import os
import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from weir import _native
from weir._arrays import adapt, code_of, dense_form, dtype_of, is_on_gpu
from weir._checkpoints import encode_metadata, encode_names
from weir._errors import InvalidArgumentError
from weir._imports import deferred
from weir._model import Recipe
from weir._program import Model, Outputs, Path, Port, outputs_type
from weir._variables import Variable, refusing_reads

if TYPE_CHECKING:
    from weir._future import Future

# The numbers of weir/train.h.
_INPUTS, _OUTPUTS, _BATCH, _WEIGHTS, _STATE, _GRADIENTS = range(1, 7)
_LOSSES = {"cross_entropy": 1, "mean_squared_error": 2, "output": 3}

Loss = Literal["cross_entropy", "mean_squared_error", "output"] | Callable[..., Any]
_Tracer = Callable[[_native.Graph, tuple[tuple[str, int], ...]], int]


class SGD(NamedTuple):
    """Stochastic gradient descent, as `torch.optim.SGD` does it."""

    momentum: float = 0.0
    weight_decay: float = 0.0
    nesterov: bool = False


class AdamW(NamedTuple):
    """Adam with decoupled weight decay, as `torch.optim.AdamW` does it."""

    betas: tuple[float, float] = (0.9, 0.999)
    epsilon: float = 1e-8
    weight_decay: float = 0.01


class Plan(NamedTuple):
    """The trainer's options. The extension reads them in this order."""

    trainable: tuple[bytes, ...]
    weights: tuple[tuple[bytes, Any], ...]
    loss: int
    output: str | None
    class_axis: int
    tracer: _Tracer | None
    optimizer: tuple[float, ...]
    clip_norm: float
    seed: int
    training_mode: bool


def _tracer(function: Callable[..., Any], targets: Mapping[str, Any]) -> _Tracer:
    jit = deferred("weir._jit")

    def trace(graph: _native.Graph, named: tuple[tuple[str, int], ...]) -> int:
        names, handles = zip(*named, strict=True)
        outputs = outputs_type(names)(jit.Traced(graph, handle) for handle in handles)
        given = [jit.add_input(graph, name, np.asarray(x)) for name, x in targets.items()]
        with refusing_reads():
            handle: int = jit.constant(graph, 0).lift(function(outputs, *given)).handle
        return handle

    return trace


def _copied(names: Iterable[bytes], arrays: Iterable[Any]) -> tuple[tuple[bytes, Any], ...]:
    values = (_native.copy_value(*dense_form(x), "cpu") for x in arrays)
    return tuple(zip(names, values, strict=True))


def _numbers_of(optimizer: SGD | AdamW) -> tuple[float, ...]:
    if isinstance(optimizer, AdamW):
        beta1, beta2 = optimizer.betas
        return beta1, beta2, optimizer.epsilon, optimizer.weight_decay
    if isinstance(optimizer, SGD):
        return optimizer
    raise InvalidArgumentError(f"the optimizer is a weir.SGD or a weir.AdamW, not {optimizer!r}")


def _as_variable(value: Any, port: Port, sizes: dict[str, int]) -> Variable:
    """A wrong array is refused here, since a run that fails would leave its error in the state."""
    if isinstance(value, Variable):
        return value
    wanted = code_of(port.dtype) or 0
    array, code = dense_form(value) if is_on_gpu(value) else adapt(value, port.name, wanted)
    shape = [
        sizes.setdefault(size, found) if isinstance(size, str) else size
        for size, found in zip(port.shape, array.shape, strict=False)
    ]
    if code != wanted or array.ndim != len(port.shape) or shape != [*array.shape]:
        known = [f"{size} = {sizes[size]}" for size in dict.fromkeys(port.shape) if size in sizes]
        raise InvalidArgumentError(
            f"the value is {dtype_of(code)}{[*array.shape]}, but must be {port}"
            + (f", with {', '.join(known)}" if known and array.ndim == len(port.shape) else "")
        )
    return _native.Variable.__new__(Variable, _native.copy_value(array, code, None), False)


def _bind(
    ports: tuple[Port, ...], values: tuple[Any, ...], named: Mapping[str, Any]
) -> tuple[Variable, ...]:
    """Takes one mapping, or values by position and keyword."""
    names = [port.name for port in ports]
    first = values[0] if len(values) == 1 else None
    if isinstance(first, Mapping):
        return _bind(ports, (), {**first, **named})
    if len(values) > len(names):
        raise InvalidArgumentError(f"too many values ({len(values)}) for {names}")
    rest = names[len(values) :]
    if unknown := named.keys() - {*rest}:
        name = min(unknown, key=str)
        raise InvalidArgumentError(f"{name!r} is {'given twice' if name in names else 'unknown'}")
    if missing := [name for name in rest if name not in named]:
        raise InvalidArgumentError(f"{missing[0]!r} is missing")
    sizes: dict[str, int] = {}
    ordered = *values, *(named[name] for name in rest)
    return tuple(_as_variable(x, port, sizes) for x, port in zip(ordered, ports, strict=True))


class Trainer:
    """Trains an ONNX model, an MXNet symbol or IR text. Any number of threads may use one at once.

    loss: "cross_entropy", "mean_squared_error", "output" for the mean of the output itself, or a
        NumPy function of the model's outputs and the `loss_targets`. The default is an MXNet
        symbol's loss layers if it has any, and otherwise cross-entropy.
    output: the output that a named loss takes. The default is the first.
    class_axis: where cross-entropy finds the classes.
    loss_targets: for a function, an array of each target's type and rank, by name.
    trainable: names of stored tensors, or shell patterns. The default is every parameter.
    weights: inputs of the model to train too, with their first values.
    clip_norm: the most that the norm of all gradients together may be.
    seed: with the number of steps and the replica, it decides all random numbers.
    training_mode: without it, batch norms and dropout train just as they predict.

    The rest are as for `weir.compile`.
    """

    def __init__(
        self,
        model: Model,
        *,
        loss: Loss | None = None,
        output: str | None = None,
        class_axis: int = -1,
        loss_targets: Mapping[str, Any] | None = None,
        optimizer: SGD | AdamW = SGD(),  # noqa: B008 (it is a tuple)
        trainable: str | Iterable[str] | None = None,
        weights: Mapping[str, Any] | None = None,
        clip_norm: float | None = None,
        seed: int = 0,
        training_mode: bool = True,
        dims: Mapping[str, int] | None = None,
        device: str | None = None,
        target: str | None = None,
        precision: str = "f32",
        threads: int = 0,
        cache: bool | Path = True,
        pins: Mapping[str, Any] | None = None,
        shapes: Mapping[str, Sequence[int | str | None]] | None = None,
        params: Path | None = None,
    ) -> None:
        if not (loss is None or callable(loss) or loss in _LOSSES):
            raise InvalidArgumentError(f"the loss is a function or one of {[*_LOSSES]}: {loss!r}")
        if output is not None if callable(loss) else loss_targets:
            raise InvalidArgumentError("a function takes `loss_targets`, and a named loss `output`")
        patterns = [trainable] if isinstance(trainable, str) else [*(trainable or ())]
        if trainable is not None and not patterns:
            raise InvalidArgumentError("trainable is empty; None stands for every parameter")
        given = dict(weights or {})
        plan = Plan(
            encode_names(patterns, "a pattern"),
            _copied(encode_names(given, "a name"), given.values()),
            _LOSSES[loss] if isinstance(loss, str) else int(output is not None),
            output,
            class_axis,
            _tracer(loss, loss_targets or {}) if callable(loss) else None,
            _numbers_of(optimizer),
            math.inf if clip_norm is None else clip_norm,
            seed,
            training_mode,
        )
        recipe = Recipe.of(model, dims, device, target, precision, pins, shapes, params)
        self._open(recipe._replace(threads=threads, cache=cache), plan)

    @classmethod
    def _remade(cls, recipe: Recipe, plan: Plan, state: Mapping[str, Any]) -> Trainer:
        """In another process, from a trainer's `_recipe` and `_plan`."""
        names = [name for name, _ in plan.weights]
        values = (state[name.decode(errors="surrogateescape")] for name in names)
        trainer = cls.__new__(cls)
        trainer._open(recipe, plan._replace(weights=_copied(names, values)))
        return trainer

    def _open(self, recipe: Recipe, plan: Plan) -> None:
        self._trainer = _native.Trainer(recipe.arguments(), plan, recipe.threads)
        self._recipe, device = recipe.from_anywhere(), recipe.device
        self._plan = plan._replace(weights=tuple((name, None) for name, _ in plan.weights))
        self.inputs, self.outputs, self.batch = map(self._ports, (_INPUTS, _OUTPUTS, _BATCH))
        self._gradients = self._ports(_GRADIENTS)
        names = (port.name for port in self._ports(_STATE))
        state = dict(zip(names, self._trainer.state(), strict=True))
        for variable in state.values():
            variable._home = "cuda:0" if device == "cuda" else device or "cpu"
        self.state: Mapping[str, Variable] = types.MappingProxyType(state)
        """All that a checkpoint holds: the weights, the optimiser's own, the seed and the steps."""
        self.weights: Mapping[str, Variable] = types.MappingProxyType(
            {port.name: state[port.name] for port in self._ports(_WEIGHTS)}
        )
        """Those that are trained, and batch norms' statistics. Assign one to swap it."""

    def _ports(self, kind: int) -> tuple[Port, ...]:
        ports = self._trainer.ports(kind)
        return tuple(Port(name, dtype_of(code), shape or ()) for name, code, shape, _ in ports)

    @property
    def steps(self) -> int:
        """How many have been taken. It waits for them."""
        return int(self.state["weir.steps"].numpy())

    def step(self, /, *batch: Any, learning_rate: float, **named: Any) -> Variable:
        """Starts one step, and at once gives the loss from before it. Arrays are copied.

        A batch is the model's inputs and then the targets: by position or keyword, or as one dict.
        """
        loss = Variable()
        self._trainer.step(_bind(self.batch, batch, named), learning_rate, (loss,))
        return loss

    def gradients(
        self, /, *batch: Any, replica: int = 0, device: str | None = None, **named: Any
    ) -> dict[str, Variable]:
        """Starts the first half of a step, which changes no state.

        It gives "weir.loss", "weir.count" (how many terms that is the mean of), the gradient of
        each weight and the next value of each statistic. Each batch of a step needs a `replica` of
        its own, so that its dropout differs.
        """
        found = self._trainer.gradients(_bind(self.batch, batch, named), replica, device)
        return dict(zip((port.name for port in self._gradients), found, strict=True))

    def apply(
        self, gradients: Mapping[str, Any] | Iterable[Mapping[str, Any]], *, learning_rate: float
    ) -> Variable:
        """Starts the second half, with what `gradients` gave or arrays in its place.

        Of several, it takes the mean by their counts, and at once gives that of their losses.
        """
        lists = [gradients] if isinstance(gradients, Mapping) else gradients
        variables = tuple(x for named in lists for x in _bind(self._gradients, (), named))
        loss = Variable()
        self._trainer.apply(variables, learning_rate, (loss,))
        return loss

    def predict(self, /, *inputs: Any, **named: Any) -> Outputs:
        """Runs the model outside training mode, with the weights after every earlier step."""
        outputs = tuple(Variable() for _ in self.outputs)
        self._trainer.predict(_bind(self.inputs, inputs, named), outputs)
        return outputs_type(tuple(port.name for port in self.outputs))(map(np.array, outputs))

    def recover(self) -> None:
        """Clears the error of a failed step, which leaves the state as it was before that."""
        self._trainer.recover()

    def save(self, path: Path, *, metadata: Mapping[str, str] | None = None) -> Future[None]:
        """Takes the state of this instant, and writes it in the background, atomically."""
        run = self._trainer.save(os.fsencode(path), encode_metadata(metadata))
        future: Future[None] = deferred("weir._future").Saving(run)
        return future

    def restore(self, path: Path) -> dict[str, str]:
        """Takes up a checkpoint, and gives its metadata. One that does not fit changes nothing."""
        loaded = _native.load_checkpoint(os.fsencode(path))
        run = self._trainer.restore(loaded)
        run.wait(None)
        run.outputs()
        strings = _native.checkpoint_contents(loaded, True)[1]
        pairs = zip(strings[::2], strings[1::2], strict=True)
        return {key: value for key, value in pairs if key != "weir.trainer"}

    def export(self, path: Path) -> None:
        """Writes the ONNX model, or an MXNet model's `.params`, with the present weights."""
        self.state["weir.steps"].wait()  # which Ctrl-C can end
        self._trainer.export(os.fsencode(path))

    def graph(
        self, part: Literal["step", "gradients", "combine", "apply", "predict"] = "step"
    ) -> bytes:
        """The IR text of one of its programs, to compile ahead of time or to inspect."""
        return self._trainer.graph(part)

    def __repr__(self) -> str:
        return (
            f"<weir.Trainer of {len(self.weights)} tensors on ({', '.join(map(str, self.batch))})>"
        )
