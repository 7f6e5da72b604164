"""A formula's columns, through formulaic.

Left to itself, formulaic drops rows with gaps and predicts the base level for one that it has not
seen. So each factor is checked here as it is evaluated, before any column is built.
"""

import math
import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np

from tcal._data._columns import TypedColumn, as_column
from tcal._data._factors import Column, complete, places_in
from tcal.core import MOST_PARAMETERS, InputError, import_extra

_ALL_COLUMNS = re.compile(r"(?<![\w.)\]])\.(?![\w.])")


def has_intercept(formula: str) -> bool:
    """Whether a formulaic right-hand side keeps its intercept. It raises if `formula` is none.

    Args:
        formula: The right-hand side, such as "a + b".

    Returns:
        False if the formula removes the intercept.

    >>> has_intercept("a + b"), has_intercept("a - 1")
    (True, False)
    """
    return "1" in map(str, _parsed(formula, ["x"]))


def columns_used(formula: str, names: Iterable[str]) -> list[str]:
    """Those that the formula mentions, other than as a function or a keyword."""
    if _ALL_COLUMNS.search(re.sub(r"`[^`]*`|'[^']*'|\"[^\"]*\"", "", formula)):
        return list(names)
    around = r"(?<![\w.]){}(?![\w(]|\s*=[^=])"
    return [name for name in names if re.search(around.format(re.escape(name)), formula)]


def as_meant(formula: str, name: str, values: Any, column: Column) -> Column:
    """Booleans as they came, and integers too where they are levels. Others could overflow."""
    if isinstance(column, TypedColumn):
        return column
    own: Any = np.asarray(values).reshape(len(column))
    levels = own.dtype.kind in "iu" and re.search(rf"\bC\(\s*`?{re.escape(name)}`?\s*[,)]", formula)
    return own.astype(np.int64) if levels else own if own.dtype.kind == "b" else column


def learn(
    formula: str, columns: Mapping[str, Column], rows: int, *, intercept: bool
) -> tuple[Any, Any, list[dict[str, TypedColumn]]]:
    """The specification to keep, its sparse matrix, and the factors of each term that has some."""
    terms = _parsed(formula if intercept else f"{formula} - 1", list(columns))
    matrix, factors = _built(terms, columns, rows, None)
    for name, column in factors.items():  # `levels=` may have left some out
        if name in (states := matrix.model_spec.encoder_state):
            places_in(states[name][1]["categories"], name, column)
    crossed = ({f.expr: factors[f.expr] for f in t.factors if f.expr in factors} for t in terms)
    return matrix.model_spec, matrix.__wrapped__, [each for each in crossed if each]


def apply(specification: Any, columns: Mapping[str, Column], rows: int) -> Any:
    return _built(specification.formula, columns, rows, specification)[0].__wrapped__


def _parsed(formula: object, names: list[str]) -> Any:
    formulaic = import_extra("formulaic", "formulas")
    if not isinstance(formula, str):
        raise InputError(f"formula must be text such as 'C(age) * sex', but is {formula!r:.100}.")
    try:
        terms = formulaic.Formula(formula, _context={"__formulaic_variables_available__": names})
    except (formulaic.errors.FormulaicError, SyntaxError) as error:
        raise InputError(f"The formula {formula!r} cannot be read: {_plain(error)}") from None
    if not isinstance(terms, formulaic.formula.SimpleFormula):
        raise InputError(
            f"formula must be a right-hand side alone, without ~ or |, but is {formula!r}. "
            "The outcomes are passed as y."
        )
    return terms


def _built(
    terms: Any, columns: Mapping[str, Column], rows: int, known: Any
) -> tuple[Any, dict[str, TypedColumn]]:
    formulaic, pandas = (import_extra(name, "formulas") for name in ("formulaic", "pandas"))
    series = {
        name: pandas.Categorical.from_codes(each.codes, each.labels, ordered=each.ordered)
        if isinstance(each, TypedColumn)
        else each
        for name, each in columns.items()
    }
    builder = _checking_builder()(pandas.DataFrame(series, index=range(rows)))
    builder.terms, builder.factors = terms, {}
    builder.states = known.encoder_state if known else {}
    options = {} if known else {"output": "sparse", "na_action": "ignore"}
    try:
        with np.errstate(all="ignore"):
            return builder.get_model_matrix(known or terms, **options), builder.factors
    except InputError:
        raise
    except (formulaic.errors.FormulaicError, ValueError, TypeError) as error:
        raise InputError(f"The formula cannot be applied to X: {_plain(error)}") from None


@cache
def _checking_builder() -> Any:
    base: Any = import_extra("formulaic.materializers", "formulas").PandasMaterializer

    class Checking(base):  # type: ignore[misc]
        INTERFACE_EXPLICIT_OVERRIDES = False

        def _evaluate_factor(self, factor: Any, spec: Any, drop_rows: Any) -> Any:
            found, name = super()._evaluate_factor(factor, spec, drop_rows), factor.expr
            if found.metadata.kind.value == "categorical" and name not in self.factors:
                column = self.factors[name] = as_column(name, found.values.__wrapped__)
                if name in self.states:
                    places_in(self.states[name][1]["categories"], name, column)
                else:
                    complete(name, column)
                    _require_few_cells(self.terms, self.factors)
            return found

    return Checking


def _require_few_cells(terms: Any, factors: Mapping[str, TypedColumn]) -> None:
    for term in terms:
        sizes = (len(factors[f.expr].labels) - 1 for f in term.factors if f.expr in factors)
        if (cells := math.prod(sizes)) > MOST_PARAMETERS:
            raise InputError(
                f"The term {term} needs at least {cells:,} parameters, above the limit of "
                f"{MOST_PARAMETERS:,}. Merge some levels."
            )


def _plain(error: Exception) -> str:
    """formulaic colours its messages."""
    return re.sub(r"\x1b\[[\d;]*m", "", str(error))
