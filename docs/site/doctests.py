"""Shows the example that ends a docstring as code. Markdown would take it for a quotation."""

import re

from griffe import Extension, Object


class FenceExamples(Extension):
    def on_instance(self, *, obj: Object, **_: object) -> None:
        if obj.docstring:
            fenced = re.sub(r"(?ms)^>>> .*", r"```pycon\n\g<0>\n```", obj.docstring.value)
            obj.docstring.value = fenced
