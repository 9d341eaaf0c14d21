from .atomic import write_text, written_whole
from .cache import Cache
from .fingerprints import digest
from .versions import check_format_version

__all__ = ["Cache", "check_format_version", "digest", "write_text", "written_whole"]
