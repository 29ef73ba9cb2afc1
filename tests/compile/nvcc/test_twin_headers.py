"""GCC's `#pragma once` takes two headers for one file if their bytes and modification times are equal."""

import os

import pytest

HEADER = "#pragma once\n#ifdef VALUE\n#undef VALUE\n#define VALUE 222\n#else\n#define VALUE 111\n#endif\n"
SOURCE = '#include "first.h"\n#include "copy.h"\n#include <filler.h>\n__global__ void k(int* p) { *p = VALUE; }\n'


@pytest.mark.parametrize("way", ["cache", "snapshots", "back end"])
def test_a_result_is_reused_only_while_copies_stay_one_file_or_apart(request, way):
    nvcc = request.getfixturevalue("nvcc" if way == "snapshots" else "cached_nvcc")
    first, copy, source = (nvcc.folder / name for name in ["first.h", "copy.h", "k.cu"])
    for path, text in [(first, HEADER), (copy, HEADER), (source, SOURCE)]:
        path.write_text(text)
        os.utime(path, (1000, 1000))

    def values():
        if way == "back end":
            words = ["--backend", "nvcc", "--arch", "sm_80", "--emit", "ptx", "-o", "k.ptx", "--", *nvcc.flags]
            nvcc.preheat.one("compile", source, *words)
            ptx = nvcc.preheat.read("k.ptx")
        else:
            ptx = nvcc.ours("-ptx", "k.cu").files["k.ptx"]
        return [number for number in (111, 222) if b", %d;" % number in ptx]

    for time, expected in [(1000, 111), (1000, 111), (2000, 222), (1000, 111), (3000, 222)]:
        os.utime(copy, (time, time))
        assert values() == [expected]
    assert way != "cache" or nvcc.way() == "disk"  # The times differ from the stored result's, but in the same way.
    for link in [copy.hardlink_to, copy.symlink_to]:
        copy.unlink()
        link(first)
        assert values() == [111]
