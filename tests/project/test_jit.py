"""No state of numba's cache breaks a compiled function."""

import resource
import runpy

import numba
import pytest


@pytest.fixture
def define(tmp_path, monkeypatch):
    """Defines a compiled function anew, as a new process would, from a source file that stays."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    source = tmp_path / "kernel.py"

    def define(factor=2):
        text = f"from dmmi._jit import compiled\n@compiled\ndef times(x):\n    return {factor} * x\n"
        if not source.exists() or source.read_text() != text:
            source.write_text(text)
        return runpy.run_path(source, run_name=__name__)["times"]

    return define


def is_read_from_the_cache(function):
    assert function(3) == 6
    return bool(function.stats.cache_hits)


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"], ids=["index", "code"])
def test_a_cut_file_is_written_again(define, tmp_path, pattern):
    assert [is_read_from_the_cache(define()) for _ in range(2)] == [False, True]
    (file,) = (tmp_path / "cache").rglob(pattern)
    file.write_bytes(file.read_bytes()[:40])
    assert [is_read_from_the_cache(define()) for _ in range(2)] == [False, True]


@pytest.mark.parametrize("room", [0, 3000], ids=["no room", "room for the index"])
def test_a_full_disk_neither_fails_nor_brings_back_earlier_code(define, room):
    assert define(2)(3) == 6
    function, limits = define(100), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        result = function(3)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result == define(100)(3) == 300


def test_an_index_that_names_another_signatures_code_is_mended(define, tmp_path):
    """Two processes each find no index and take the first file. One's index and the other's code stay."""
    assert define()(0.25) == 0.5
    (index,) = (tmp_path / "cache").rglob("*.nbi")
    of_floats = index.read_bytes()
    index.unlink()
    assert define()(3) == 6
    index.write_bytes(of_floats)
    for is_cached in False, True:
        function = define()
        assert function(0.25) == 0.5
        assert bool(function.stats.cache_hits) == is_cached


def test_a_process_killed_after_writing_the_index_does_not_bring_back_earlier_code(define, tmp_path):
    assert define(2)(3) == 6
    (code,) = (tmp_path / "cache").rglob("*.nbc")
    earlier = code.read_bytes()
    assert define(100)(3) == 300
    code.write_bytes(earlier)
    assert define(100)(3) == 300


def test_a_function_that_has_no_place_for_a_cache_is_still_compiled():
    scope = {}
    exec("from dmmi._jit import compiled\n@compiled\ndef twice(x):\n    return 2 * x", scope)
    assert not is_read_from_the_cache(scope["twice"])
