"""Operators from CUDA C++ and from PTX, and `op check`."""

import pickle
import subprocess
import sys
import warnings

import affine
import pytest
from harness import DATA, release_root

import preheat as package

pytestmark = pytest.mark.quick

SOURCE = DATA / "golden" / "scale_op.cu"
SPEC = {
    "name": "test::scale",
    "signature": "x:*T[...,n], w:*f32[n], count:i32=numel(x), n:i32, out:*T[...,n]",
    "dtypes": ["f16", "float32"],
    "constants": {"TIMES": 3},
    "grid": "cdiv(count, 128)",
    "block": 128,
    "arch": "sm_80",
}


def scale(kernel="scale<T, TIMES>", compiler=None, **changes):
    return package.Operator.from_cuda(
        package.Program.from_file(SOURCE, defines={"OFFSET": 0.5}, compiler=compiler), kernel, **SPEC | changes
    )


def test_each_dtype_has_its_variant_and_all_pickle():
    op = pickle.loads(pickle.dumps(scale()))
    half, single = (op.plan(f"{dtype}[3,100]", "f32[100]") for dtype in ["f16", "f32"])
    assert "__half" in half.entry and half.entry in half.ptx and single.entry != half.entry
    assert (single.grid, single.extras, single.outputs[0].shape) == ([3, 1, 1], [300, 100], [3, 100])
    assert (op.inputs, op.outputs) == (("x", "w"), ("out",))
    again = package.Operator.from_ptx([half.ptx, single.ptx], **SPEC | {"constants": {}, "arch": ""})
    assert (again.arch, again.plan("f32[3,100]", "f32[100]")) == ("sm_80", single)


def test_the_golden_file_of_version_1_opens():
    """It must never be made again: it stands for those that users have."""
    op = package.Operator.load(DATA / "golden" / "v1.op")
    launch = op.plan("f16[2,3,100]", "f32[100]")
    assert (op.name, launch.grid, launch.block, launch.extras) == ("test::scale", [5, 1, 1], [128, 1, 1], [600, 100])
    assert f".entry {launch.entry}" in launch.ptx


def test_the_golden_file_of_version_2_opens():
    """It must never be made again either."""
    op = package.Operator.load(DATA / "golden" / "v2.op")
    launch = op.plan("f64[2,3,100]", 0.5, "f64[100]")
    assert (op.signature, op.backward.signature) == (affine.FORWARD, affine.BACKWARD)
    assert (launch.grid, launch.block, launch.scalars) == ([6, 1, 1], [128, 1, 1], [100, 0.5, 100])
    assert (op.inputs, op.outputs) == (("x", "alpha", "w", "bias"), ("y", "factors"))


@pytest.mark.parametrize(
    ("signature", "complaint"),
    [
        ("x:*f32[m], n:i32, out y:*f32[m]", "'n' comes from the caller"),
        ("inout x:*f32[n], n:i32, out y:*f32[n]", "'x' is inout"),
    ],
)
def test_tensorrt_refuses_a_callers_scalar_and_a_written_input(signature, complaint):
    program = package.Program.from_source("__global__ void k(float* x, int n, float* y) { *y = x[n]; }")
    op = package.Operator.from_cuda(program, "k", name="test::k", signature=signature, grid=1, block=1, arch="sm_80")
    for register in [op.register_tensorrt, op.onnx_translations]:
        with pytest.raises(package.InvalidArgumentError, match=complaint):
            register()


def test_a_source_may_have_other_kernels_and_tensorrt_names_what_it_cannot_take():
    op = affine.affine(arch="sm_80")
    assert op.plan("f64[4]", w="f64[4]", alpha=1).ptx.count(".entry") == 1
    for register in [op.register_tensorrt, op.onnx_translations]:
        with pytest.raises(package.InvalidArgumentError, match="the dtype of 'y' is f64, which TensorRT lacks"):
            register()
    for inputs, named, complaint in [
        (["f64[4]"], {}, r"has 4 inputs \(x, alpha, w, bias\), and was given 1"),
        (["f64[4]"], {"alpha": 1}, "was not given w"),
        (["f64[4]", 1, "f64[4]"], {"x": 1}, "was given 'x' by name, and expected bias"),
        (["f64[4]", None, "f64[4]"], {}, "'alpha' of test::affine is None; expected a number"),
        (["f64[4]", 1, 2], {}, "'w' of test::affine is an int; expected an array"),
    ]:
        with pytest.raises(package.InvalidArgumentError, match=complaint):
            op.plan(*inputs, **named)


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        (
            {"signature": SPEC["signature"].replace("w:", "weight:")},
            "parameter 2 is 'weight' in the signature, and 'w' in",
        ),
        (
            {"signature": SPEC["signature"].replace("w:*f32", "w:*f16")},
            r"'w' is \*f16 in the signature, and float const\*",
        ),
        ({"signature": SPEC["signature"].replace(", out:*T[...,n]", ", m:i32=1, out:*T[1]")}, "parameter 5 is 'm'"),
        ({"signature": SPEC["signature"] + ", more:*T[1]"}, "the signature has 'more', and the kernel has only 5"),
        ({"constants": SPEC["constants"] | {"ITEMS": 4}}, "'ITEMS' is not among the template arguments"),
        ({"signature": SPEC["signature"].replace("n:i32", "n:f32")}, "'n' is f32 in the signature, and int in"),
        ({"signature": "inout " + SPEC["signature"].replace(" out:", " out out:")}, "'x' is inout in the signature"),
        ({"constants": {}}, "TIMES"),
        ({"kernel": "scale<float, TIMES>"}, "'T' is not among the template arguments"),
        ({"gird": 1}, "has no field 'gird'"),
    ],
)
def test_a_spec_that_does_not_match_its_kernel(changes, complaint):
    with pytest.raises(package.Error, match=complaint):
        scale(**changes)


def test_a_vector_type_needs_its_alignment_stated():
    program = package.Program.from_source("__global__ void k(const float4* x, float4* y) { *y = *x; }")
    spec = {"name": "test::k", "signature": "x:*f32[4], y:*f32[4]", "grid": 1, "block": 1, "arch": "sm_80"}
    with pytest.raises(package.InvalidArgumentError, match=r"'x' is float4 const.* needs an alignment of 16"):
        package.Operator.from_cuda(program, "k", **spec)
    assert package.Operator.from_cuda(program, "k", **spec, alignment=16).outputs == ("y",)


def test_a_const_pointer_is_no_output():
    program = package.Program.from_source("__global__ void k(float* x, const float* y) { *x = *y; }")
    with pytest.raises(package.InvalidArgumentError, match="'y' is an output in the signature, and float const"):
        package.Operator.from_cuda(
            program, "k", name="a::k", signature="x:*f32, y:*f32[]", grid=1, block=1, arch="sm_80"
        )


@pytest.mark.parametrize(
    ("pointer", "body", "warning"),
    [
        ("float*", "x[i] += 1; y[i] = x[i];", "writes"),
        ("float*", "y[i] = atomicAdd(x + 3 * i, 1);", "writes"),
        ("float*", "for (int j = i; j < n; j += 32) (j % 3 ? y : x)[j] = 1;", "writes"),
        ("float*", "__stcs(reinterpret_cast<float4*>(x) + i, float4{});", "writes"),
        ("const float*", "const_cast<float*>(x)[i] = 1;", "writes"),
        ("float*", "*(float*)(((size_t)x + 4 * n - 1) & ~(4 * (size_t)n - 1)) = 1;", "writes"),
        ("float*", "((float*)__shfl_sync(~0U, (unsigned long long)(x + i), 0))[i] = 1;", "writes"),
        ("float*", "*(float*)((size_t)(x + i) ^ (i & 3) << 4) = 1;", "writes"),
        ("float*", "y[((size_t)x ^ (size_t)y) & 15] = 1;", None),
        ("float*", "clear(x, n);", "may write"),
        ("const float*", "y[i] = total(x, n);", None),
        ("float*", "for (int j = i; j < n; j += 32) y[j] = x[j];", None),
        ("float*", "y[int(x[i])] = 1; y[(size_t)x % 16] = 2;", None),
    ],
)
def test_a_kernel_that_writes_an_input_draws_a_warning(pointer, body, warning):
    program = package.Program.from_source(f"""
        __noinline__ __device__ void clear(float* x, int n) {{ while (n--) x[n] = 0; }}
        __noinline__ __device__ float total(const float* x, int n) {{ return n ? x[n] + total(x, n - 1) : 0; }}
        __global__ void k(float* w, {pointer} x, int n, float* y) {{ const int i = threadIdx.x; y[i] = *w; {body} }}""")
    spec = {"name": "a::k", "signature": "w:*f32, x:*f32[n], n:i32, y:*f32[n]", "grid": 1, "block": 32, "arch": "sm_80"}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        package.Operator.from_cuda(program, "k", **spec)
    expected = [f"the kernel of a::k {warning} its input 'x'"] if warning else []
    assert [str(each.message).partition(",")[0] for each in caught] == expected


def test_a_linked_program_is_one_module():
    source = "__device__ float f(float); __global__ void k(const float* x, float* y) { *y = f(*x); }"
    program = package.Program.from_source(source).linked_with(
        package.Input("f.cu", "float f(float x) { return x * 4; }")
    )
    op = package.Operator.from_cuda(
        program, "k", name="a::k", signature="x:*f32, y:*f32[]", grid=1, block=1, arch="sm_80"
    )
    assert "0f40800000" in op.plan("f32[1]").ptx


def test_an_older_driver_gets_the_ptx_of_an_older_nvrtc_or_the_name_of_one():
    roots = ":".join(str(release_root(release)) for release in ["13.0", "12.6", "12.9"])
    compiler = package.Compiler(cuda_root=roots)
    for driver, version in [("13.0", "9.0"), ("12.9", "8.8"), ("12.8", "8.5")]:
        ptx = scale(compiler=compiler, driver=driver, arch="sm_90a").plan("f16[1]", "f32[1]").ptx
        assert f".version {version}\n.target sm_90a" in ptx
    with pytest.raises(package.InvalidArgumentError, match=r"loads up to 8\.4; that needs NVRTC 12\.4 or older"):
        scale(compiler=compiler, driver="12.4")
    with pytest.raises(package.InvalidArgumentError, match="expected text"):
        scale(compiler=compiler, driver=13.10)
    with pytest.raises(package.InvalidArgumentError, match="needs name, signature, grid and block"):
        package.Operator.from_ptx("", name="test::k")


def test_op_check(preheat):
    preheat.compile(SOURCE, "-k", "scale<float, 1>", "-DOFFSET=0", "--emit", "ptx", "-o", "k.ptx")
    signature = "x:*f32,w:*f32,count:i32,n:i32,out:*f32"

    def check(*words, file="k.ptx", signature=signature, block=128, status=1):
        return preheat.one("op", "check", file, "--signature", signature, "--block", block, *words, status=status)

    result = check("--shared-mem", "64K", "--driver", "13.9", status=0)
    assert (result["entry"], result["arch"], result["driver"]) == ("_Z5scaleIfLi1EEvPKT_PKfiiPS0_", "sm_90", "13.9")
    assert "is one too many" in check(signature="x:*f32,n:i32,out:*f32")["error"]
    assert "'w' must be a 32-bit integer" in check(signature=signature.replace("w:*f32", "w:i32"))["error"]
    assert "for TensorRT a scalar must be i32" in check(signature=signature.replace("n:i32", "n:u32"))["error"]
    assert "at most 1024 threads" in check(block="64,32")["error"]
    assert "a block on sm_90 may have" in check("--shared-mem", "228K")["error"]
    assert "a driver for CUDA 12.0 loads up to 8.0" in check("--driver", "12.0")["error"]
    assert "must be PTX" in check(file=SOURCE)["error"]
    assert "--block" in check(block="0", status=2)["error"]


RUN_SAVED = """
import sys, torch, preheat
op = preheat.Operator.load(sys.argv[1])
for dtype in [torch.float16, torch.float32]:
    for shape in [(1,), (3, 100), (7, 5, 333), (0, 4)]:
        x, w = torch.randn(shape, device="cuda").to(dtype), torch.randn(shape[-1], device="cuda")
        out = op(x, w, out=torch.full_like(x, torch.nan))
        torch.testing.assert_close(out, (x.double() * w * 3 + 0.5).to(dtype))
        assert torch.equal(op(x, w), out)
"""


@pytest.mark.gpu
@pytest.mark.parametrize("golden", [True, False])
def test_a_saved_operator_runs_with_no_compiler(gpu, preheat, golden):
    pytest.importorskip("torch", reason="PyTorch is not installed")
    path = DATA / "golden" / "v1.op" if golden else preheat.folder / "k.op"
    if not golden:
        scale(arch="").save(path)
    env = preheat.env | {"PREHEAT_CUDA_ROOT": "/nowhere", "PREHEAT_WORKER": "/nowhere"}
    subprocess.run([sys.executable, "-c", RUN_SAVED, path], env=env, check=True)


@pytest.mark.gpu
def test_what_only_a_gpu_can_refuse(gpu):
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    x, w = torch.ones(8, 8, device="cuda"), torch.ones(9, device="cuda")
    op, ptx = scale(), scale().plan("f32[1]", "f32[1]").ptx
    for call, complaint in [
        (lambda: op(x.T, w[:8]), r"argument 1 \(x\) of test::scale .* not contiguous"),
        (lambda: op(x, w[:8], out=x[:4]), r"'out' of test::scale has the shape \[4, 8\]; expected \[8, 8\]"),
        (lambda: op(x, w[:8], out=x.half()), "'out' of test::scale is f16; expected f32"),
        (lambda: scale(alignment=16)(x, w[1:]), "'w' of test::scale starts at"),
        (lambda: scale(arch="sm_120")(x, w[:8]), "sm_120"),
        (
            lambda: package.Operator.from_ptx(
                ptx.replace("ret;", "rat;"), **SPEC | {"constants": {}, "dtypes": ["f32"]}
            ),
            "PTX",
        ),
    ]:
        with pytest.raises(package.Error, match=complaint):
            call()
