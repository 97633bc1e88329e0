"""The C interface, as libabigail sees it.

It reads a library of empty functions that is made from the headers. That takes a moment where a
debug build takes minutes, and no private type can get into the record.
"""

import re
import subprocess
import tempfile
from pathlib import Path

# The one function that a user defines, and Weir calls.
PLUG_IN = "weir_plugin_operator"
SYSTEM_HEADERS = "stdarg.h", "stdbool.h", "stddef.h", "stdint.h"


def output_of(*command, **options):
    return subprocess.check_output(command, text=True, timeout=120, **options)


def headers(root):
    return sorted([*root.glob("*/include/weir/*.h"), *root.glob("tools/*/include/weir/*.h")])


def prototypes(header):
    return re.findall(r"^WEIR_API [^;]+", header.read_text(), re.MULTILINE)


def declared(paths):
    texts = (text for path in paths for text in prototypes(path))
    return {re.search(r"(\w+)\(", text)[1] for text in texts} - {PLUG_IN}


def exported(library):
    return set(output_of("nm", "-D", "--defined-only", "-j", library).split())


def _gcc(root, *flags, definitions=()):
    """With `static inline` defined away, the inline functions are exported too."""
    paths = headers(root)
    lines = [f"#include <{name}>" for name in SYSTEM_HEADERS] + ["#define static", "#define inline"]
    lines += [f"#include <weir/{path.name}>" for path in paths]
    folders = [f"-I{path.parents[1]}" for path in paths]
    source = "\n".join([*lines, *definitions])
    return output_of("gcc", "-std=c17", "-w", *folders, *flags, "-xc", "-", input=source)


def macros(root):
    """Those that have a value, which a user's program has compiled in."""
    found = re.findall(r"^#define (WEIR_\S+) (.+)", _gcc(root, "-E", "-dM"), re.MULTILINE)
    return [f"macro {name} {value}" for name, value in found]


def describe(root):
    """The functions and types, as XML."""
    definitions = [f"{text} {{}}" for path in headers(root) for text in prototypes(path)]
    # A type that no function names, such as an enum of flags, counts only if something reaches it.
    tags = r"^(?:typedef )?((?:enum|struct) weir_\w+) \{"
    for path in headers(root):
        for tag in re.findall(tags, path.read_text(), re.MULTILINE):
            definitions.append(f"{tag} *{tag.replace(' ', '_')};")
    left_out = "architecture", "corpus-path", "comp-dir-path", "show-locs", "parameter-names"
    flags = [f"--no-{what}" for what in (*left_out, "elf-needed", "write-default-sizes")]
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "libweir.so")
        _gcc(root, "-g", "-shared", "-fPIC", "-nostdlib", "-o", library, definitions=definitions)
        return output_of("abidw", *flags, library).encode()


def _abidiff(flag, *descriptions):
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("old", "new")]
        for file, description in zip(files, descriptions, strict=True):
            file.write_bytes(description)
        result = subprocess.run(
            ["abidiff", flag, *files], capture_output=True, text=True, timeout=120
        )
    assert not result.returncode & 3, result.stderr  # The other bits tell of changes.
    return result.stdout if result.returncode else ""


def changes(old, new):
    """What could break a program that was built against `old`. Empty if nothing could."""
    return _abidiff("--no-added-syms", old, new)


def differences(old, new):
    """Those, and what was added."""
    return _abidiff("--harmless", old, new)
