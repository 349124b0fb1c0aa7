"""List the public interface of whichever bayesnb is imported. As a script, print it as JSON.

At each release, save the output as `project/releases/VERSION.json`. Those files are never edited.
"""

import dataclasses
import inspect
import json

import click

import bayesnb as bnb
from bayesnb.cli import main


def arguments(function):
    """Spell a signature as Python does, with "=" standing for any default."""
    spelled = []
    for each in inspect.signature(function).parameters.values():
        if each.kind is each.KEYWORD_ONLY and not any(word[0] == "*" for word in spelled):
            spelled.append("*")
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        ending = "/" * (each.kind is each.POSITIONAL_ONLY) + "=" * (each.default is not each.empty)
        spelled.append(stars + each.name + ending)
    return " ".join(word for word in spelled if word not in ("self", "self/"))


def members(kind):
    """What a class offers, less what it only inherits from other libraries."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("bayesnb")]
    names = {name for base in ours for name in vars(base)}
    if dataclasses.is_dataclass(kind):
        names |= {each.name for each in dataclasses.fields(kind)}
    for name in sorted(names):
        # scikit-learn writes the set_*_request methods.
        if not name.startswith("_") and not name.endswith("_request"):
            member = getattr(kind, name, None)
            yield name, arguments(member) if inspect.isroutine(member) else None


def python_names():
    exported = {name: getattr(bnb, name) for name in bnb.__all__}
    for prefix, module in list(exported.items()):
        if inspect.ismodule(module):
            exported |= {f"{prefix}.{name}": getattr(module, name) for name in module.__all__}
    for name, value in exported.items():
        yield name, arguments(value) if callable(value) else None
        if inspect.isclass(value):
            yield from ((f"{name}.{member}", spelled) for member, spelled in members(value))


def result_names():
    model = bnb.NaiveBayes().fit([[0], [1]], [0, 1])
    results = {
        "predict_uncertainty": model.predict_uncertainty([[0]], draws=2),
        "decide": model.decide([[0]], [[0, 1], [1, 0]]),
    }
    for call, result in results.items():
        yield from ((f"{call}().{name}", spelled) for name, spelled in members(type(result)))


def command_line():
    for name, command in {"": main, **main.commands}.items():
        prefix = f"$ bayesnb {name}".strip()
        places = [each for each in command.params if isinstance(each, click.Argument)]
        yield prefix, " ".join(f"{n}{'=' * (not p.required)}" for n, p in enumerate(places, 1))
        for option in (each for each in command.params if isinstance(each, click.Option)):
            for flag in option.opts + option.secondary_opts:
                value = "" if option.is_flag else " VALUE" + "..." * option.multiple
                yield f"{prefix} {flag}{value}", "required" if option.required else "required="
                for choice in getattr(option.type, "choices", ()):
                    yield f"{prefix} {flag} {choice}", None


def interface():
    return dict([*python_names(), *result_names(), *command_line()])


if __name__ == "__main__":
    print(json.dumps(interface(), indent=0, sort_keys=True))
