"""Draw the tutorials' pictures by running their examples: python docs/images/tutorials.py"""

import re
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

DOCS = Path(__file__).resolve().parents[1]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PICTURE = re.compile(r"\]\((images/.+?)\)")

for page in ["credit-scoring.md", "comparing-estimates.md", "first-lesson.md"]:
    text, names = (DOCS / page).read_text(encoding="utf-8"), {}
    pictures = iter(PICTURE.findall(text))
    with TemporaryDirectory() as folder, chdir(folder):
        for code in EXAMPLE.findall(text):
            exec(code, names)
            if "ax" in names:
                names.pop("ax").figure.savefig(DOCS / next(pictures), dpi=80)
