"""How rows depend on each other: what users declare, and its checked form."""

from typing import Any, TypeAlias

import attrs
import numpy as np

from tcal._data._columns import group_codes
from tcal.core import Indices, InputError


@attrs.frozen
class Serial:
    """Rows are in time order, and neighbours may be correlated.

    Give one of these, or neither to have the number of lags chosen from the data:

    - `horizon`: the forecasts were made this many rows ahead, so their errors may be correlated in
      any way up to lag `horizon` − 1, and not beyond. With 1, the rows count as uncorrelated.
    - `lags`: Newey and West's estimate, with Bartlett weights on this many lags.

    >>> Serial(horizon=5)
    Serial(lags=None, horizon=5)
    """

    lags: int | None = None
    horizon: int | None = attrs.field(default=None, kw_only=True)

    def __attrs_post_init__(self) -> None:
        for name, value, least in (("lags", self.lags, 0), ("horizon", self.horizon, 1)):
            if value is not None and (not isinstance(value, int | np.integer) or value < least):
                raise InputError(
                    f"{name} must be a whole number of at least {least}, but is {value!r}."
                )
        if self.lags is not None and self.horizon is not None:
            raise InputError("Serial takes lags or a horizon, not both. The horizon sets the lags.")


@attrs.frozen(eq=False)
class Clustered:
    """Rows that share one of `ids` may depend on each other in any way; others are independent.

    With `other_ids`, such as dates beside firms, so may rows that share one of those.

    >>> Clustered(["a", "a", "b", "b"], [2020, 2021, 2020, 2021])
    Clustered()
    """

    ids: Any = attrs.field(repr=False)
    other_ids: Any = attrs.field(default=None, repr=False)


Dependence: TypeAlias = Serial | Clustered


def id_columns(dependence: object) -> dict[str, Any]:
    """The columns that a declaration holds, by their argument's name."""
    if not isinstance(dependence, Clustered):
        return {}
    others = {} if dependence.other_ids is None else {"other_ids": dependence.other_ids}
    return {"ids": dependence.ids, **others}


@attrs.frozen(eq=False)
class Links:
    """A declared dependence among checked rows. The default is none."""

    serial: Serial | None = None
    clusters: tuple[Indices, ...] = ()
    """For each way of clustering, every row's cluster, numbered from 0 without gaps."""

    @classmethod
    def of(cls, dependence: object, kept: Indices | None) -> "Links":
        if dependence is None or isinstance(dependence, Serial):
            return cls(dependence)
        if not (columns := id_columns(dependence)):
            raise InputError(
                f"dependence must be None, Serial(...) or Clustered(ids), but is {dependence!r}."
            )
        return cls(None, tuple(_codes(name, ids, kept) for name, ids in columns.items()))

    @property
    def declared(self) -> bool:
        return self.serial is not None or bool(self.clusters)

    @property
    def independent(self) -> bool:
        """Whether the variance of a sum is the sum of the rows' variances."""
        if self.serial is None:
            return not self.clusters
        return self.serial.horizon == 1 or self.serial.lags == 0

    @property
    def description(self) -> str:
        """The assumption in words."""
        counts = [int(codes.max()) + 1 for codes in self.clusters]
        if len(counts) == 2:
            return f"rows that share no cluster, of {counts[0]} and of {counts[1]}, are independent"
        if counts:
            return f"the {counts[0]} clusters are independent"
        if self.serial is None:
            return "rows are independent"
        if self.independent:
            return "rows are in time order, with errors that are not correlated"
        if self.serial.horizon is not None:
            return (
                f"rows are in time order, with no correlation beyond lag {self.serial.horizon - 1}"
            )
        within = "" if self.serial.lags is None else f" within {self.serial.lags} lags"
        return f"rows are in time order, with correlation that fades{within}"

    def take(self, rows: Indices) -> "Links":
        """Among some of the rows. What leaves them one cluster can tell nothing, and is dropped."""
        ways = (np.unique(codes[rows], return_inverse=True)[1] for codes in self.clusters)
        return Links(self.serial, tuple(codes for codes in ways if codes.any()))

    def as_declared(self, kept: Indices, given: int) -> Dependence | None:
        """The declaration for the `given` rows, of which these are the `kept` ones."""
        if not self.clusters:
            return self.serial
        ids = np.zeros((len(self.clusters), given), np.intp)
        ids[:, kept] = self.clusters
        return Clustered(*ids)


def _codes(name: str, ids: Any, kept: Indices | None) -> Indices:
    codes, _ = group_codes(name, ids)
    if (codes < 0).any():
        row = int(np.argmax(codes < 0))
        raise InputError(f"{name} has a missing value in row {row}. Give every row a cluster.")
    if kept is not None:
        codes = np.unique(codes[kept], return_inverse=True)[1]
    if codes.max() == 0:
        raise InputError(f"{name} holds one cluster only. A variance needs at least two.")
    return codes
