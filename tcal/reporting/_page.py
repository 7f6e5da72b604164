"""One HTML page with nothing outside it: findings, then evidence, then assumptions."""

import base64
import os
from collections.abc import Callable, Iterable, Sequence
from html import escape
from textwrap import fill
from typing import TYPE_CHECKING

import attrs

from tcal._results import Table, as_html, printable, write_text
from tcal.plotting import as_svg

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ROWS = 1000
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1a1a1a; background: #fff;
  max-width: 68rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h1 { font-size: 1.7rem } h2 { margin-top: 2.2rem; border-bottom: 1px solid #ddd }
h3 { margin: 2rem 0 .5rem } li { margin: .4rem 0; max-width: 54rem }
#findings { background: #eef5fa; border-left: 4px solid #0072b2; padding: .6rem 1rem .6rem 2rem }
.table { overflow: auto; max-height: 40rem; margin: 1rem 0 }
table { border-collapse: collapse; font-size: .85rem; font-variant-numeric: tabular-nums }
caption { text-align: left; font-weight: 600; padding-bottom: .3rem }
th, td { padding: .25rem .45rem; text-align: right; border-bottom: 1px solid #e4e4e4 }
td { white-space: nowrap }
th { position: sticky; top: 0; background: #fff } :is(th, td):first-child { text-align: left }
.figures { display: grid; gap: 1.5rem;
  grid-template-columns: repeat(auto-fill, minmax(min(26rem, 100%), 1fr)) }
figure { margin: 0; break-inside: avoid } img { width: 100% }
figcaption, .table p { font-size: .85rem; color: #555; margin: .3rem 0 }
@media print { .table { max-height: none; overflow: visible } }
"""


@attrs.frozen(eq=False, repr=False)
class Report:
    """`html` is the whole page, and `findings` are its opening sentences as plain text."""

    title: str
    findings: tuple[str, ...]
    html: str

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page. If that fails, a file that was at `path` stays as it was."""
        write_text(path, self.html)

    def __repr__(self) -> str:
        items = (fill(f"- {each}", 96, subsequent_indent="  ") for each in self.findings)
        return "\n".join([self.title, *items])

    def _repr_html_(self) -> str:
        # A frame keeps the page's style away from the notebook's.
        style = "width: 100%; height: 45rem; border: 0"
        return f'<iframe sandbox style="{style}" srcdoc="{escape(self.html)}"></iframe>'


@attrs.frozen
class Draft:
    """`findings` and `assumptions` are plain text; `evidence` comes from `section`."""

    findings: Sequence[str]
    evidence: Sequence[str]
    assumptions: Sequence[str]

    def __add__(self, other: "Draft") -> "Draft":
        return Draft(
            [*self.findings, *other.findings],
            [*self.evidence, *other.evidence],
            list(dict.fromkeys([*self.assumptions, *other.assumptions])),
        )

    def finished(self, title: str) -> Report:
        parts = [
            '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
            f"<title>{as_html(title)}</title><style>{_STYLE}</style></head><body>",
            f"<h1>{as_html(title)}</h1>",
            f'<h2>Findings</h2><ul id="findings">{_items(self.findings)}</ul>',
            "<h2>Evidence</h2>",
            *self.evidence,
            f"<h2>Assumptions</h2><ul>{_items(self.assumptions)}</ul>",
            "</body></html>\n",
        ]
        return Report(printable(title), tuple(map(printable, self.findings)), "\n".join(parts))


def section(
    heading: str, text: str = "", *, tables: Iterable[Table] = (), figures: Iterable[str] = ()
) -> str:
    """`figures` come from `figure`."""
    return "".join(
        [
            f"<h3>{as_html(heading)}</h3>",
            f"<p>{as_html(text)}</p>" * bool(text),
            *(f'<div class="table">{table.html(_MOST_ROWS)}</div>' for table in tables),
            f'<div class="figures">{"".join(figures)}</div>',
        ]
    )


def figure(draw: Callable[["Axes"], object], caption: str) -> str:
    """A captioned picture of what `draw` puts on new axes."""
    source = base64.b64encode(as_svg(draw).encode()).decode()
    alternative = as_html(caption.partition(". ")[0])
    return (
        f'<figure><img alt="{alternative}" src="data:image/svg+xml;base64,{source}">'
        f"<figcaption>{as_html(caption)}</figcaption></figure>"
    )


def _items(sentences: Sequence[str]) -> str:
    return "".join(f"<li>{as_html(sentence)}</li>" for sentence in sentences)
