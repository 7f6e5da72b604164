"""Users' text stays text, in a terminal, a table, a picture or a page."""

import re

# Control codes, line separators, marks that reorder what follows, and what UTF-8 or XML forbid.
_ACTIVE = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"


def printable(text: str) -> str:
    r"""One line, with each character that would act and not show spelt as in Python.

    >>> print(printable("\x1b[31mSüd\n"))
    \x1b[31mSüd\n
    """
    if text.isprintable():
        return text
    return re.sub(_ACTIVE, lambda match: ascii(match[0])[1:-1], text)


def printable_lines(text: str) -> str:
    """`printable`, for a message whose line breaks are meant."""
    return "\n".join(map(printable, text.split("\n")))


def as_html(text: str) -> str:
    """`printable`, for an element or a quoted attribute."""
    from html import escape

    return escape(printable(text))
