"""Sources that were written for nvcc: which compiler gets them, with what, and at what cost."""

import json

import pytest
from harness import STORE, nvcc_path

KERNEL = "template <class T> __global__ void fill(T* out, int count) { out[count] = 7; }\n"
FILL = {"fill<int>": "_Z4fillIiEvPT_i"}


def compile_traced(preheat, *words, status=0):
    """The result, and how many times a compiler ran."""
    trace = preheat.folder / "trace.json"
    trace.unlink(missing_ok=True)
    preheat.env |= {"PREHEAT_TRACE": str(trace), "PREHEAT_PCH": "off"}
    result = preheat.compile(*words, status=status)
    events = json.loads(trace.read_text())["traceEvents"]
    return result, sum((event["ph"], event["name"]) == ("X", "compile") for event in events)


@pytest.mark.parametrize(
    ("host_code", "reason", "compiles"),
    [
        ("#include <stdexcept>", "k.cu(2) includes <stdexcept>", 1),
        ("#if 1\n#include <unistd.h>\n#endif", "k.cu(3) includes <unistd.h>", 2),
        ("void launch(int* out) {\n  fill<<<1, 1>>>(out, 0);\n}", "k.cu(3) launches a kernel from host code", 1),
        ("__host__ int blocks() { return 1; }", "k.cu(2) has a host function", 1),
        ("#define ON_HOST __host__\nON_HOST int blocks() { return 1; }", "k.cu(3) has a host function", 2),
        ("void copy(int* a) { cudaMemcpy(a, a, 4, cudaMemcpyDefault); }", "k.cu(2) uses cudaMemcpy", 2),
        ("void check(bool ok) { if (!ok) throw 1; }", "k.cu(2) has host code", 2),
        ("void wait() { cudaDeviceSynchronize(); }", "k.cu(2) uses cudaDeviceSynchronize", 2),
        ("int main(int count, char**) { int sizes[count]; }", "k.cu(2) does not compile under NVRTC", 2),
        ("__device__ int gnu() { return ({ 1; }); }", "k.cu(2) does not compile under NVRTC", 2),
        ("#ifndef __GNUC__\n#error unknown compiler\n#endif", "k.cu(3) does not compile under NVRTC", 2),
    ],
)
def test_host_code_goes_to_nvcc(caching, host_code, reason, compiles):
    caching.write("k.cu", KERNEL + host_code + "\n")
    result, count = compile_traced(caching, "k.cu", "-k", "fill<int>")
    assert (result["compiler"].split()[0], result["kernels"], count) == ("nvcc", FILL, compiles)
    assert result["backend_reason"].startswith(reason)
    again = caching.compile("k.cu", "-k", "fill<int>")
    assert (again["origin"], again["backend_reason"]) == ("disk", result["backend_reason"])


@pytest.mark.parametrize(
    "harmless",
    [
        "/*\n#include <vector>\n*/",
        "#ifndef __CUDACC_RTC__\n#include <vector>\n#endif",
        '__device__ const char text[] = R"(\n#include <vector>\nfill<<<1, 1>>>();\n)";',
        "template <class T> void launch(T* out) { fill<<<1, 1>>>(out, 0); }",
        '#define HOST_H\n#include "host.h"',
        "#include <string>",
        "#define DEV __device__\n__host__ DEV int f(); __host__\n#if 1\n__device__\n#endif\nint g();",
        "typedef short uint; constexpr float M_PI = 3; __device__ void cudaGridDependencySynchronize() {}",
    ],
)
def test_what_nvrtc_takes_stays_with_it(preheat, harmless):
    preheat.write("host.h", "#ifndef HOST_H\n#define HOST_H\n#include <vector>\n#endif\n")
    preheat.write("own/string", "")
    preheat.write("k.cu", KERNEL + harmless + "\n")
    result, count = compile_traced(preheat, "k.cu", "-I", "own")
    assert (result["compiler"].split()[0], result["backend_reason"], count) == ("NVRTC", "", 1)


@pytest.mark.parametrize(
    "source",
    [
        STORE.replace("VALUE", "index"),
        STORE.replace("VALUE", "std::sqrtt(1.0f)"),
        STORE.replace("VALUE", "cudaNoSuchThing()"),
        "#include <vectr>\n",
        "using Index = std::uint32;\nint helper() { return index; }\n",
        "#define DI __device__ inline\nDI void f() { throw 1; }\n",
        "#ifndef COUNT\n#error COUNT must be set\n#endif\n",
        "struct Unended {}\n__global__ void k() {}\n",
    ],
)
def test_a_typo_costs_one_compile(preheat, source):
    preheat.write("k.cu", source)
    result, count = compile_traced(preheat, "k.cu", status=1)
    assert (result["kind"], result["compiler"].split()[0], count) == ("compile", "NVRTC", 1)


def test_a_route_is_remembered_for_as_long_as_its_reason_holds(caching):
    def route(*words):
        result, count = compile_traced(caching, "k.cu", *words)
        return result["compiler"].split()[0], count

    caching.write("host.h", "#if WITH_HOST\n__host__ void launch() {}\n#endif\n")
    caching.write("k.cu", '#include "host.h"\n' + KERNEL)
    assert route("-DWITH_HOST=1", "-DTILE=1") == ("nvcc", 2)
    caching.write("k.cu", '#include "host.h"\n#define UNREAD 1\n' + KERNEL.replace("7", "8"))
    assert route("-DWITH_HOST=1", "-DTILE=2", "-k", "fill<float>") == ("nvcc", 1)
    assert route("-DWITH_HOST=0") == ("NVRTC", 1)
    caching.write("host.h", "#if WITH_HOST\n__device__ void launch() {}\n#endif\n")
    assert route("-DWITH_HOST=1") == ("NVRTC", 1)

    caching.write("k.cu", KERNEL + "void launch() { throw 1; }\n")
    assert route() == ("nvcc", 2)
    caching.write("k.cu", KERNEL + "// void launch() { throw 1; }\n")
    assert route() == ("NVRTC", 1)

    for note in (caching.folder / "cache/routes").glob("*/*"):
        note.write_bytes(note.read_bytes()[:-9])
    caching.write("k.cu", KERNEL + "void launch() { throw 1; }\n")
    assert route("-k", "fill<char>") == ("nvcc", 2)


@pytest.mark.quick
def test_names_that_nvcc_declares_need_no_include(caching):
    uses = "__global__ void k(float* out, uint a, ushort b, ssize_t c, uint8_t d) {\n"
    uses += '  cudaGridDependencySynchronize();\n  __asm__ __volatile__("pmevent 1;");\n'
    uses += "  *out = INFINITY + M_PI + INT_MAX + sqrt(2) + std::exp(*out);\n"
    uses += "  *out += std::extent_v<int[3]> + int(__int128(a) * c);\n}\n"
    uses += "static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && __BYTE_ORDER__ != __ORDER_BIG_ENDIAN__);\n"
    caching.write("k.cu", uses)
    result, _ = compile_traced(caching, "k.cu", "--backend", "nvrtc", "-k", "k")
    assert result["kernels"] == {"k": "_Z1kPfjtlh"}
    caching.write("k.cu", uses + KERNEL)
    assert compile_traced(caching, "k.cu", "--backend", "nvrtc")[1] == 1

    # A source that has come to declare such a name itself must not get ours as well.
    caching.write("k.cu", "__global__ void k(uint) {}\n")
    assert caching.compile("k.cu", "-k", "k")["kernels"] == {"k": "_Z1kj"}
    caching.write("k.cu", "typedef char uint;\n__global__ void k(uint) {}\n")
    assert caching.compile("k.cu", "-k", "k")["kernels"] == {"k": "_Z1kc"}


def test_the_hosts_include_directory_hides_no_kernel(preheat):
    preheat.write("k.cu", "#define __x86_64__ 1\n#include <math.h>\n#include <stdint.h>\n" + KERNEL)
    folders = ["-I/usr/include", "-I/usr/include/x86_64-linux-gnu"]
    result = preheat.compile("k.cu", "--backend", "nvrtc", "-k", "fill<int>", "-o", "k.cubin", *folders)
    assert [kernel["symbol"] for kernel in preheat.one("inspect", "k.cubin")["kernels"]] == [FILL["fill<int>"]]
    assert result["log"] == ""


def test_without_nvcc_the_error_names_the_line_and_what_to_install(preheat):
    preheat.write("k.cu", KERNEL + "#include <vector>\n")
    refused = preheat.compile("k.cu", "--backend", "nvrtc", status=1)["error"]
    assert "k.cu(2) includes <vector>" in refused and "--backend auto" in refused
    preheat.env["PREHEAT_NVCC"] = "nowhere"
    missing = preheat.compile("k.cu", status=1)["error"]
    assert "k.cu(2) includes <vector>" in missing and "pip install nvidia-cuda-nvcc" in missing


@pytest.mark.quick
def test_nvcc_needs_no_nvrtc(preheat):
    preheat.write("k.cu", KERNEL)
    preheat.env |= {"PREHEAT_NVCC": str(nvcc_path()), "PREHEAT_CUDA_ROOT": "tmp"}
    assert preheat.compile("k.cu", "--backend", "nvcc", "-k", "fill<int>")["kernels"] == FILL
    assert preheat.compile("k.cu")["backend_reason"] == "no NVRTC was found"
    assert preheat.compile("k.cu", "--backend", "nvrtc", status=1)["kind"] == "toolchain"


def test_a_request_that_names_nvrtc_never_gets_nvccs_code(caching):
    caching.write("k.cu", KERNEL + "__host__ void launch() {}\n")
    caching.text(
        "pack", "build", caching.jobs([{"file": "k.cu"}, {"file": "k.cu", "lto": True}]), "--arch=90", "-o", "p"
    )
    caching.env["PREHEAT_PACK"] = "p"
    for lto in ([], ["--lto"]):
        assert caching.compile("k.cu", *lto)["origin"] == "pack"
        assert "needs nvcc" in caching.compile("k.cu", *lto, "--backend", "nvrtc", status=1)["error"]


@pytest.mark.parametrize("lto", ["--lto", "--no-lto"])
def test_sources_of_either_route_link(preheat, lto):
    preheat.write("k.cu", "__device__ int seven();\n__host__ void f() {}\n" + STORE.replace("VALUE", "seven()"))
    preheat.write("seven.cu", "__device__ int seven() { return 7; }\n")
    result = preheat.one("link", "k.cu", "seven.cu", lto, "--arch=90", "-k", "k", "--fact", "sizeof(int)", "-o", "out")
    assert (result["kernels"], result["facts"], result["log"]) == ({"k": "k"}, {"sizeof(int)": 4}, "")
    assert "has a host function" in result["backend_reason"]
    assert (b"_Z5sevenv" in preheat.read("out")) == (lto == "--no-lto")


@pytest.mark.parametrize("words", [[], ["--lto"], ["--backend", "nvcc"], ["--", "-rdc=true", "-lcudadevrt"]])
def test_a_kernel_that_launches_kernels_gets_the_device_runtime(preheat, words):
    preheat.write("k.cu", KERNEL + "__global__ void parent(int* out) {\n  fill<<<1, 1>>>(out, 0);\n}\n")
    preheat.compile("k.cu", "-o", "k.cubin", *words)
    cubin = preheat.read("k.cubin")
    assert cubin[16] == 2, "an executable, and not a relocatable file"
    assert b".text.__cudaCDP2LaunchDeviceV2" in cubin


def test_an_error_that_may_come_of_int64_names_the_option(preheat):
    preheat.write(
        "k.cu", "#include <cstdint>\n__device__ void wide(int64_t*);\n__global__ void k(long* p) { wide(p); }"
    )
    assert "--long-int64" in preheat.compile("k.cu", "--", "-rdc=true", status=1)["error"]

    preheat.write("k.cu", "#include <cstdint>\n__device__ void wide(int64_t);\n__global__ void k() { wide(1); }")
    preheat.write("wide.cu", "#include <cstdint>\n__device__ void wide(int64_t) {}\n")
    preheat.nvcc("-dc", "-arch=sm_90", "wide.cu")
    assert "--long-int64" in preheat.compile("k.cu", "--link", "wide.o", status=1)["error"]
    assert preheat.compile("k.cu", "--link", "wide.o", "--long-int64")["ok"]


def test_a_macro_that_breaks_the_built_in_header_is_named_in_one_line(preheat):
    preheat.write("k.cu", "__global__ void k() {}\n")
    errors = preheat.text("compile", "k.cu", "--arch", "sm_90", "-D", "HARMLESS", "-D", "T", status=1)[1]
    assert errors.count("\n") == 1 and "the macro T breaks" in errors


def test_cubs_device_wide_algorithms_go_to_nvcc(preheat):
    preheat.write("k.cu", "#include <cub/cub.cuh>\nvoid f(int* a, size_t n) { cub::DeviceReduce::Sum(a, n, a, a, 9); }")
    assert "k.cu(2) uses a device-wide algorithm" in preheat.compile("k.cu")["backend_reason"]


@pytest.mark.parametrize(
    ("source", "first", "second"),
    [
        ("void set_up(int* p) { SET_UP; }", "-DSET_UP=cudaMemset(p,0,4)", "-DSET_UP=*p=0"),
        (
            "template <bool B> void f() { if constexpr (B) fill<<<1, 1>>>((int*)0, B); }\ntemplate void f<ON_HOST>();",
            "-DON_HOST=true",
            "-DON_HOST=false",
        ),
    ],
)
def test_a_route_serves_no_request_that_would_not_need_it(caching, source, first, second):
    caching.write("k.cu", KERNEL + source + "\n")
    assert [caching.compile("k.cu", macro)["compiler"].split()[0] for macro in (first, second)] == ["nvcc", "NVRTC"]


def test_a_typo_that_nvcc_rejects_too_leaves_no_route(caching):
    source = KERNEL + "using Count = TYPE;\nCount zero = 0;\nint main() {}\n"
    caching.write("k.cu", source.replace("TYPE", "void"))
    assert "k.cu did not compile for sm_90: k.cu(3)" in caching.compile("k.cu", status=1)["error"]
    caching.write("k.cu", source.replace("TYPE", "int"))
    assert caching.compile("k.cu")["backend_reason"] == ""


def test_kernels_that_only_nvcc_would_see_are_not_lost(preheat):
    preheat.write("k.cu", f"#ifdef __NVCC__\n{KERNEL}#endif\n")
    assert preheat.compile("k.cu", "-k", "fill<int>")["kernels"] == FILL
