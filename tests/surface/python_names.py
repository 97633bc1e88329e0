"""Prints each public name of the package `weir` that Python finds, with its signature."""

import enum
import functools
import importlib
import inspect
import re

MODULES = "weir", "weir.backend", "weir.ray"

# Classes that a user holds but never names, by where they come from.
UNNAMED = {
    "weir.jit": "weir._jit:Function",
    "weir.operator": "weir._operators:Operator",
    "weir.diff": "weir._inspect:Difference",
    "weir.compile": "weir._model:SpecializingProgram",
    **{
        f"weir.inspect:{name}": f"weir._entries:{name}"
        for name in (
            "Blocker",
            "Buffer",
            "Graph",
            "Kernel",
            "Node",
            "Operator",
            "Refusal",
            "Step",
            "Value",
        )
    },
}

# Only Weir makes these, so their constructors are not promised.
MADE_BY_WEIR = re.compile(
    r".*(BackendRep|DeviceArray|Diagnosis|Future|Inspection|Program|Report|SharedArray|Trace)|<.*"
)
PLUMBING = {"init", "new", "repr", "reduce", "reduce_ex", "getnewargs", "del", "init_subclass"}
PLUMBING |= {"replace"}  # which Python 3.13 gives every dataclass


def signature(function):
    """Without annotations, or `self`. Empty for a function in C that states none."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return ""
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    text = re.sub(r"<class '(.+?)'>", r"\1", str(inspect.Signature(bare)))
    return re.sub("<function .+?>", "...", text)


def is_weirs(thing):
    return thing.__module__.partition(".")[0] == "weir"


@functools.cache
def attributes(owner):
    """Those that a class declares, or that its methods assign."""
    try:
        source = inspect.getsource(owner)
    except (OSError, TypeError):  # a class of the extension
        return []
    targets = re.findall(r"^ +(self\.\w+(?:, self\.\w+)*)(?:: [^=\n]+)? = ", source, re.MULTILINE)
    return [*inspect.get_annotations(owner), *re.findall(r"self\.(\w+)", " ".join(targets))]


def members(label, kind):
    for owner in filter(is_weirs, kind.__mro__):
        for name in {*vars(owner), *attributes(owner)}:
            member = inspect.getattr_static(kind, name, None)
            is_method = inspect.isroutine(member) and callable(getattr(kind, name))
            if not name.startswith("_"):
                yield f"{label}.{name}{signature(getattr(kind, name)) if is_method else ''}"
            elif is_method and re.fullmatch("__.+__", name) and name[2:-2] not in PLUMBING:
                yield f"{label}.{name}"


def describe(label, thing):
    if not inspect.isclass(thing):
        yield f"{label}{signature(thing) if callable(thing) else ''}"
    elif issubclass(thing, enum.Enum):
        yield from (f"{label}.{name} = {x.value}" for name, x in thing.__members__.items())
    elif issubclass(thing, BaseException):
        yield from (f"{label} is a {base.__name__}" for base in thing.__mro__[1:-3] or [Exception])
    else:
        is_made = MADE_BY_WEIR.fullmatch(label) or {"__init__", "__new__"}.isdisjoint(vars(thing))
        yield f"{label}{'' if is_made else signature(thing)}"
        yield from members(label, thing)


def main():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            print(*describe(f"{module.__name__}.{name}", getattr(module, name)), sep="\n")
    for source, place in UNNAMED.items():
        module, name = place.split(":")
        print(*describe(f"<{source}>", getattr(importlib.import_module(module), name)), sep="\n")


if __name__ == "__main__":
    main()
