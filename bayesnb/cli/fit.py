"""`bayesnb fit`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.cli.catalogue import MODELS, new_model
from bayesnb.cli.checksum import Checksum
from bayesnb.cli.console import note, progress, say
from bayesnb.cli.findings import findings
from bayesnb.cli.output import check_output
from bayesnb.cli.reading.files import ReadingOptions
from bayesnb.cli.sample import Sample
from bayesnb.cli.show import describe
from bayesnb.cli.training import plan_training
from bayesnb.estimators.access import adopt, attach_notes, read_rows, state_of
from bayesnb.families.binned import Binned
from bayesnb.models.deciles import with_deciles
from bayesnb.support.checks import shown
from bayesnb.tables.target import labelled_rows


def run_fit(
    data: Path,
    target: str,
    out: Path,
    model_name: str,
    estimate: str,
    families: Sequence[str],
    drop: Sequence[str],
    **reading: Any,
) -> None:
    if estimate != "bayes" and not MODELS[model_name].takes_estimate:
        raise ValueError(f"--model {model_name} is always fully Bayesian. Leave out --estimate.")
    check_output(out, data)
    options = ReadingOptions(**reading)
    plan = plan_training(data, target, families, drop, options)
    model = new_model(model_name, plan.features(model_name), estimate)
    sample, checksum = Sample(plan.frames.survey.rows), Checksum()
    batches = checksum.reading(sample.reading(plan.frames.labelled("Learning")))
    # Whatever is chosen from the first batch, such as cuts or a graph, needs every row in it.
    binned = any(isinstance(choice, Binned) for choice in plan.choices.values())
    if model_name == "naive" and not binned and not plan.automatic:
        for X, y, _ in batches:
            model.partial_fit(X, y)
        # Batches leave no deciles, at which the scorecard lists numbers.
        X, y, _ = sample.rows()
        adopt(model, with_deciles(state_of(model), *labelled_rows(read_rows(model, X), y, None)))
    else:
        frames, labels = zip(*((X, y) for X, y, _ in batches), strict=True)
        with progress("Learning"):
            model.fit(pd.concat(frames, ignore_index=True), np.concatenate(labels))
    notes = {"named": plan.named, "dropped": plan.dropped, "missing": tuple(options.missing)}
    attach_notes(
        model, {"target": plan.target, **plan.layout, **notes, "learned": (checksum.text,)}
    )
    model.save(out)
    describe(model)
    if len(model.classes_) == 1:
        note(f"{shown(plan.target)} has one class, so the model will predict nothing else.")
    say(f"Saved {out}.")
    for line in findings(model, sample, plan):
        say(line)
