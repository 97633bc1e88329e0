"""Compiling a model, and again for each run that needs a program of its own."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

from weir import _native
from weir._arrays import adapt, as_array, code_of, dense_form, dtype_of, is_on_gpu
from weir._errors import Error, InvalidArgumentError, UnsupportedError
from weir._imports import deferred
from weir._program import (
    Model,
    Outputs,
    Path,
    Port,
    Program,
    Settings,
    outputs_type,
    path_or_contents,
)
from weir._values import (
    HAS_DEFAULT,
    INFERRED,
    NEEDS_SHAPE,
    NEEDS_VALUE,
    Declared,
    Group,
    group_ports,
    pack,
    unpack,
)

if TYPE_CHECKING:
    from weir._future import Future
    from weir._variables import Variables

T = TypeVar("T")
_FLOAT32 = 1
_MOST_VARIANTS = 32


def encoded(name: str) -> bytes:
    return name.encode(errors="surrogateescape")


def _copy_pins(pins: Mapping[str, Any] | None) -> dict[str, Any]:
    return {
        name: value
        if isinstance(value, list | tuple | range | int | float)
        else as_array(value).copy()
        for name, value in (pins or {}).items()
    }


def _names(names: Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


class Recipe(NamedTuple):
    """The arguments of `compile`."""

    source: str | bytes
    dims: Mapping[str, int] = {}
    target: str | None = None
    threads: int = 0
    cache: bool | Path = True
    pins: Mapping[str, Any] = {}
    shapes: Mapping[str, Sequence[int | str | None]] = {}
    expose: tuple[str, ...] = ()
    params: str = ""
    device: str | None = None
    precision: str = "f32"
    taps: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        model: Model,
        dims: Mapping[str, int] | None,
        device: str | None,
        target: str | None,
        precision: str,
        pins: Mapping[str, Any] | None,
        shapes: Mapping[str, Sequence[int | str | None]] | None,
        params: Path | None,
        expose: Iterable[str] = (),
        taps: Iterable[str] = (),
    ) -> Self:
        """From a caller's arguments, which the caller may then change."""
        return cls(
            path_or_contents(model),
            dict(dims or {}),
            target,
            pins=_copy_pins(pins),
            shapes=dict(shapes or {}),
            expose=_names(expose),
            params=os.fsdecode(params or ""),
            device=device,
            precision=precision,
            taps=_names(taps),
        )

    def open(self) -> _native.Model:
        return _native.Model(*self.arguments())

    def arguments(self) -> tuple[Any, ...]:
        """As the extension takes them."""
        codes = {}
        if any(isinstance(v, list | tuple | range | int | float) for v in self.pins.values()):
            bare = self._replace(pins={}).open()  # Python's numbers take the input's type.
            codes = {name: code for name, code, _, _ in bare.declared(False)}
        return (
            os.fsencode(self.source),
            isinstance(self.source, str),
            Settings(dict(self.dims), self.target, self.cache, self.device, self.precision),
            tuple(
                (encoded(name), *adapt(value, name, codes.get(name) or _FLOAT32))
                for name, value in self.pins.items()
            ),
            tuple(
                (encoded(name), tuple(-1 if size is None else size for size in shape))
                for name, shape in self.shapes.items()
            ),
            tuple(map(encoded, self.expose)),
            os.fsencode(self.params),
            tuple(map(encoded, self.taps)),
        )

    def from_anywhere(self) -> Self:
        """The same, whatever the working folder."""
        source = os.path.abspath(self.source) if isinstance(self.source, str) else self.source
        return self._replace(source=source, params=self.params and os.path.abspath(self.params))


def declared_ports(ports: Iterable[Port]) -> list[Declared]:
    return [Declared(port.name, code_of(port.dtype) or 0, port.shape) for port in ports]


def _port(group: Group) -> Port:
    name, code, shape, _ = group.elements
    is_shaped = shape is not None and not group.shapes
    return Port(name, dtype_of(code or _FLOAT32), shape or () if is_shaped else ("...",))


def _is_one_mapping(inputs: tuple[Any, ...]) -> bool:
    return len(inputs) == 1 and hasattr(inputs[0], "keys") and not hasattr(inputs[0], "__array__")


class Call(NamedTuple):
    """A run's inputs as plain tensors by name, and its keyword `out` if it has one."""

    feeds: dict[str, Any]
    out: dict[str, Any]


class Variant:
    """One of a model's programs, which takes packed feeds and gives unpacked results."""

    def __init__(self, address: int, loaded: object, threads: int) -> None:
        self.address = address
        self.program = program = Program(loaded, threads)
        self.groups = group_ports(declared_ports(program.outputs))
        self.is_plain = all(group.is_plain for group in self.groups)
        self._names = [port.name for port in program.inputs]

    def inputs_from(self, feeds: Mapping[str, Any]) -> list[Any]:
        return [feeds[name] for name in self._names]

    def results_from(self, outputs: Outputs) -> Outputs:
        if self.is_plain:
            return outputs
        return outputs_type(tuple(g.name for g in self.groups))(unpack(self.groups, outputs))


class SpecializingProgram(Program):
    """A model that may need more than one program. As a Program, it is the general one, which
    serves every run that overrides nothing, if there is such a one."""

    def __new__(cls, loaded: object, threads: int, /, *others: Any) -> Self:
        return super().__new__(cls, loaded, threads)

    def __init__(self, loaded: object, threads: int, model: _native.Model, recipe: Recipe) -> None:
        super().__init__(loaded, threads)
        self._model, self._recipe = model, recipe
        self._variants: dict[int, Variant] = {}
        self._general = self._select({}, False) if loaded else None
        inputs, outputs = ([Declared(*p) for p in model.declared(side)] for side in (False, True))
        self._feed_types = {p.name: (encoded(p.name), p.code or _FLOAT32) for p in inputs}
        self._may_retry = any(port.flags & (NEEDS_VALUE | NEEDS_SHAPE) for port in inputs)
        self._is_inferred = any(port.flags & INFERRED for port in inputs)
        defaults = {p.name for p in inputs if p.flags & HAS_DEFAULT} - {*recipe.expose}
        self._overrides = frozenset(defaults | {*recipe.pins})
        if self._general:
            known = {port.name: port for port in declared_ports(self.inputs)}
            inputs = [known.get(port.name, port) for port in inputs]
            outputs = declared_ports(self.outputs)

        groups = [group for group in group_ports(inputs) if group.name not in recipe.pins]
        self._input_groups = [group for group in groups if group.name not in defaults]
        self._output_groups = group_ports(outputs)
        self._input_names = tuple(group.name for group in self._input_groups)
        self._packed_groups = [group for group in self._input_groups if not group.is_plain]
        self._is_direct = self._general and self._general.is_plain and not self._packed_groups
        self.inputs = tuple(map(_port, self._input_groups))
        self.outputs = tuple(map(_port, self._output_groups))
        self.defaults = tuple(_port(group) for group in groups if group.name in defaults)

    @property
    def device(self) -> str:
        asked = self._recipe.device
        known = self._device or next((v.program.device for v in [*self._variants.values()]), None)
        return known or ("cuda:0" if asked == "cuda" else asked or "cpu")

    def run(self, /, *inputs: Any, **named_inputs: Any) -> Outputs:
        """Runs the program on one dict of inputs, or on inputs by position and keyword."""
        failure = None
        if self._is_direct and not (self._overrides and self._is_overriding(inputs, named_inputs)):
            try:
                return _native.Program.run(self, *inputs, **named_inputs)
            except Error as error:
                if not self._is_inferred and not error._needs_specialising:
                    raise
                failure = error
        call = self._call(inputs, named_inputs)
        variant = self._choose(call)
        variant, outputs = self._persist(Program.run, call, variant, failure)
        return variant.results_from(outputs)

    def submit(self, /, *inputs: Any, **named_inputs: Any) -> Future:
        """Starts a run, as `run` does. Any compile that it is known to need comes first."""
        call = self._call(inputs, named_inputs)
        variant, future = self._persist(Program.submit, call, self._choose(call))
        if variant.is_plain and (call.out or not self._may_retry):
            return future
        follower: Future = deferred("weir._variant_future").VariantFuture(
            (variant, future),
            lambda error, failed: self._persist(Program.submit, call, failed, error),
        )
        return follower

    def enqueue(self, /, *inputs: Any, **named_inputs: Any) -> Variables:
        """Starts a run on variables. A sequence or optional comes back as its tensors."""
        call = self._call(inputs, named_inputs)
        return self._persist(Program.enqueue, call, self._choose(call))[1]

    def save(self, path: Any, /) -> None:
        """Writes the general program, and fails if there can be none."""
        self._select({}, False).program.save(path)

    def __reduce__(self) -> tuple[Any, ...]:
        return build, (self._recipe,)

    def _is_overriding(self, inputs: tuple[Any, ...], named_inputs: dict[str, Any]) -> bool:
        names = inputs[0].keys() if _is_one_mapping(inputs) else ()
        return not (self._overrides.isdisjoint(names) and self._overrides.isdisjoint(named_inputs))

    def _call(self, inputs: tuple[Any, ...], named_inputs: dict[str, Any]) -> Call:
        names = self._input_names
        if _is_one_mapping(inputs):
            feeds = dict(inputs[0])
        elif len(inputs) > len(names):
            raise InvalidArgumentError(
                f"too many inputs ({len(inputs)}); the program's are {names}"
            )
        else:
            feeds = dict(zip(names, inputs, strict=False))
        out = {}
        if "out" in named_inputs and ("out" in feeds or "out" not in self._feed_types):
            targets = named_inputs.pop("out")
            out = {} if targets is None else {"out": targets}
        for name in feeds.keys() & named_inputs.keys():
            raise InvalidArgumentError(f"input {name!r} is given twice")
        feeds |= named_inputs
        for name in feeds.keys() - self._feed_types.keys():
            raise InvalidArgumentError(f"the program has no input {name!r}; its inputs are {names}")
        for group in self._input_groups:
            if group.name not in feeds and not group.present:
                raise InvalidArgumentError(
                    f"input {group.name!r} is missing; the program's inputs are {names}"
                )
        for group in self._packed_groups:
            feeds |= pack(group, feeds.get(group.name))
        return Call(feeds, out)

    def _choose(self, call: Call) -> Variant:
        if self._general and self._overrides.isdisjoint(call.feeds):
            return self._general
        return self._select(call.feeds, False)

    def _select(self, feeds: Mapping[str, Any], is_retry: bool) -> Variant:
        triples = []
        for name, value in feeds.items():
            key, code = self._feed_types[name]
            form = dense_form(value) if is_on_gpu(value) else adapt(value, name, code)
            triples.append((key, *form))
        address, loaded = self._model.select(tuple(triples), is_retry)
        variant = self._variants.get(address)
        if not variant:
            if len(self._variants) >= _MOST_VARIANTS:
                self._variants.clear()
            variant = self._variants[address] = Variant(address, loaded, self._recipe.threads)
        return variant

    def _after(self, error: Exception, failed: Variant, call: Call) -> Variant:
        """A program that may do better than one that failed. Raises the error if there is none."""
        variant = failed
        if isinstance(error, Error) and error._needs_specialising:
            if not call.out:  # Otherwise the failure is already in the variables.
                variant = self._select(call.feeds, True)
        elif (
            self._is_inferred
            and failed is self._general
            and isinstance(error, InvalidArgumentError)
        ):
            variant = self._select(call.feeds, False)
        if variant.address == failed.address:
            raise error
        return variant

    def _persist(
        self,
        method: Callable[..., T],
        call: Call,
        variant: Variant,
        failure: Exception | None = None,
    ) -> tuple[Variant, T]:
        """Calls the method of each variant in turn, from this one unless it has had `failure`."""
        while True:
            if failure:
                variant = self._after(failure, variant, call)
            try:
                return variant, method(
                    variant.program, *variant.inputs_from(call.feeds), **call.out
                )
            except Error as error:
                failure = error


def warm_up(program: Program, inputs: Mapping[str, Any]) -> tuple[Program, Mapping[str, Any]]:
    """Runs once, and gives the plain program that served the run, with its own inputs."""
    if not isinstance(program, SpecializingProgram):
        program.run(inputs)
        return program, inputs
    call = program._call((inputs,), {})
    served = program._persist(Program.run, call, program._choose(call))[0].program
    return served, {port.name: call.feeds[port.name] for port in served.inputs}


def build(recipe: Recipe, model: _native.Model | None = None) -> Program:
    model = model or recipe.open()
    flags = 0
    for name, _, _, port_flags in model.declared(False):
        is_settled = name in recipe.pins or name in recipe.expose
        flags |= port_flags & ~HAS_DEFAULT if is_settled else port_flags
    try:
        general = model.select((), False)[1]
    except UnsupportedError:
        if not flags & (NEEDS_VALUE | NEEDS_SHAPE):
            raise
        general = None
    if general and not flags & (HAS_DEFAULT | NEEDS_VALUE | NEEDS_SHAPE | INFERRED):
        program = Program(general, recipe.threads)
        groups = group_ports(declared_ports(program.inputs + program.outputs))
        if all(group.is_plain for group in groups):
            return program
    return SpecializingProgram(general, recipe.threads, model, recipe.from_anywhere())


def compile(
    model: Model,
    *,
    dims: Mapping[str, int] | None = None,
    device: str | None = None,
    target: str | None = None,
    precision: str = "f32",
    threads: int = 0,
    cache: bool | Path = True,
    pins: Mapping[str, Any] | None = None,
    shapes: Mapping[str, Sequence[int | str | None]] | None = None,
    expose: Iterable[str] = (),
    params: Path | None = None,
    taps: Iterable[str] = (),
) -> Program:
    """Compiles an ONNX model, an MXNet symbol or IR text: a path, bytes or a `ModelProto`.

    If an input decides axes or ranks, or a run overrides a default, that run compiles a program of
    its own, which is kept for later ones.

    dims: fixes named input sizes. Otherwise one compile serves every size.
    device: "cpu", "cuda" or "cuda:N". On a GPU, results stay there if any input is on a GPU.
    target: the instruction sets, such as "sm_90,x86-64-v3,aarch64". This machine must run one of
        them. The default is that of the device.
    precision: "tf32" lets a GPU's tensor cores round the factors of float32 products, and
        "bf16" lets a CPU with AVX-512 BF16 do so.
    threads: how many compute in a run; 0 is one for each CPU. Equal counts share one pool.
    cache: whether to use the user's cache of compiled programs, or another folder to use.
    pins: values to compile in, by the input's name.
    shapes: replaces inputs' shapes. A size is a number, a name, or None to leave it as it is.
    expose: inputs with defaults that every run will give, so that a saved program has them.
    params: an MXNet model's parameters. The default is the `.params` file beside it.
    taps: names of tensors inside the model, which become outputs after its own.
    """
    recipe = Recipe.of(model, dims, device, target, precision, pins, shapes, params, expose, taps)
    return build(recipe._replace(threads=threads, cache=cache))
