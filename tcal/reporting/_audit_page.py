"""What the report says and shows about an audit, for a reader who is no statistician."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial, reduce
from operator import add

from tcal._engine import bind
from tcal._results import Table, counted, listed, p_is, p_text, percent, rounded
from tcal.calibration import Audit, CalibrationByFeature
from tcal.core import name_of
from tcal.reporting._page import Draft, Report, figure, section

_MOST_FEATURES = 24
_HEADINGS = {
    "rule": "segment",
    "direction": "predictions are",
    "ratio": "actual / expected",
    "ratio_lower": "lower limit",
    "ratio_upper": "upper limit",
    "observed_lower": "lower limit",
    "observed_upper": "upper limit",
    "pvalue": "p-value",
}
_READING = (
    "Where a dot lies above its dash, predictions are too low; below it, too high. Of many "
    "groups, a few will miss their limits by chance: only the segments above allow for that."
)


def audit_report(audits: Mapping[str, Audit], title: str, notes: Sequence[str] = ()) -> Report:
    """One page for the audits of several models."""
    drafts = [draft_for(each, name if len(audits) > 1 else "") for name, each in audits.items()]
    return (reduce(add, drafts) + Draft([], [], notes)).finished(title)


def draft_for(found: Audit, model: str = "") -> Draft:
    prefix, total = f"{model}: " * bool(model), found.overall()
    outcome, is_a_mean = found.outcome, bind(found.functional, found._rows.y).is_linear
    if not is_a_mean:
        outcome += f", as {name_of(found.functional)}"
    evidence = [
        *_segments(found, prefix),
        _deciles(found, prefix, outcome),
        _features(found, prefix, outcome),
    ]
    assumptions = [
        f"The audit assumes that {found.assumptions}.",
        f"P-values allow for the search through all segments. The {percent(found.confidence)} "
        "limits do not, so a weak finding will tend to show a smaller error on new data.",
        "A feature must be known before the outcome. One that is not will be found wrong.",
        "A large p-value is a lack of evidence, and no proof that the predictions are right.",
    ]
    if not is_a_mean:
        assumptions.append(
            "Observed is a group's mean prediction after the shift that would make it right."
        )
    return Draft([prefix + each for each in _findings(found, total)], evidence, assumptions)


def _findings(found: Audit, total: CalibrationByFeature) -> Iterator[str]:
    searched = f"the prediction and {counted(len(found.features), 'feature')}"
    if found.segments:
        where = counted(len(found.segments), "segment")
        yield f"The predictions are wrong beyond chance in {where} ({p_is(found.pvalue)})."
    else:
        yield f"A search of {searched} found no error beyond chance ({p_is(found.pvalue)})."
    for each in found.segments:
        place = f"Where {each.rule}" if each.conditions else "Everywhere"
        yield (
            f"{place} ({counted(each.rows, 'row')}): {each.finding}, with "
            f"{_beside(each.observed, each.predicted)} ({p_is(each.pvalue)})."
        )
    ratio = ""
    if total.ratio is not None and total.ratio_interval is not None:
        low, high = (f"{each[0]:.3f}" for each in total.ratio_interval)
        ratio = f": actual over expected is {total.ratio[0]:.3f} ({low} to {high})"
    both = _beside(total.observed[0], total.predicted[0])
    yield f"All {counted(found.rows, 'row')} together have {both}{ratio}."


def _beside(observed: float, predicted: float) -> str:
    first, second = (rounded(each, abs(observed - predicted)) for each in (observed, predicted))
    return f"{first} observed against {second} predicted"


def _segments(found: Audit, prefix: str) -> Iterator[str]:
    if found.segments:
        yield section(
            f"{prefix}Segments",
            "The strongest evidence comes first. Segments may overlap, and each has an error that "
            "those before it do not explain.",
            tables=[_plain(found.table())],
            figures=[figure(found.plot, "The error in each segment, with its limits.")],
        )


def _deciles(found: Audit, prefix: str, outcome: str) -> str:
    deciles = found.by()
    table = deciles.table()
    kept = [name for name in table.columns if name not in ("mean_V", "lower", "upper")]
    columns = {name: table.columns[name] for name in kept}
    columns = {"prediction": columns.pop("group"), **columns}
    picture = figure(partial(deciles.plot_observed, outcome=outcome), f"By decile. {_READING}")
    heading = f"{prefix}By decile of the prediction"
    return section(heading, tables=[_plain(Table(columns))], figures=[picture])


def _features(found: Audit, prefix: str, outcome: str) -> str:
    if not found.features:
        return ""
    named = [condition.feature for each in found.segments for condition in each.conditions]
    names = [name for name in dict.fromkeys([*named, *found.features]) if name in found.features]
    rest = f" Not drawn: {listed(names[_MOST_FEATURES:])}." * (len(names) > _MOST_FEATURES)
    figures = [
        figure(partial(found.by(name).plot_observed, outcome=outcome), f"By {name}.")
        for name in names[:_MOST_FEATURES]
    ]
    return section(f"{prefix}By feature", _READING + rest, figures=figures)


def _plain(table: Table) -> Table:
    """With headings in words, and no more digits than a reader needs."""
    columns = {}
    for name, values in table.columns.items():
        if name == "pvalue":
            values = [*map(p_text, values)]
        elif name == "weight_share":
            name, values = "share", [f"{share:.1%}" for share in values]
        elif name == "rows":
            values = [f"{count:,}" for count in values]
        elif name.startswith("ratio"):
            values = [f"{ratio:.3f}" for ratio in values]
        columns[_HEADINGS.get(name, name)] = values
    return Table(columns)
