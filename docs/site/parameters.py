"""Show a docstring's parameters as they are written.

Griffe splits "a, b : type" into two entries, and gives both the default of the first.
"""

import re

import griffe

SECTION = re.compile(r"^Parameters\n-+\n(.*?)(?:\n\n(?=\S)|\Z)", re.MULTILINE | re.DOTALL)


class AsWritten(griffe.Extension):
    def on_object(self, *, obj, **_):
        written = obj.docstring and SECTION.search(obj.docstring.value)
        if not written:
            return
        section = next(each for each in obj.docstring.parsed if each.kind.value == "parameters")
        descriptions = {parameter.name: parameter.description for parameter in section.value}
        section.value = [
            griffe.DocstringParameter(
                names, annotation=kind or None, description=descriptions[names.split(",")[0]]
            )
            for names, kind in re.findall(r"^(\w[\w, ]*?)(?: : (.*))?$", written[1], re.MULTILINE)
        ]
