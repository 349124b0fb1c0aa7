"""The user's labels of groups, as numbers that hold from batch to batch."""

from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesnb.support.checks import shown
from bayesnb.support.numerics import Array
from bayesnb.tables.spelling import level_key
from bayesnb.tables.target import Target, as_labels


def read_groups(groups: Any, n_rows: int) -> tuple[Array, list[bytes]]:
    """Give each row's position among the distinct labels, and those. 7, 7.0 and "7" are one."""
    values = as_labels(groups)
    values = values[:, 0] if values.shape == (n_rows, 1) else values
    if values.shape != (n_rows,):
        got = f"shape {values.shape}" if values.ndim else f"{shown(groups)}. Pass the column itself"
        raise ValueError(f"groups needs a label for each of X's {n_rows} rows; got {got}.")
    codes, distinct = pd.factorize(values)
    labels = pd.Index(distinct).tolist()
    blank = np.array([*(isinstance(x, str) and not x.strip() for x in labels), True])[codes]
    if blank.any():
        raise ValueError(
            f"groups has no label for row {blank.argmax()}. If it belongs with no other row, give "
            "it a label of its own."
        )
    keys = (level_key(label) for label in labels)
    texts = [str(int(key) if isinstance(key, float) and key.is_integer() else key) for key in keys]
    alike, spellings = pd.factorize(np.array(texts, object), sort=True)
    return alike[codes], [text.encode(errors="surrogatepass") for text in spellings]


@dataclass(frozen=True, eq=False)
class GroupIndex:
    """The groups met so far, by salted hashes, so that a model file holds none of their labels.

    A group's number is the position of its hash in `digests`. Groups that have no label, such as
    near copies, get negative numbers.

    `sizes` counts each group's rows so far, and `likeness` is their intraclass correlation. Until
    a batch shows otherwise, a group's rows are taken for copies.
    """

    salt: bytes = b""
    digests: Array = field(default_factory=lambda: np.zeros(0, np.uint64))
    sizes: Array = field(default_factory=lambda: np.zeros(0))
    likeness: float = 1.0

    @property
    def design_effect(self) -> float:
        """How many rows of a typical group say as much as one independent row."""
        return float(max(1.0, self.sizes.mean()) ** self.likeness)

    def numbering(self, codes: Array, labels: list[bytes], target: Target) -> tuple[Self, Target]:
        """Give an index that knows these labels too, and the target with their numbers."""
        # The first batch makes the salt, so that equal fits give equal files.
        salt = self.salt or blake2b(b"\0".join(labels), digest_size=16).digest()
        hashes = (blake2b(label, digest_size=8, salt=salt).digest() for label in labels)
        digests = np.frombuffer(b"".join(hashes), "<u8")[codes]
        # Folds take the groups in turn, so this order gives each fold its share of every class.
        every = pd.unique(np.append(self.digests, digests[np.lexsort([digests, target.codes])]))
        sizes = np.append(self.sizes, np.zeros(len(every) - len(self.sizes)))
        index = replace(self, salt=salt, digests=every, sizes=sizes)
        return index, replace(target, groups=pd.Index(every).get_indexer(digests))

    def counting(self, target: Target, likeness: float | None) -> tuple[Self, float]:
        """Count a batch. Also give the share of its effective size that is new information."""
        assert target.groups is not None
        new = np.bincount(target.groups[target.groups >= 0], minlength=len(self.sizes))
        likeness = self.likeness if likeness is None else likeness

        def effective(sizes: Array) -> float:
            return (sizes[sizes > 0] ** (1 - likeness)).sum()

        added = effective(self.sizes + new) - effective(self.sizes)
        share = added / effective(new) if new.any() else 1.0
        return replace(self, sizes=self.sizes + new, likeness=likeness), share


def joined_groups(earlier: Target, later: Target) -> Array | None:
    """Number the groups of two batches. Only those that the user labelled can be in both."""
    if earlier.groups is None and later.groups is None:
        return None
    first, second = (
        -1 - t.group_codes() if t.groups is None else t.groups for t in (earlier, later)
    )
    return np.append(first, np.where(second < 0, second + first.min(initial=0), second))
