"""The audit: a test of E[V | X, z] = 0 that says for which rows it fails."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import (
    Dependence,
    OutcomesLike,
    Rows,
    TypedColumn,
    as_column,
    check_rows,
    column_names,
)
from tcal._engine import LossLike, check_functional, functional_of
from tcal._inference import Cells, Subsets
from tcal._results import Table, Tabular, counted, p_is, percent
from tcal.calibration._binned import Binned
from tcal.calibration._by_feature import CalibrationByFeature, calibration_by_of
from tcal.calibration._features import BinsLike, features_in, kept_columns
from tcal.calibration._observed import ABOUT_THE_RATIO, Observed, observed_in
from tcal.calibration._search import Finding, Search, Tally, rows_in
from tcal.calibration._segment import Segment
from tcal.calibration._sharpen import sharpened
from tcal.core import Array, IdentificationFunction, InputError, Mask, as_number, name_of, suggest
from tcal.plotting import draw_segments

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_SEGMENTS = 8
_MOST_FEATURES = 300


@attrs.frozen(eq=False, repr=False)
class Audit(Tabular):
    """`pvalue` tests that V averages zero given the `features` and the prediction.

    `segments` holds those with a p-value of at most 1 − `confidence`, the strongest first. Each
    shows an error that those before it do not explain. `statistic` is the first one's normal score.
    """

    functional: IdentificationFunction
    statistic: float
    pvalue: float
    segments: tuple[Segment, ...]
    confidence: float
    assumptions: str
    outcome: str
    """The name of y."""
    _rows: Rows
    _columns: Mapping[str, TypedColumn]
    """The features, and then the prediction."""

    @property
    def rows(self) -> int:
        return len(self._rows)

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(self._columns)[:-1]

    def by(self, *features: str, bins: BinsLike = 10) -> CalibrationByFeature:
        """`calibration_by` for these features, or without any for the prediction."""
        if unknown := [name for name in features if name not in self._columns]:
            raise InputError(
                f"There is no feature {unknown[0]!r}.{suggest(unknown[0], [*self._columns])}"
            )
        columns = {name: self._columns[name] for name in features or [*self._columns][-1:]}
        return self._by(columns, bins)

    def overall(self) -> CalibrationByFeature:
        """`calibration_by` with all rows in one group."""
        return self._by({"all rows": np.ones(self.rows, bool)}, 1)

    def _by(self, columns: Mapping[str, Any], bins: BinsLike) -> CalibrationByFeature:
        rows, confidence = self._rows, self.confidence
        return calibration_by_of(
            self.functional, rows, rows["z"], columns, bins=bins, confidence=confidence
        )

    def table(self) -> Table:
        def each(field: str) -> list[Any]:
            return [getattr(segment, field) for segment in self.segments]

        columns: dict[str, Any] = {name: each(name) for name in ("rule", "rows", "direction")}
        columns |= self._seen.columns() | {"pvalue": each("pvalue")}
        return Table(columns, self._title, [ABOUT_THE_RATIO] * self._seen.relative + self._notes)

    def __repr__(self) -> str:
        return "\n".join([self._title, *(f"  {each}" for each in self.segments), *self._notes])

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each segment's error with its limits."""
        seen = self._seen
        errors = np.array([seen.observed, seen.lower, seen.upper]) - seen.predicted
        names = [f"{each.rule} ({counted(each.rows, 'row')})" for each in self.segments]
        title = f"Audit: {p_is(self.pvalue)}"
        return draw_segments(
            ax, names, seen.ratios if seen.relative else errors, seen.relative, title
        )

    @property
    def _seen(self) -> Observed:
        values = [(each.predicted, each.observed, *each.interval) for each in self.segments]
        predicted, observed, lower, upper = np.reshape(values, (-1, 4)).T
        relative = any(each.ratio is not None for each in self.segments)
        return Observed(predicted, observed, lower, upper, relative)

    @property
    def _title(self) -> str:
        scope = f"{counted(self.rows, 'row')} and {counted(len(self.features), 'feature')}"
        return f"Audit for {name_of(self.functional)} of {scope}: {p_is(self.pvalue)}"

    @property
    def _notes(self) -> list[str]:
        first = "No segment stands out from chance."
        if self.segments:
            first = f"P-values allow for the search; the {percent(self.confidence)} limits do not."
        return [first, f"Assumes that {self.assumptions}."]


def audit(
    y: ArrayLike,
    z: ArrayLike,
    X: Any,
    functional: LossLike,
    *,
    weights: ArrayLike | None = None,
    dependence: Dependence | None = None,
    outcomes: OutcomesLike | None = None,
    confidence: float = 0.95,
) -> Audit:
    """Search the features and the prediction for segments where V does not average zero.

    The search covers ranges of numbers and dates, sets of categories and missing values, alone and
    in pairs, and its p-values allow for all of that.

    Args:
        y: The outcomes.
        z: The predictions, made without these outcomes.
        X: A table or a matrix of at most 300 features, of any type and with any gaps.
        functional: A name such as "quantile:0.9", a function V(z, y), or a loss.
        weights: Case weights, or the exposures of rates.
        dependence: `Serial(...)` or `Clustered(...)`. Without it, rows are independent.
        outcomes: The values that y can take, as for `calibration_test`.
        confidence: Of the limits. Segments are listed if p ≤ 1 − `confidence`.

    Returns:
        The p-value, and up to eight segments, the strongest first.

    >>> age = np.arange(2000) % 50 + 18
    >>> y = (np.arange(2000) // 50 % 10 < np.where(age < 25, 4, 2)) * 1.0
    >>> audit(y, np.full(2000, 0.2), {"age": age}, "mean").segments[0].rule
    'age < 25'
    """
    functional = functional_of(functional)
    rows = check_rows(
        y,
        {"z": z},
        untouched={} if X is None else {"X": X},
        weights=weights,
        dependence=dependence,
    ).declaring(outcomes)
    check_functional(functional, rows, "z")
    features = features_in(rows.others.get("X"), y)
    found = audit_of(functional, rows, rows["z"], features, confidence=confidence)
    return attrs.evolve(found, outcome=" and ".join(column_names(y) or [found.outcome]))


def audit_of(
    functional: IdentificationFunction,
    rows: Rows,
    z: Array,
    features: Mapping[str, Any],
    jacobian: Array | None = None,
    density: Array | None = None,
    *,
    confidence: float = 0.95,
) -> Audit:
    """The audit of checked predictions.

    `features` maps names to columns, with either all given rows or those that `rows` kept. If z was
    fitted to these rows, pass the `jacobian` and the `density` as to `calibration_test_of`.
    """
    confidence = as_number("confidence", confidence, 0, 1)
    if len(features) > _MOST_FEATURES:
        raise InputError(
            f"X has {len(features):,} columns, and an audit takes at most {_MOST_FEATURES}, as it "
            "searches every pair. Choose the features that matter."
        )
    prediction = "prediction"
    while prediction in features:
        prediction = f"the {prediction}"
    rows = attrs.evolve(rows, columns={"z": z})
    columns = {name: column.detached() for name, column in kept_columns(features, rows).items()}
    rows = rows.detached()
    columns[prediction] = as_column("z", rows["z"])
    binned = [Binned.of(name, column.by_label()) for name, column in columns.items()]
    scores = Subsets.of(functional, rows, z, jacobian, density)
    search = Search.of(scores, [each for each in binned if len(each) > 1])
    first = search.strongest()
    segments = []
    for found, inside in _in_turn(search, first, 1 - confidence):
        order = np.append(np.flatnonzero(inside), np.flatnonzero(~inside))
        cells = Cells(order, np.unique([0, count := np.count_nonzero(inside), len(z)]))
        seen = observed_in(functional, rows, z, cells, confidence)
        segments.append(
            Segment(
                tuple(search.features[k].condition(found.box[k]) for k in sorted(found.box)),
                "too high" if found.score > 0 else "too low",
                found.pvalue,
                int(count),
                float(seen.predicted[0]),
                float(seen.observed[0]),
                (float(seen.lower[0]), float(seen.upper[0])),
                confidence,
                seen.relative,
                prediction,
            )
        )
    return Audit(
        functional,
        abs(first.score),
        first.pvalue,
        tuple(segments),
        confidence,
        scores.assumptions,
        "outcome",
        rows,
        columns,
    )


def _in_turn(search: Search, found: Finding, level: float) -> Iterator[tuple[Finding, Mask]]:
    """Sharpened findings with their rows, each in what those before it leave unexplained."""
    rest, masks = search.scores, list[Mask]()
    while found.pvalue <= level:
        coarse = rows_in(found.box, search.features, len(rest.left))
        side = 1 if found.score > 0 else -1
        box = sharpened(search.features, Tally.around(rest, coarse), found.box, side)
        inside = rows_in(box, search.features, len(rest.left))
        if not _shows(inside, found, [search.scores, rest]):
            box, inside = found.box, coarse
        yield found._replace(box=box), inside
        masks.append(inside)
        if len(masks) == _MOST_SEGMENTS:
            return
        rest = search.scores.without(masks)
        following = search.strongest(rest)
        found = following._replace(surprise=min(following.surprise, found.surprise))


def _shows(inside: Mask, found: Finding, scores: Sequence[Subsets]) -> bool:
    """Whether the sharpened box keeps the error. It was chosen by rough scores alone."""
    return all(each.score(inside) / found.score > 0.8 for each in scores)
