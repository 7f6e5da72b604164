"""Pictures as SVG text, made without touching matplotlib's settings or the warning filters.

`savefig` takes from the process-wide settings whether text stays text and how elements are named,
so this has a renderer of its own. Importing this file imports matplotlib.
"""

import io
import re
import threading
from collections.abc import Callable
from typing import Any

from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.text import Text

_INCHES = (6.2, 4.2)
_POINTS_AN_INCH = 72
_drawing = threading.RLock()
"""All of matplotlib's figures share its caches and its parser of mathematics."""


def render(draw: Callable[[Axes], object]) -> str:
    with _drawing:
        figure = Figure(_INCHES, dpi=_POINTS_AN_INCH, layout="constrained")
        _Canvas(figure)
        draw(figure.subplots())
        for text in figure.findobj(Text):
            text.set_usetex(False)
        picture = io.StringIO()
        renderer = _Renderer(picture)
        figure.draw(renderer)
        renderer.finalize()
    return _numbered(picture.getvalue())


class _Renderer(RendererSVG):
    """Leaves text to the browser, which has fonts that matplotlib lacks."""

    def __init__(self, picture: io.StringIO) -> None:
        width, height = (_POINTS_AN_INCH * side for side in _INCHES)
        super().__init__(width, height, picture, metadata={"Date": None})

    def draw_text(self, *arguments: Any, **options: Any) -> None:
        self._draw_text_as_text(*arguments, **options)

    def get_text_width_height_descent(self, s: str, prop: FontProperties, ismath: Any) -> Any:
        if not s.isascii():
            font = get_font(findfont(prop))
            s = "".join(each if font.get_char_index(ord(each)) else "W" for each in s)
        return super().get_text_width_height_descent(s, prop, ismath)


class _Canvas(FigureCanvasBase):
    """Has the layout measure text as the picture will."""

    def __init__(self, figure: Figure) -> None:
        super().__init__(figure)
        self._measuring = _Renderer(io.StringIO())

    def get_renderer(self) -> _Renderer:
        return self._measuring


def _numbered(svg: str) -> str:
    """Numbers in place of the random names of elements, so that equal pictures are equal text."""
    numbers: dict[str, int] = {}

    def in_tag(tag: re.Match[str]) -> str:
        return re.sub(
            r'(?<=["#])[A-Za-z]\w*[0-9a-f]{10}\b',
            lambda name: f"n{numbers.setdefault(name[0], len(numbers))}",
            tag[0],
        )

    return re.sub(r'<[^>]*(?:id="|href="#|url\(#)[^>]*>', in_tag, svg)
