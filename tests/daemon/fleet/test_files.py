"""Atomic file replacement."""

import stat

import pytest

from drowsyd.protocol.files import replace_atomically


def test_replacement_is_hidden_until_complete_and_has_the_mode(tmp_path):
    (path := tmp_path / "a.toml").write_text("old")
    with replace_atomically(path, mode=0o640) as temp_path:
        temp_path.write_text("new")
        assert [match.read_text() for match in tmp_path.glob("*.toml")] == ["old"]
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", 0o640)
    assert list(tmp_path.iterdir()) == [path]


def test_failed_replacement_keeps_the_old_file_and_leaves_no_other(tmp_path):
    (path := tmp_path / "a.toml").write_text("old")
    with pytest.raises(ValueError, match="invalid"), replace_atomically(path) as temp_path:
        temp_path.write_text("new")
        raise ValueError("invalid")
    assert {item: item.read_text() for item in tmp_path.iterdir()} == {path: "old"}
