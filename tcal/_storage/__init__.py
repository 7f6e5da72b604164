"""The stored format, which docs/saving.md defines and every later release must read.

A kind of thing becomes storable by following `Storable` and joining `KINDS` in `tcal.saving`.

- `write_document` and `read_document` put plain content in a versioned, checksummed file.
- `Record` reads that content back field by field, and refuses what has the wrong type.
- `describe_target` and `restore_target` store a functional or a loss without its code.
"""

from tcal._storage._document import FilePath, Storable, read_document, write_document
from tcal._storage._record import Record
from tcal._storage._targets import describe_target, restore_target

__all__ = [
    "FilePath",
    "Record",
    "Storable",
    "describe_target",
    "read_document",
    "restore_target",
    "write_document",
]
