"""A client of NVRTC that makes many calls, right and wrong, and prints what each gave: calls.py LIBRARY GROUP..."""

import ctypes
import hashlib
import json
import os
import re
import sys
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "compile/nvrtc/pch"))
from features import AHEAD, DEFINES, FEATURES, SHAPE_HEADER, SHAPES

LIBRARY = Path(sys.argv[1])
for builtins in LIBRARY.parent.glob("libnvrtc-builtins.so.*"):
    ctypes.CDLL(str(builtins))
nvrtc = ctypes.CDLL(str(LIBRARY))
nvrtc.nvrtcGetErrorString.restype = c_char_p
HAS_PCH = hasattr(nvrtc, "nvrtcGetPCHCreateStatus")
SEED = ["-frandom-seed=7"] if HAS_PCH else []  # Both came with one release.
SM = "-arch=sm_90"
OUTPUTS = [
    name
    for name in ["ProgramLog", "PTX", "CUBIN", "LTOIR", "NVVM", "OptiXIR", "TileIR"]
    if hasattr(nvrtc, f"nvrtcGet{name}")
]
KERNEL = "__global__ void k(int* p) { *p = VALUE; }\n"
PLAIN = KERNEL.replace("VALUE", "1")
LTOIR_INPUT = 3
Callback = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p)


def say(*what):
    print(json.dumps(what, default=lambda data: data.decode("latin-1")))


def raw(text):
    return text.encode() if isinstance(text, str) else text


def strings(items):
    return (c_char_p * len(items))(*map(raw, items))


def write(name, text):
    """Only once, since the times of files reach line tables."""
    if not os.path.exists(name):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(raw(text))


def linked(*units):
    """What nvJitLink makes of LTO-IR, as PTX. A PCH may change the bytes of LTO-IR, and must not change this."""
    linker = ctypes.CDLL(str(next(LIBRARY.parents[2].glob("*/lib/libnvJitLink.so.1?"))))
    handle, size, options = c_void_p(), c_size_t(), ["-arch=sm_90", "-lto", "-ptx"]
    assert linker.nvJitLinkCreate(byref(handle), len(options), strings(options)) == 0
    for unit in units:
        assert linker.nvJitLinkAddData(handle, LTOIR_INPUT, unit, c_size_t(len(unit)), b"unit") == 0
    assert linker.nvJitLinkComplete(handle) == linker.nvJitLinkGetLinkedPtxSize(handle, byref(size)) == 0
    ptx = ctypes.create_string_buffer(size.value)
    linker.nvJitLinkGetLinkedPtx(handle, ptx)
    linker.nvJitLinkDestroy(byref(handle))
    return ptx.value


class Program:
    def __init__(self, label, source, name="k.cu", headers=(), names=("k",)):
        self.label, self.handle, self.names = label, c_void_p(), names
        texts, includes = strings([text for _, text in headers]), strings([name for name, _ in headers])
        say(label, nvrtc.nvrtcCreateProgram(byref(self.handle), raw(source), raw(name), len(headers), texts, includes))
        for expression in names:
            self.call("AddNameExpression", raw(expression))

    def call(self, function, *arguments):
        status = getattr(nvrtc, f"nvrtc{function}")(self.handle, *arguments)
        say(self.label, function, status)

    def compile(self, *options):
        self.call("CompileProgram", len(options), strings(options))
        return self.show()

    def show(self):
        for output in OUTPUTS:
            size = c_size_t(77)
            self.call(f"Get{output}Size", byref(size))
            room = ctypes.create_string_buffer(b"#" * (size.value + 8))
            self.call(f"Get{output}", room)
            if output in ["LTOIR", "NVVM"] and not room.raw.startswith(b"#") and HAS_PCH:
                say(
                    self.label, output, room.raw[size.value :], hashlib.sha1(linked(room.raw[: size.value])).hexdigest()
                )
                continue
            say(self.label, output, size.value, room.raw if "Log" in output else hashlib.sha1(room.raw).hexdigest())
        for expression in [*self.names, "absent", "k "]:
            name = c_char_p(b"unset")
            self.call("GetLoweredName", raw(expression), byref(name))
            say(self.label, expression, name.value)
        if HAS_PCH:
            size = c_size_t(77)
            self.call("GetPCHCreateStatus")
            self.call("GetPCHHeapSizeRequired", byref(size))
            say(self.label, size.value != 0)
        return self

    def end(self):
        self.call("AddNameExpression", b"late")
        say(self.label, nvrtc.nvrtcDestroyProgram(byref(self.handle)), self.handle.value)


def check(label, source, *options, **more):
    """A source with no sign of a header is compiled in the caller, so it comes again with one."""
    for text in [source] if "include" in source else [source, source + "\n// include"]:
        Program(label, text, **more).compile(*SEED, *options).end()


def served():
    """Each of these is compiled for the client, and those that succeed are then hits."""
    for options in [[], [SM], ["--gpu-architecture=compute_80"], [SM, "--dlink-time-opt"], [SM, "-G"], [SM, "-dc"]]:
        check(f"options {options}", PLAIN, *options)
    check("syntax only", PLAIN, "-fdevice-syntax-only")
    check("empty", "", names=())
    for name in [None, "", "no/such/folder/k.cu", "中 文.cu", b"\xff.cu"]:
        check(f"name {name!r}", "#warning here\n" + KERNEL.replace("VALUE", "sizeof(__FILE__)"), SM, name=name)
    variables = "template <int N> __global__ void t() {} namespace n { __device__ int v; } static __device__ int s;"
    check("names", PLAIN + variables, SM, names=["t<2>", "&n::v", "t<1>", "t<2>", "&s"])
    check("dead variables stay", "static __device__ const volatile int unused[4]{};" + PLAIN, SM)
    for defines in [
        ["-DVALUE"],
        ["--define-macro=VALUE=sizeof(long long)"],
        ["-D VALUE=3"],
        ["-DVALUE=4", "-DVALUE=5"],
        ["-DVALUE=6", "-UVALUE", "-DVALUE=7"],
        ["--define-macro=VALUE=(1,8)"],
        ["-DF(x)=x+9", "-DVALUE=F(1)"],
        ["-DVALUE=10 EMPTY", "-DEMPTY="],
    ]:
        check(f"defines {defines}", KERNEL, SM, *defines)
    for value, folder in enumerate(["first", "se cond"]):
        write(f"{folder}/value.h", f"#warning {folder}\n#define VALUE {value}\n")
    for folders in [["-Ifirst", "-Ise cond"], ["--include-path=se cond", "-Ifirst/"], ["-I first", "-Ise cond"]]:
        check(f"folders {folders}", "#include <value.h>\n" + KERNEL, SM, *folders)
    check("beside", '#include "value.h"\n' + KERNEL, SM, name=os.path.abspath("first/k.cu"))
    headers = [("a.h", '#include "b/b.h"\n'), ("b/b.h", "#define VALUE 11\n")]
    check("in memory", '#include "a.h"\n' + KERNEL, SM, headers=headers)
    check("pre-include", KERNEL, SM, "--pre-include=b/b.h", headers=headers)
    write("lines/f.h", "__device__ __noinline__ int f(int x) { return [=] { return x * 3; }(); }\n")
    write("lines/k.cu", "#include <f.h>\n" + KERNEL.replace("VALUE", "[=] { return f(*p); }()"))
    for options in [["-lineinfo"], ["-G"], ["-dlto"], ["-dlto", "-lineinfo"]]:
        check(f"lines {options}", Path("lines/k.cu").read_text(), SM, "-Ilines", *options, name="lines/k.cu")
    write("latin.h", b'#define VALUE sizeof("\xe9")\r\n')
    check("no decoding", '#include "latin.h"\r\n' + KERNEL, SM)
    check("lone CR", "// all\r" + PLAIN.replace("\n", "\r"), SM, names=())

    check("error", PLAIN + "x", SM)
    check("no such kernel", PLAIN, SM, names=["other"])
    check("assembler's error", '__global__ void k() { asm("wrong;"); }', SM)
    check("BOM", "\ufeff" + PLAIN, SM)
    check("no standard header of ours", "#include <cstdint>\n" + PLAIN, SM)
    check("no header of CUDA's", "#include <cuda_fp16.h>\n" + PLAIN, SM)
    check("no -default-device", "int f() { return 1; }" + KERNEL.replace("VALUE", "f()"), SM)
    check("no probe", "__preheat_probe x;" + PLAIN, SM)


def passed():
    """Each of these ends in the real library."""
    check("wrong option", PLAIN, "--no-such-option")
    check("wrong target", PLAIN, "-arch=sm_19")
    check("no target", PLAIN, "-arch=wrong")
    check("OptiX", PLAIN, "--optix-ir")
    check("two headers, one name", '#include "h"\n' + KERNEL, headers=[("h", "#define VALUE 1"), ("h", "#error")])
    Program("twice", KERNEL).compile(SM).compile(SM, "-DVALUE=2").compile("-DVALUE=3").end()
    Program("mended options", PLAIN).compile("--wrong").compile(SM).end()
    program = Program("nulls", PLAIN).show().compile(SM)
    for output in OUTPUTS:
        program.call(f"Get{output}", None)
        program.call(f"Get{output}Size", None)
    program.call("GetLoweredName", None, byref(c_char_p()))
    program.call("GetLoweredName", b"k", None)
    program.call("AddNameExpression", None)
    program.show().end()
    Program("negative count", PLAIN).call("CompileProgram", -1, None)
    nothing = Program("no source", None, names=())
    nothing.call("CompileProgram", 0, None)
    nothing.show().end()
    say(nvrtc.nvrtcDestroyProgram(None), nvrtc.nvrtcCreateProgram(None, b"", b"", 0, None, None))
    major, minor, count = c_int(), c_int(), c_int()
    say(nvrtc.nvrtcVersion(byref(major), byref(minor)), major.value, minor.value, nvrtc.nvrtcVersion(None, None))
    archs = (c_int * 64)()
    say(nvrtc.nvrtcGetNumSupportedArchs(byref(count)), count.value, nvrtc.nvrtcGetSupportedArchs(archs), list(archs))
    say([nvrtc.nvrtcGetErrorString(status) for status in range(-1, 20)], OUTPUTS)
    if not HAS_PCH:
        check("no PCH in this release", PLAIN, "-pch")
        return
    write("own.h", "#define VALUE 12\n")
    check("its own PCH", '#include "own.h"\n' + KERNEL, SM, "--create-pch=own.pch")
    check("its own PCH again", '#include "own.h"\n' + KERNEL, SM, "--use-pch=own.pch")
    for options in [["-pch", "--pch-dir=no/such/folder"], ["-pch=true"], ["-pch", "--pch-messages=maybe"]]:
        check(f"wrong {options}", '#include "own.h"\n' + KERNEL, SM, *options)
    for answer, source in [(0, PLAIN), (1, PLAIN), (1, "wrong")]:
        program, payloads = Program(f"callback says {answer}", source), set()
        callback = Callback(lambda payload, _, seen=payloads, answer=answer: seen.add(payload) or answer)
        program.call("SetFlowCallback", None, None)
        program.call("SetFlowCallback", callback, c_void_p(5))
        program.compile(SM).end()
        say(sorted(payloads) if source == PLAIN else None)


def features():
    """Three variants of each: the second makes a PCH, and the third uses it."""
    for name, (header, source) in FEATURES.items():
        write(f"include/{name}.h", header + "\n")
        for variant in range(3):
            options = [SM, "-default-device", "-Iinclude", *(f"-D{macro}={value}" for macro, value in DEFINES.items())]
            options += [*(["-lineinfo"] if len(name) % 2 else []), f"-DVARIANT={variant}"]
            kernels = ["k<>" if name == "module_id" else "k"]
            text = f"{AHEAD}#include <{name}.h>\n{source}\n__device__ int variant = VARIANT;"
            check(f"{name} {variant}", text, *options, name=f"{name}{variant}.cu", names=kernels)


def features_in_lto():
    """Two variants of each feature; then three units of one preamble, whose internal variables must stay apart."""
    for name, (header, source) in FEATURES.items():
        write(f"include/{name}.h", header + "\n")
        for variant in range(2):
            options = [SM, "-default-device", "-Iinclude", *(f"-D{macro}={value}" for macro, value in DEFINES.items())]
            options += ["-rdc=true", "-dlto", *(["-lineinfo"] if len(name) % 2 else [])]
            text = f"{AHEAD}#include <{name}.h>\n{source}\n__device__ int variant = {variant};"
            check(f"{name} {variant}", text, *options, names=["k<>" if name == "module_id" else "k"])
    write("include/counts.h", "namespace { __device__ int n; }\nstatic __device__ int next() { return ++n; }\n")
    units = []
    for name in "abc":  # As numba-cuda does, they have one name and no seed.
        source = f'#include <counts.h>\nextern "C" __global__ void {name}(int* p) {{ *p = next(); }}'
        program, size = Program(name, source, names=()), c_size_t()
        program.call("CompileProgram", 4, strings([SM, "-Iinclude", "-rdc=true", "-dlto"]))
        nvrtc.nvrtcGetLTOIRSize(program.handle, byref(size))
        units.append(ctypes.create_string_buffer(size.value))
        program.call("GetLTOIR", units[-1])
    say("counters", len(set(re.findall(rb"\.global [^;]*?(\w+1nE)", linked(*units)))))


def shapes():
    """Two variants of each way of hiding the includes, with options and names that differ as well."""
    write("include/shape.h", SHAPE_HEADER)
    write("src/beside.h", "#include <shape.h>\n")
    for name, text in SHAPES.items():
        for variant in [1, 2]:
            options = [SM, f"-I{os.path.abspath('include')}", "-DDASH_D=3", f"--maxrregcount={32 * variant}"]
            source, headers = text.replace("VARIANT", str(variant)), [(f"unread{variant}.h", "")]
            program = Program(name, source, f"src/{name}{variant}.cu", headers, names=())
            program.compile(*options, f"-frandom-seed={variant}").end()


def in_memory():
    """As nvmath-python does, it offers many headers, and reads a few."""
    unread = [(f"tables/{size}.h", f"#define SIZE {size}\n" + "// A table.\n" * 1000) for size in range(200)]
    library = [("library.h", '#include "detail/f.h"\n'), ("detail/f.h", FEATURES["warnings"][0])]
    for index, rest in enumerate(["1", "narrow(1)", "\n#include <tables/7.h>\nSIZE"]):
        source = "#include <library.h>\n" + KERNEL.replace("VALUE", rest)
        check(f"offered {index}", source, SM, "-dlto", "-rdc=true", name=f"{index}.cu", headers=unread + library)
    # The second shares the first one's PCH. The third must not, since its header is found ahead of the file.
    write("disk/value.h", "#define VALUE 1\n")
    for headers in [[("a.h", "")], [("b.h", "")], [("value.h", "#define VALUE 2\n")]]:
        check(f"shadowed by {headers}", "#include <value.h>\n" + KERNEL, SM, "-Idisk", headers=headers)
    for value in [1, 2]:
        source, headers = (
            f'#include <shape.h>\n#include "sizes{value}.h"\n',
            [(f"sizes{value}.h", f"#define VALUE {value}")],
        )
        write("disk/shape.h", SHAPE_HEADER)
        check(f"generated {value}", source + KERNEL, SM, "-Idisk", headers=headers)


def cub():
    include = LIBRARY.parent.parent / "include"
    source = (Path(__file__).parents[3] / "examples" / "kernels" / "merge_sort.cu").read_text()
    for items in [1, 2, 3]:
        check(f"sort {items}", source, SM, f"-I{include}/cccl", f"-I{include}", names=[f"merge_sort<float, {items}>"])


for group in sys.argv[2:]:
    globals()[group]()
