import os

from jfacecascade.io import trace_cache


def test_the_longest_unused_programs_go_beyond_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(trace_cache, "MOST_BYTES", 250)
    monkeypatch.setattr(trace_cache, "_folder", None)
    for time, name in enumerate(["notes.txt", "a.traced", "b-cache", "c.traced", "d-cache"]):
        (tmp_path / name).write_bytes(bytes(100))
        os.utime(tmp_path / name, (time, time))
    assert trace_cache.keep_in(tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["c.traced", "d-cache", "notes.txt"]
