import os
import stat

import pytest
import torch
from safetensors.torch import save_file

from whitelight.datamodules.storage import Cache, check_format_version, write_text, written_whole


@pytest.mark.parametrize("umask", [0o022, 0o002, 0o077], ids=oct)
def test_written_files_follow_the_umask(umask, tmp_path):
    before = os.umask(umask)
    try:
        write_text(tmp_path / "text", "é")
        with written_whole(tmp_path / "tensors") as partial:
            save_file({"x": torch.ones(1)}, partial)
        Cache(tmp_path).get("test", "key", lambda: {"x": torch.ones(1)})
    finally:
        os.umask(before)
    written = [tmp_path / "text", tmp_path / "tensors", *Cache(tmp_path).entries()]
    assert [stat.S_IMODE(path.stat().st_mode) for path in written] == [0o666 & ~umask] * 3


def test_only_a_newer_format_is_refused():
    check_format_version("a.npz", 1, 2)
    check_format_version("a.npz", 2, 2)
    with pytest.raises(ValueError, match=r"a\.npz was written by a newer whitelight.*is 3.*to 2"):
        check_format_version("a.npz", 3, 2)
