"""Make the reference: a page for each public name, which mkdocstrings fills from docstrings."""

import inspect
import json

import bayesnb as bnb
from bayesnb.decide import Decision
from bayesnb.uncertainty import Uncertainty

SECTIONS = {
    "estimators": "Models",
    "families": "Families",
    "priors": "Priors",
    "decide": "Results",
    "uncertainty": "Results",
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


def reference_pages(index):
    """Return each page by its path under docs/, given the opening text of their index."""
    pages, navigation = {}, "- [Reference](../reference.md)\n"
    for section in dict.fromkeys([*SECTIONS.values(), "Functions"]):
        index += f"\n## {section}\n\n"
        navigation += f"- {section}\n"
        for name, value in PUBLIC.items():
            if section_of(value) == section:
                pages[f"docs/reference/{name}.md"] = page_of(name, value)
                summary = inspect.getdoc(value).splitlines()[0]
                index += f"- [`{name}`](reference/{name}.md): {summary}\n"
                navigation += f"    - [{name}]({name}.md)\n"
    return pages | {"docs/reference.md": index, "docs/reference/SUMMARY.md": navigation}
