"""Make the reference: a page for each public name, which mkdocstrings fills from docstrings."""

import inspect
import json

from mkdocs.structure.files import File

import bayesnb as bnb
from bayesnb.results.decision import Decision
from bayesnb.results.uncertainty import Uncertainty

SECTIONS = {
    "estimators": "Models",
    "families": "Families",
    "priors": "Priors",
    "results": "Results",
}
PUBLIC = {name: getattr(bnb, name) for name in bnb.__all__}
PUBLIC |= {"Decision": Decision, "Uncertainty": Uncertainty}


def section_of(value):
    return SECTIONS[value.__module__.split(".")[1]] if inspect.isclass(value) else "Functions"


def members_of(value):
    """List what a user can call or read, inherited or not, less scikit-learn's own methods."""
    if inspect.ismodule(value):
        return list(value.__all__)
    ours = [base for base in getattr(value, "__mro__", ()) if base.__module__.startswith("bayesnb")]
    members = {name: member for base in reversed(ours) for name, member in vars(base).items()}
    return sorted(
        name
        for name, member in members.items()
        if not name.startswith(("_", "set_"))
        and name != "get_params"
        and (isinstance(member, property) or inspect.isroutine(member))
        and member.__doc__ is not None  # A call that the model refuses has none.
    )


def page_of(name, value):
    path = value.__name__ if inspect.ismodule(value) else f"{value.__module__}.{name}"
    members = members_of(value) or False  # An empty list would let every member in.
    options = {"heading_level": 1, "members": members, "inherited_members": bool(members)}
    return f"::: {path}\n    options: {json.dumps(options)}\n"


def on_files(files, config):
    looking_up = next(part["Looking up"] for part in config.nav if "Looking up" in part)
    navigation = looking_up[-1]["Reference"] = ["reference.md"]
    index = files.get_file_from_path("reference.md")
    text = index.content_string
    for section in [*SECTIONS.values(), "Functions"]:
        names = [name for name, value in PUBLIC.items() if section_of(value) == section]
        navigation.append({section: [{name: f"reference/{name}.md"} for name in names]})
        text += f"\n## {section}\n\n"
        for name in names:
            page = page_of(name, PUBLIC[name])
            files.append(File.generated(config, f"reference/{name}.md", content=page))
            summary = inspect.getdoc(PUBLIC[name]).splitlines()[0]
            text += f"- [`{name}`](reference/{name}.md): {summary}\n"
    index.content_string = text
