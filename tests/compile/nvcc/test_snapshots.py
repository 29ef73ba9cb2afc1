"""Snapshots of nvcc's tools never change what a command leaves: every file is compared with nvcc's, byte for byte."""

import subprocess
import sys

import pytest
from drop_in import other_nvcc
from harness import ROOT, sampled

sys.path.append(str(ROOT / "bench"))
import corpus_units

LIBRARY = """#pragma once
#define NEXT __COUNTER__
#pragma push_macro("BORROWED")
#define BORROWED 1
#pragma pop_macro("BORROWED")
#pragma GCC poison forbidden
constexpr int first_count = NEXT;
#include <system.h>
inline __device__ int warns() { int unused_in_header; return 1; }
template <class T> __host__ __device__ int outer(T t) { return inner(t); }
template <class T> __host__ __device__ int inner(T) { return 1; }
struct Tag {};
inline __host__ __device__ int early() { return outer(Tag{}); }
template <class F> __device__ const char* name_of(F) { return __PRETTY_FUNCTION__; }
inline __device__ char lambda_name(int i) {
  __shared__ struct { int i; } unnamed;
  return name_of([] {})[i + name_of(unnamed)[i]];
}
template <class F> __global__ void apply(F f, int* p) { *p = f(*p) + early() + warns() + lambda_name(*p); }
#include <filler.h>
"""

BODY = """
namespace {{ __device__ int hidden = NEXT; int host_hidden() {{ return NEXT + {n}; }} }}
__host__ __device__ int inner(Tag) {{ return {n}; }}
static __device__ const char* file = __FILE__;
__global__ void kernel{n}(const char** p) {{ int unused; *p = file + hidden + __LINE__; SYSTEM_UNUSED; }}
int launch{n}(int* p) {{
  apply<<<1, 32>>>([=] __device__(int x) {{ return x * {n}; }}, p);
  return early() + host_hidden();
}}
"""


@pytest.fixture
def project(nvcc):
    nvcc.write("include/library.h", LIBRARY)
    nvcc.write("system/system.h", "#define SYSTEM_UNUSED { int unused_from_system_macro; }\n")
    nvcc.flags += [f"-I{nvcc.folder}/include", "-isystem", f"{nvcc.folder}/system", "--extended-lambda"]
    nvcc.flags += ["-Wno-deprecated-gpu-targets"]
    return nvcc


def unit(nvcc, name, n, preamble="#include <library.h>\n"):
    return nvcc.write(name, preamble + BODY.format(n=n))


TWO_TARGETS = "-gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=[sm_90,compute_90]"
COMMANDS = [
    "-c -O2 -MD",
    f"-c {TWO_TARGETS} -MMD -MP -MF deps -MT target",
    "-dc -lineinfo --keep",
    "-cubin -G",
    "-c -g -O1",
    "-cubin -arch=sm_90 -Xptxas=-warn-spills",
    "-ptx -lineinfo",
    f"-fatbin {TWO_TARGETS}",
    "-dc -dlto -arch=sm_90",
    "-shared -Xcompiler=-fPIC -Xlinker=-s,--build-id=none -cudart=none -o k.so -MD",
    "-c -Xcompiler=-Wall,-Wextra -std=c++20",
    "-c -lineinfo -src-in-ptx -arch=compute_90",
]


@pytest.mark.parametrize("command", sampled(COMMANDS, *COMMANDS[:4]))
def test_an_edit_and_a_sibling_get_what_nvcc_gives(project, command):
    words = command.split()
    source = unit(project, "a/k.cu", 1)
    assert project.ours(source, *words, folder="a").status == 0
    assert project.way() == "created"
    unit(project, "a/k.cu", 2)
    assert project.same(source, *words, "-DNEVER_READ", folder="a") == "hit"
    sibling = unit(project, "elsewhere/a_longer_name.cu", 3, "// A comment.\n\n#include <library.h>\n")
    # Debug information and LTO-IR name a lambda by its line in the preprocessed text, which the comment has moved.
    has_type_names = "-dlto" in words or "-G" in words
    assert project.same(sibling, *words, folder="elsewhere") == ("created" if has_type_names else "hit")


@pytest.mark.full
@pytest.mark.parametrize("release", ["12.9", "13.5"])
@pytest.mark.parametrize("command", COMMANDS[:5])
def test_other_releases(project, release, command):
    project.nvcc = project.env["PREHEAT_NVCC"] = other_nvcc(release)
    test_an_edit_and_a_sibling_get_what_nvcc_gives(project, command)


RELATIVE = [(release, flag) for release in ["installed", "12.9", "13.5"] for flag in ["--keep", "-lineinfo"]]


@pytest.mark.parametrize(("release", "flag"), sampled(RELATIVE, ("installed", "--keep")))
def test_sources_that_are_named_by_relative_paths(project, release, flag):
    if release != "installed":
        project.nvcc = project.env["PREHEAT_NVCC"] = other_nvcc(release)
    for n, name in enumerate(["a/one.cu", "a/other.cu", "b/third.cu"]):
        unit(project, name, n)
    project.ours("-c", "a/one.cu", flag)
    project.same("-c", "b/../a/./other.cu", flag)
    assert project.same("-c", "b/third.cu", flag) == "hit"


def test_every_tool_has_a_snapshot_and_follows_its_headers(project):
    for n in 1, 2:
        unit(project, "k.cu", n)
        project.ours("-c", "k.cu")
    unit(project, "k.cu", 3)
    project.same("-c", "k.cu")
    assert project.snapshots() == dict.fromkeys(["preprocessor", "cudafe++", "cicc", "host compiler"], "used")

    project.write("include/library.h", LIBRARY.replace("return 1;", "return 5;"))
    assert project.same("-c", "k.cu") == "created"
    project.ours("-c", "k.cu")
    project.write("include/system.h", "#define SYSTEM_UNUSED *p = 0\n")  # It shadows the other.
    project.same("-c", "k.cu")
    assert project.snapshots()["preprocessor"] == "none"


DEFAULTS_TO_9 = "#ifndef {0}\n#define {0} 9\n#endif\n__global__ void k(int* p) {{ *p = {0}; }}"
# Each is a header, what follows its #include in the preamble, an edit that depends on the preprocessor's state, and
# nvcc's exit status.
STATES = {
    "a raw string": ('const char* text = R"(\n#define BLOCK 128\n)";', "", DEFAULTS_TO_9.format("BLOCK"), 0),
    "a raw string's #undef": ('#define N 1\nconst char* text = R"(\n#undef N\n)";', "", DEFAULTS_TO_9.format("N"), 0),
    "Greek names": ("#define π 3\n#define τ 6", "", DEFAULTS_TO_9.format("π"), 0),
    "poison in the source": ("", "#pragma GCC poison bad\n#include <f0.h>\n", "int bad;", 1),
    "poison with spaces": ("#pragma GCC \t poison bad", "", "int bad;", 1),
    "poison on two lines": ("#pragma GCC \\\n  poison bad", "", "int bad;", 1),
    "a predefined macro": (
        "#pragma GCC system_header\n#undef __has_builtin",
        "",
        "#ifndef __has_builtin\n__global__ void k() {}\n#endif",
        0,
    ),
    "a #line": ("", "#include <f0.h>\n", "#if 0\nint skipped;\n#endif\n#line 1\n__global__ void k() {}", 0),
    "spaces around ##": ("#define JOIN(a, b) a##b", "", "#define JOIN(a, b) a ##b", 0),
}


@pytest.mark.parametrize("case", sampled(STATES, "a raw string", "Greek names", "poison in the source"))
def test_the_preprocessors_snapshot_has_the_state_that_the_headers_leave(nvcc, case):
    header, more, edit, status = STATES[case]
    nvcc.write("state.h", f"{header}\n")
    for body in "int one;", "int two;":
        nvcc.write("k.cu", f'#include "state.h"\n{more}{body}\n')
        assert nvcc.ours("-ptx", "k.cu").status == 0
    nvcc.write("k.cu", f'#include "state.h"\n{more}{edit}\n')
    nvcc.same("-ptx", "k.cu", status=status)


@pytest.mark.parametrize(("inner", "use"), [(1, "used"), (2, "none")])
def test_a_restored_macro_is_known_only_if_it_never_had_another_definition(nvcc, inner, use):
    nvcc.write(
        "state.h", f'#define N 1\n#pragma push_macro("N")\n#undef N\n#define N {inner}\n#pragma pop_macro("N")\n'
    )
    for body in "int one;", "int two;", DEFAULTS_TO_9.format("N"):
        nvcc.write("k.cu", f'#include "state.h"\n{body}\n')
        nvcc.same("-ptx", "k.cu")
    assert nvcc.snapshots()["preprocessor"] == use


def test_code_between_the_headers_is_told_the_real_name_of_its_file(nvcc):
    nvcc.write(
        "my/c++/length.h", "constexpr int length(const char* s = __builtin_FILE()) { return __builtin_strlen(s); }\n"
    )
    kernel = "__global__ void k(int* p) { *p = n; }"
    nvcc.write("k.cu", f'#include "my/c++/length.h"\nconstexpr int n = length();\n#include <filler.h>\n{kernel}\n')
    nvcc.same("-ptx", "k.cu")


def test_a_pragma_ahead_of_the_headers_does_not_cut_a_snapshot_short(nvcc):
    nvcc.write("where.h", "inline const char* where(const char* file = __builtin_FILE()) { return file; }\n")
    for more in "", "#include <filler.h>\n" * 4:
        nvcc.write("k.cu", f'#pragma nv_diag_suppress 177\n#include "where.h"\n{more}')
        way = nvcc.same("-ptx", "k.cu")
    assert way == "created"


@pytest.mark.parametrize("phase", sampled(["-c", "-cubin"], "-c"))
def test_errors_are_nvccs(project, phase):
    unit(project, "k.cu", 1)
    for _ in range(2):
        project.ours(phase, "k.cu")
    for fault in [
        "int f() { return outer<int, int>(undeclared); }",
        "#ifdef __CUDA_ARCH__\n#error on the device\n#endif",
        "int forbidden;",
        '__global__ void f() { asm("nonsense;"); }',
    ]:
        project.write("k.cu", f"#include <library.h>\n{fault}\n")
        assert project.same(phase, "k.cu", "-MD", status=1) != "nvcc"


@pytest.mark.parametrize("flags", sampled(["", "-lineinfo"], "-lineinfo"))
def test_siblings_share_what_they_reach_through_headers_of_their_own(project, flags):
    for n, name in enumerate(["norm", "softmax"]):
        project.write(f"{name}.cuh", f"#pragma once\n{'// Licence.' * n}\n#include <library.h>\nvoid {name}();\n")
        unit(project, f"{name}.cu", n, f'#include "{name}.cuh"\n')
    project.ours("-c", project.folder / "norm.cu", *flags.split())
    assert project.same("-c", project.folder / "softmax.cu", *flags.split()) == "hit"
    assert project.snapshots()["host compiler"] == "used"


CONSTANTS = """namespace lib { inline namespace v1 { namespace { __device__ constexpr int table[2] = {1, 2}; } } }
namespace lib { namespace detail { namespace { const Tag rows[3] = {}; } namespace { int counter; } } }
"""
USES_CONSTANTS = """__global__ void read(int* p) { *p = lib::table[*p]; }
const void* address(bool first) { return first ? lib::detail::rows : (void*)&lib::detail::counter; }
"""
# Each is what a header has in an anonymous namespace of `own`, more of the source, and what the sibling's host compiler
# then does.
ANONYMOUS = {
    "constants": ("__constant__ int limit = 4;", "", "used"),
    "class": ("struct Local {};", "const char* name() { return typeid(own::Local).name(); }", "created"),
    "function": ("const char* f() { return __PRETTY_FUNCTION__; }", "const char* g() { return own::f(); }", "created"),
    "lambda": ("auto f = [] { return 1; };", "int call() { return own::f(); }", "created"),
    "alias": ("using Index = int;", "int size(own::Index) { return sizeof(__PRETTY_FUNCTION__); }", "created"),
    "brace": ("char c = '}'; struct A {};", "int size(own::A) { return sizeof(__PRETTY_FUNCTION__); }", "created"),
    "reopened": ("int n;", "namespace own { namespace { int f() { int n = 2; return n; } } }", "created"),
    "inline": ("", "namespace lib { namespace { int k; } int* get() { return &k; } }", "created"),
    "argument": ("int x;", "template <int*> struct A {};\nauto* name = typeid(A<&own::x>).name();", "failed"),
}


@pytest.mark.parametrize(
    ("release", "case"),
    sampled(
        [(release, case) for release in ["installed", "12.9", "13.5"] for case in ANONYMOUS],
        *(("installed", case) for case in ["constants", "alias", "argument"]),
    ),
)
def test_siblings_share_a_host_pch_unless_the_name_of_an_anonymous_namespace_can_be_read(project, release, case):
    if release != "installed":
        project.nvcc = project.env["PREHEAT_NVCC"] = other_nvcc(release)
    definition, use, expected = ANONYMOUS[case]
    header = f"#include <typeinfo>\n{CONSTANTS}namespace own {{ namespace {{ {definition} }} }}\n#include <filler.h>"
    project.write("include/library.h", LIBRARY.replace("#include <filler.h>", header))
    for n, name in enumerate(["a.cu", "a_sibling.cu"]):
        project.write(name, f"#include <library.h>\n{BODY.format(n=n)}{USES_CONSTANTS}{use}\n")
        project.same("-c", "-O2", name)
    assert project.snapshots()["host compiler"] == expected


# cicc names this local class while it reads the header, and the name holds the module id.
NEEDS_MODULE_ID = """#include <filler.h>
#include <vector>
static bool names_a_local_class() { struct Local {}; static std::vector<Local> locals; return locals.empty(); }
#include <library.h>
""" + "".join(f"void g{i}_{'x' * 170}();\n#include <empty.h>\n" for i in range(2000))


@pytest.mark.parametrize("flags", sampled(["-dc", "-cubin", "-cubin -G"], "-dc", "-cubin"))
def test_snapshots_stop_ahead_of_a_header_that_needs_the_module_id(project, flags):
    project.write("include/needs_id.h", NEEDS_MODULE_ID)
    project.write("include/empty.h", "")
    ways = []
    for n, name in enumerate(["a.cu", "a.cu", "bb.cu"]):
        unit(project, name, n, "#include <needs_id.h>\n")
        ways.append(project.same(name, *flags.split(), "--frandom-seed=1"))
    assert ways == ["created", "hit", "hit"]


def test_an_edit_may_change_the_module_id(project):
    """cicc starts with the id that the command had last time. The names of the hidden variables hold it."""
    for first in "one", "one", "two", "three", "three", "three", "four":
        unit(project, "a.cu", len(first), f"#include <library.h>\nint {first};\n")
        way = project.same("-dc", "a.cu")
    assert way == "hit"


@pytest.mark.parametrize("flags", sampled(["-c", "-dc"], "-c"))
def test_the_host_code_is_compiled_without_the_fatbin(project, flags):
    unit(project, "a.cu", 1)
    project.same("a.cu", flags)
    # One span makes the PCH and one the assembly. A third would be a compile with the fatbin after all.
    assert len(project.spans("host compiler")) == 2


def test_pragmas_of_other_compilers_do_not_cut_the_host_compilers_pch_short(project):
    project.write("include/foreign.h", "#pragma clang diagnostic push\n#pragma ide x\n#include <library.h>\n")
    unit(project, "a.cu", 1, "#include <foreign.h>\n")
    project.same("-c", "a.cu")
    assert project.snapshots()["host compiler"] == "created"


PRAGMAS = ["weak q_pop\n#pragma pack(push, 1)", "pack(push, 1)\n#pragma weak q_pop", "pack(push)\n#pragma pack(1)"]


@pytest.mark.parametrize("pragmas", sampled(PRAGMAS, PRAGMAS[0]))
def test_the_host_compilers_pch_never_ends_where_a_pragma_is_in_force(nvcc, pragmas):
    nvcc.write("packed.h", f"#pragma {pragmas}\n#include <filler.h>\n")
    nvcc.write("k.cu", '#include "packed.h"\nstruct S { char c; int i; };\nint size = sizeof(S);\n#pragma pack(pop)\n')
    nvcc.same("-c", "k.cu")


LOST_ATTRIBUTES = {
    "init_priority": "struct R { R(); };\nstatic R late;\nstatic R early __attribute__((init_priority(200)));",
    "constructor": "void work();\n__attribute__((__constructor__ (101))) static void first() { work(); }",
    "destructor": "void work();\n[[gnu::destructor(101)]] static void last() { work(); }",
    "register": 'register long reserved asm("r12");\nvoid work();\n'
    "void twice(long* p) { work(); *p = 1; work(); p[p[1]] = reserved; }",
    "optimize": '__attribute__((optimize("O0"))) inline float scale(float x) { return 1.5f * x; }',
}


@pytest.mark.parametrize("name", sampled(LOST_ATTRIBUTES, "init_priority", "constructor"))
def test_the_host_compilers_pch_ends_ahead_of_what_it_would_lose(nvcc, name):
    more = "".join(f"void g{i}_{'x' * 170}();\n#include <empty.h>\n" for i in range(500))
    nvcc.write("empty.h", "")
    nvcc.write("attribute.h", f"#include <filler.h>\n{LOST_ATTRIBUTES[name]}\n{more}")
    nvcc.write("k.cu", '#include "attribute.h"\nconst char* text() { return "a"; }\n__global__ void k() {}\n')
    nvcc.same("-c", "-O2", "-I.", "k.cu")
    assert nvcc.snapshots()["host compiler"] == "created"


def test_a_failure_keeps_no_file_of_a_later_step(nvcc):
    nvcc.write("k.cu", "#include <filler.h>\n#ifndef __CUDA_ARCH__\nint z = undeclared;\n#endif\n")
    nvcc.same("-c", "k.cu", "--keep", status=1)


def test_objects_of_one_source_get_module_ids_of_their_own(project):
    """With -G and a relative header, the source's name has no placeholder that would show where the id is made."""
    project.write("needs_id.h", NEEDS_MODULE_ID)
    project.write("include/empty.h", "")
    project.write("k.cu", '#include "needs_id.h"\nstatic __global__ void NAME() {}\n')
    ids = set()
    for name in "a", "b", "c":
        ids.add(project.ours("-cubin", "-rdc=true", "-G", "k.cu", f"-DNAME={name}", "--keep").files["k.module_id"])
    assert len(ids) == 3 and project.way() == "hit"


@pytest.mark.parametrize("flags", sampled(["", "-lineinfo"], ""))
def test_a_header_that_defines_the_first_symbol(project, flags):
    """The module id is made of that symbol's name, and of the source's."""
    project.write(
        "defines.h", "namespace { __device__ int v; }\n__global__ void first() { v = 1; }\n#include <library.h>\n"
    )
    for n, name in enumerate(["a.cu", "a.cu", "bb.cu"]):
        unit(project, name, n, '#include "defines.h"\n')
        project.same("-dc", name, *flags.split())


def test_objects_from_one_snapshot_link_together(project):
    """With no external definition, a unit's module id holds a process ID, and must not be its snapshot's."""
    project.write("k.cu", "#include <library.h>\nnamespace { __device__ int v; int f() { return 1; } int x = f(); }\n")
    objects = [project.preheat.write(f"{n}.o", project.ours("-dc", "k.cu").files["k.o"]) for n in range(3)]
    assert project.way() == "hit"
    subprocess.run(["ld", "-r", *objects, "-o", project.preheat.folder / "all.o"], check=True)


@pytest.mark.full
def test_the_real_runtime_with_cub(nvcc):
    nvcc.flags = ["-arch=sm_90", "-O2", "-MD"]
    for n in 1, 2:
        kernel = f"__global__ void k{n}(int* p) {{ *p = cub::BlockReduce<int, {32 * n}>().Sum(*p); }}"
        nvcc.write(f"k{n}.cu", f"#include <cub/block/block_reduce.cuh>\n#include <vector>\n{kernel}\n")
        assert nvcc.same("-c", f"k{n}.cu") == ["created", "hit"][n - 1]


@pytest.mark.full
@pytest.mark.skipif(not corpus_units.is_installed(), reason="`make corpus` installs it")
@pytest.mark.parametrize("flags", ["-c", "-dc -lineinfo", "-cubin -G"])
@pytest.mark.parametrize("index", range(13))
def test_the_corpus(nvcc, index, flags):
    found = corpus_units.units()[index]
    nvcc.flags = [*found.flags, "--frandom-seed=1", "-MD", "-o", "out"]  # The seed fixes the module id.
    assert nvcc.ours(found.file, *flags.split()).status == 0
    assert nvcc.same(found.file, *flags.split()) == "hit"


@pytest.mark.gpu
def test_programs_from_snapshots_run_right(nvcc, gpu):
    nvcc.flags = ["-arch=native", "-rdc=true", "--extended-lambda", "-O2"]
    nvcc.write(
        "common.cuh",
        """#include <cub/block/block_reduce.cuh>
        namespace { __device__ int bias; }
        template <class F> __global__ void sum(F f, int* out) {
          int total = cub::BlockReduce<int, 64>().Sum(f(threadIdx.x));
          if (threadIdx.x == 0) *out = total;
        }
        __device__ int scale(int);
        #include <cstdio>
        #include <vector>
        """,
    )
    for n in 1, 2:
        nvcc.write(
            f"part{n}.cu",
            f"""#include "common.cuh"
            void part{n}(int* out) {{
              int value = {n};
              cudaMemcpyToSymbol(bias, &value, sizeof value);
              sum<<<1, 64>>>([] __device__(int i) {{ return scale(i) + bias; }}, out);
            }}""",
        )
    nvcc.write(
        "main.cu",
        """#include "common.cuh"
        __device__ int scale(int i) { return 2 * i; }
        void part1(int*), part2(int*);
        int main() {
          int* out;
          cudaMallocManaged(&out, 8);
          part1(out), part2(out + 1);
          int error = cudaDeviceSynchronize();
          printf("%d %d %d", error, out[0], out[1]);
        }""",
    )
    objects = []
    for name in "part1", "part2", "main":
        objects.append(nvcc.preheat.write(f"{name}.o", nvcc.ours("-c", f"{name}.cu").files[f"{name}.o"]))
        assert nvcc.way() == ("created" if name == "part1" else "hit")
    nvcc.preheat.nvcc(*nvcc.flags, *objects, f"-L{nvcc.nvcc.parent.parent}/lib", "-o", "program")
    assert subprocess.check_output([nvcc.preheat.folder / "program"], text=True) == "0 4096 4160"
