from .saved_state import check_resumable, migrated, stored_preprocessor
from .selection import Select
from .server import BatchServer
from .transform_lists import TransformLists

__all__ = [
    "BatchServer",
    "Select",
    "TransformLists",
    "check_resumable",
    "migrated",
    "stored_preprocessor",
]
