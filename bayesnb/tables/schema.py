"""The columns that a model was fitted on, and how later input is matched to them."""

from dataclasses import dataclass, field

from bayesnb.support.checks import listed
from bayesnb.support.numerics import Array
from bayesnb.tables.table import Column, Columns, Table


@dataclass(frozen=True, eq=False)
class Schema:
    """The training columns, why some are dropped, and why "auto" chose as it did for others."""

    columns: Columns
    named: bool
    token_rows: bool = False
    dropped: dict[Column, str] = field(default_factory=dict)
    reasons: dict[Column, str] = field(default_factory=dict)
    deciles: dict[Column, Array] = field(default_factory=dict)

    def match(self, table: Table, model: str, one_text: bool = False) -> Table:
        """Match frames by name, and the rest by position. `one_text` admits bare texts."""
        if table.columns == self.columns:
            return table
        if table.named and self.named:
            given, known = set(table.columns), set(self.columns)
            absent = [c for c in self.columns if c not in given and c not in self.dropped]
            extra = [c for c in table.columns if c not in known]
            faults = [f"lacks the column(s) {listed(absent)}"] if absent else []
            faults += [f"has the unknown column(s) {listed(extra)}"] if extra else []
            if faults:
                hint = " Give None for a cell that is empty." if absent and not extra else ""
                raise ValueError(f"X {' and '.join(faults)}.{hint}")
            return table
        if len(table.columns) == len(self.columns):
            return table.renamed(self.columns)
        used = tuple(column for column in self.columns if column not in self.dropped)
        if table.documents and one_text and len(used) == 1:
            return table.renamed(used)
        raise ValueError(
            f"X has {len(table.columns)} features, but {model} is expecting "
            f"{len(self.columns)} features as input: {listed(self.columns)}."
        )
