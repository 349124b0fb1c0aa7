"""No package uses a name with a leading underscore that belongs to another."""

import ast
from collections import defaultdict
from pathlib import Path

import bayesnb

ROOT = Path(bayesnb.__file__).parent
# Names are matched by spelling, and these are attributes of Numba's and of a named tuple's.
FOREIGN = {("support/kernels.py", "_cache"), ("diagnose/__init__.py", "_fields")}


def is_private(name):
    return name[0] == "_" and name[-2:] != "__"


def definitions(tree):
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                yield name
            case ast.Name(id=name, ctx=ast.Store()):
                yield name
            case ast.Attribute(value=ast.Name(id="self"), attr=name, ctx=ast.Store()):
                yield name


def trespasses(sources):
    """Take {"package/file": text}, and list each use of a name that only other packages define."""
    trees = {path: ast.parse(text) for path, text in sources.items()}
    owners = defaultdict(set)
    for path, tree in trees.items():
        for name in definitions(tree):
            owners[name].add(path.split("/")[0])
    for path, tree in trees.items():
        package = path.split("/")[0]
        for node in ast.walk(tree):
            match node:
                case ast.ImportFrom(module=str(module)) if module.startswith("bayesnb."):
                    used = [(alias.name, {module.split(".")[1]}) for alias in node.names]
                case (
                    ast.Attribute(attr=name)
                    | ast.Call(
                        func=ast.Name(id="getattr" | "setattr" | "hasattr"),
                        args=[_, ast.Constant(value=name), *_],
                    )
                ):
                    used = [(name, owners[name])]
                case _:
                    continue
            for name, homes in used:
                if (
                    is_private(name)
                    and homes
                    and package not in homes
                    and (path, name) not in FOREIGN
                ):
                    yield f"{path}:{node.lineno} {name}"


def test_no_private_name_is_used_across_packages():
    paths = sorted(ROOT.rglob("*.py"))
    sources = {path.relative_to(ROOT).as_posix(): path.read_text("utf-8") for path in paths}
    assert list(trespasses(sources)) == []


def test_imports_attributes_and_getattr_are_all_seen():
    uses = "from bayesnb.a.home import _f\nx._f()\ngetattr(x, '_f')"
    found = trespasses({"a/home": "def _f(): ...", "a/near": uses, "b/far": uses})
    assert sorted(found) == ["b/far:1 _f", "b/far:2 _f", "b/far:3 _f"]
