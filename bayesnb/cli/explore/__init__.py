"""`bayesnb explore`: one page that holds every answer its controls can ask for."""

import warnings
from importlib.resources import files
from itertools import chain
from pathlib import Path
from typing import Any

import jinja2

from bayesnb import __version__
from bayesnb.cli.console import cell_text, progress, say
from bayesnb.cli.explore.answers import CI_PROB, COSTS, Answers, opening
from bayesnb.cli.explore.lesson import STRENGTHS, Lesson
from bayesnb.cli.explore.parameters import Parameters
from bayesnb.cli.explore.sources import credit_lesson, file_lesson
from bayesnb.cli.output import check_output
from bayesnb.support.atomic import replacing

LISTED_TRAINING_ROWS = 20


def run_explore(data: Path | None, target: str | None, out: Path, **options: Any) -> None:
    check_output(out, data)
    lesson = file_lesson(data, target, **options) if data and target else credit_lesson()
    page = _render(_contents(lesson))
    with replacing(out) as file:
        file.write(page.encode("utf-8"))
    say(f"Wrote {out}. Open it in any browser; it needs no network.")


def _contents(lesson: Lesson) -> dict[str, Any]:
    # The page itself explains what the library warns of here, such as a row that MLE rules out.
    with warnings.catch_warnings(action="ignore"), progress("Working out the answers") as advance:
        models = [[lesson.fit(size, s) for s in STRENGTHS] for size in lesson.sizes]
        answers, fits = Answers(lesson.rows), []
        for of_size in models:
            fits.append([{"answers": answers.of(model)} for model in of_size])
            advance(len(fits) / len(models))
        start = opening(lesson, fits, answers)
        first = models[start["size"]][start["strength"]]
        parameters = Parameters(lesson, first, start["costly"])
        for fit, model in zip(chain(*fits), chain(*models), strict=True):
            fit["parameters"] = parameters.of(model)
    listed = lesson.X.iloc[:LISTED_TRAINING_ROWS]
    return {
        "source": cell_text(lesson.source),
        "target": cell_text(lesson.target),
        "notes": lesson.notes,
        "classes": list(map(cell_text, lesson.classes)),
        "columns": list(map(cell_text, lesson.X.columns)),
        "sizes": lesson.sizes,
        "strengths": STRENGTHS,
        "costs": COSTS,
        "classCounts": [lesson.class_counts(size) for size in lesson.sizes],
        "choices": lesson.choices and [list(map(cell_text, each)) for each in lesson.choices],
        "rows": [list(map(cell_text, row)) for row in lesson.rows.to_numpy(object)],
        "truths": list(map(cell_text, lesson.truths)),
        "training": [
            list(map(cell_text, [label, *row]))
            for label, row in zip(lesson.y, listed.to_numpy(object), strict=False)
        ],
        "clues": list(answers.clues),
        "decisions": list(answers.decisions),
        "parameters": parameters.described(),
        "parametersOfRow": parameters.of_row,
        "curves": parameters.curves,
        "fits": fits,
        "opening": start,
    }


def _render(contents: dict[str, Any]) -> str:
    def read(name: str) -> str:
        return files(__package__).joinpath(name).read_text(encoding="utf-8")

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(read), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.get_template("page.html").render(
        lesson=contents, interval=f"{CI_PROB:.0%}", version=__version__
    )
