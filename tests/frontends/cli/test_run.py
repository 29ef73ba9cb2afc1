import subprocess

import numpy as np
import pytest
from harness import BUILD, KERNELS, ROOT

pytestmark = pytest.mark.quick

SAXPY = ["run", KERNELS / "saxpy.cu", "--kernel", "saxpy<float, 4>", "--grid", "2", "--block", "128"]
random = np.random.default_rng()


def save(preheat, **arrays):
    for name, array in arrays.items():
        np.save(preheat.folder / name, array)


def load(preheat, name):
    return np.load(preheat.folder / name)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("2 x.npy x.npy", "takes 4 arguments (float a, float const* x, float* y, int n), and was given 3"),
        ("2 wide.npy x.npy 8", "argument 2 (x) of saxpy<float, 4> must be float const*, and wide.npy holds 8 of int64"),
        ("2 x.npy x.npy 8.5", "argument 4 (n) of saxpy<float, 4> must be int"),
        ("2 x.npy x.npy 4294967296", "does not fit"),
        ("x.npy x.npy x.npy 8", "'x.npy' is not a number"),
        ("2 3 x.npy 8", "give a .npy file"),
        ("2 gone.npy x.npy 8", "gone.npy: No such file"),
        ("2 fortran.npy x.npy 8", "Fortran order"),
        ("2 swapped.npy x.npy 8", "big-endian"),
        ("2 short.npy x.npy 8", "holds 28 bytes of data, and its header promises 32"),
    ],
)
def test_wrong_arguments_are_refused_before_a_gpu_is_needed(preheat, arguments, cause):
    x = np.ones(8, np.float32)
    save(preheat, x=x, wide=x.astype(np.int64), fortran=np.asfortranarray(x.reshape(2, 4)), swapped=x.astype(">f4"))
    preheat.write("short.npy", preheat.read("x.npy")[:-4])
    assert cause in preheat.one(*SAXPY, "--arch", "sm_90", *arguments.split(), status=1)["error"]


def test_a_driver_that_is_too_old_is_named_beside_the_compiler(preheat):
    preheat.env |= {"LD_LIBRARY_PATH": str(BUILD / "tests"), "PREHEAT_CUDA_ROOT": str(ROOT / ".deps" / "cuda-13.0")}
    error = preheat.one(*SAXPY, "-2", "null", "null", "0", status=1)["error"]
    assert "from CUDA 13.0, and the driver serves only up to CUDA 12.4" in error


@pytest.mark.gpu
def test_saxpy(preheat, gpu):
    x, y = random.standard_normal((2, 10, 100), np.float32)
    save(preheat, x=x, y=y)
    assert preheat.one(*SAXPY, "-2.5", "x.npy", "y.npy", "1000")["written"] == ["y.out.npy"]
    np.testing.assert_allclose(load(preheat, "y.out.npy"), -2.5 * x.astype(float) + y, atol=1e-5)
    np.testing.assert_array_equal(load(preheat, "y.npy"), y)
    preheat.one(*SAXPY, "--in-place", "-2.5", "x.npy", "y.npy", "1000")
    np.testing.assert_array_equal(load(preheat, "y.npy"), load(preheat, "y.out.npy"))


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["merge_sort", "radix_sort"])
def test_sorts_with_and_without_a_pch(preheat, gpu, name):
    for status, (kind, dtype) in zip(
        ["created", "hit", "hit"], [("float", "f4"), ("long", "i8"), ("short", "i2")], strict=True
    ):
        keys = random.integers(-500, 500, (5, 384)).astype(dtype)
        save(preheat, keys=keys)
        launch = ["--kernel", f"{name}<{kind}, 3>", "--grid", "5", "--block", "128", "keys.npy"]
        assert preheat.one("run", KERNELS / f"{name}.cu", *launch)["pch"] == status
        np.testing.assert_array_equal(load(preheat, "keys.out.npy"), np.sort(keys))


@pytest.mark.gpu
def test_rms_norm_into_a_new_array(preheat, gpu):
    x, weight = random.standard_normal((8, 128)).astype(np.float16), random.standard_normal(128).astype(np.float16)
    save(preheat, x=x, weight=weight)
    launch = ["--kernel", "rms_norm<__half, 4>", "--grid", "2", "--block", "128", "--reuse-preamble"]
    preheat.one("run", KERNELS / "rms_norm.cu", *launch, "x.npy", "weight.npy", "out.npy=8,128", "1e-5")
    x = x.astype(float)
    expected = x / np.sqrt((x * x).mean(axis=1, keepdims=True) + 1e-5) * weight
    np.testing.assert_allclose(load(preheat, "out.npy"), expected, rtol=2e-3, atol=1e-4)


@pytest.mark.gpu
def test_block_sum(preheat, gpu):
    values = random.integers(-1000, 1000, 3 * 512, np.int32)
    save(preheat, values=values)
    launch = ["--kernel", "block_sum<int, 4>", "--grid", "3", "--block", "128", "values.npy", "total.npy=1"]
    preheat.one("run", KERNELS / "block_sum.cu", *launch)
    assert load(preheat, "total.npy").tolist() == [values.sum()]


@pytest.mark.gpu
def test_cute_transpose(preheat, gpu):
    tile = random.standard_normal((16, 32), np.float32)
    save(preheat, tile=tile)
    launch = ["--kernel", "transpose<float, 2>", "--grid", "1", "--block", "256", "--reuse-preamble"]
    preheat.one("run", KERNELS / "cute_transpose.cu", *launch, "tile.npy", "out.npy=32,16")
    np.testing.assert_array_equal(load(preheat, "out.npy"), tile.T)


@pytest.mark.gpu
def test_the_standard_headers_compute_what_they_should(preheat, gpu):
    x = random.uniform(0.1, 9, 16).astype(np.float32)
    save(preheat, x=x)
    launch = ["--kernel", "k", "--grid", "1", "--block", "1", "x.npy", "out.npy=24"]
    preheat.one("run", ROOT / "tests" / "data" / "standard_values.cu", *launch)
    a, b = x[:2].astype(float)
    rest = [
        x.sum(dtype=float),
        np.hypot(a, b),
        np.sqrt(a) + np.log(b),
        np.clip(a, 3, 6),
        abs(complex(a, b) ** 2),
        5,
        -1,
        1,
    ]
    np.testing.assert_allclose(load(preheat, "out.npy"), [*np.sort(x), *rest], rtol=1e-5)


@pytest.mark.gpu
def test_a_kernel_that_faults_writes_nothing(preheat, gpu):
    save(preheat, y=np.ones(8, np.float32))
    assert "ILLEGAL_ADDRESS" in preheat.one(*SAXPY, "1", "null", "y.npy", "8", status=1)["error"]
    assert not (preheat.folder / "y.out.npy").exists()


@pytest.mark.gpu
def test_the_examples(preheat, gpu):
    preheat.env["HOME"] = str(preheat.folder / "home")
    assert subprocess.check_output([BUILD / "bin" / "sort"], env=preheat.env, cwd=ROOT, text=True) == "sorted\n"
    demo = subprocess.check_output([BUILD / "bin" / "demo", KERNELS], env=preheat.env, text=True)
    assert demo.count("output is right") == 18


@pytest.mark.gpu
def test_nvrtc_keeps_no_cache_of_its_own(preheat, gpu):
    preheat.env |= {"HOME": str(preheat.folder / "home"), "CUDA_CACHE_PATH": str(preheat.folder / "home")}
    preheat.compile(KERNELS / "saxpy.cu", "--kernel", "saxpy<float, 4>")
    assert not (preheat.folder / "home").exists()
