"""Providers in CuTe DSL and in Numba."""

import importlib.util

import cases
import languages
import numpy as np
import pytest
import references
from languages import CUTE_FOLDER, DTYPES, THREADS

import preheat


@pytest.fixture
def cute():
    return pytest.importorskip("cutlass.cute", reason="CuTe DSL is not installed")


@pytest.fixture
def cuda(monkeypatch):
    monkeypatch.setattr(np, "row_stack", np.vstack, raising=False)  # numba-cuda names it, and NumPy 2.5 has dropped it.
    module = pytest.importorskip("numba.cuda", reason="numba-cuda is not installed")
    if not importlib.import_module("numba.cuda.cudadrv.nvvm").is_available():
        pytest.skip("numba-cuda finds no NVVM")
    return module


@pytest.mark.parametrize("name", DTYPES)
def test_cute_keeps_the_items_in_registers(cute, name):
    cubin = languages.cute_cubin(name)
    (report,) = preheat.inspect(cubin).kernels
    assert (report.stack_bytes, [parameter.size for parameter in report.parameters]) == (0, [8, 8, 8, 4])
    CUTE_FOLDER.mkdir(exist_ok=True)
    (CUTE_FOLDER / f"{name}.cubin").write_bytes(cubin)


@pytest.mark.gpu
@pytest.mark.parametrize("name", DTYPES)
def test_cute_on_the_gpu(gpu, name):
    """The test above leaves its cubins in the built tree, for a machine that lacks CuTe DSL."""
    saved = CUTE_FOLDER / f"{name}.cubin"
    if importlib.util.find_spec("cutlass") is None and not saved.exists():
        pytest.skip("CuTe DSL is not installed, and `make test` has not run in this tree")
    cubin = languages.cute_cubin(name) if importlib.util.find_spec("cutlass") else saved.read_bytes()
    kernel = preheat.Program.from_source(cubin).kernel(preheat.inspect(cubin).kernels[0].symbol)
    languages.check(
        DTYPES[name], lambda tiles, *given: cases.launch(kernel, tiles, THREADS, given[:3], np.int32(given[3]))
    )


def test_cute_takes_every_primitive(cute):
    import cutlass

    specs = [spec for spec in cases.specs_for("96") if "Affine" not in spec]
    specs = list({spec.partition(":")[0]: spec for spec in specs if "extern_op" not in spec}.values())
    bundle = preheat.Bundle(specs, arch="sm_90")
    coop = bundle.for_cute()

    def call_all(memory):
        scratch = coop.scratch()
        for provider in bundle.providers.values():
            arguments = []
            for operand in cases.operands_of(provider):
                kind = getattr(cutlass, operand.dtype.title().replace("Bf", "BF"))
                pointer = cute.recast_ptr(memory, dtype=kind)
                if operand.role != "result":
                    tensor = cute.make_rmem_tensor(operand.count, kind)
                    tensor.fill(1)
                    arguments.append(
                        tensor if operand.is_array else pointer if operand.role in ("source", "target") else 1
                    )
            getattr(coop, provider.name)(*arguments, scratch)
            cute.arch.sync_threads()

    @cute.kernel
    def kernel(memory):
        call_all(memory)

    @cute.jit
    def launcher(memory):
        kernel(memory).launch(grid=(1, 1, 1), block=(THREADS, 1, 1))

    cubin = languages.compile_cute(launcher, cute.runtime.make_ptr(cutlass.Int64, 0, cute.AddressSpace.gmem))
    assert len(specs) == 22
    assert preheat.inspect(cubin).kernels[0].shared_bytes >= bundle.scratch_bytes


def test_cute_refuses_what_does_not_fit(cute):
    import cutlass

    coop = languages.bundle_for(np.float32, arch="sm_90").for_cute()

    @cute.kernel
    def kernel():
        coop.total(cute.make_rmem_tensor(4, cutlass.Float32), coop.scratch())

    @cute.jit
    def launcher():
        kernel().launch(grid=(1, 1, 1), block=(THREADS, 1, 1))

    with pytest.raises(Exception, match="items of total must be a tensor of 3 Float32"):
        languages.compile_cute(launcher)
    with pytest.raises(preheat.InvalidArgumentError, match="block_shuffle takes a struct"):
        preheat.Bundle(["block.shuffle:type=Affine,threads=32"], source=references.SOURCE, arch="sm_90").for_cute()
    source = "float wave(float a, float b) { return a + sinf(b); }"
    with pytest.raises(preheat.InvalidArgumentError, match="warp_reduce refers to __cudart_i2opi_f"):
        preheat.Bundle(["warp.reduce:type=f32,op=wave"], source=source, arch="sm_90").for_cute()


def numba_ltoir(cuda, kernel, dtype):
    from numba.cuda import types

    kind = getattr(types, dtype.__name__)
    signature = types.void(kind[::1], types.int32[::1], kind[::1], types.int32)
    return cuda.compile_all(kernel, signature, device=False, abi="numba", output="ltoir", cc=(9, 0))[0]


def test_numba_links_the_bundle_by_itself_and_inlines_it(cuda):
    bundle, kernel = languages.numba_kernel(np.float32, arch="sm_90")
    own, linked = numba_ltoir(cuda, kernel, np.float32)
    assert linked.data == bundle.artifact.code
    inputs = [preheat.Input("numba", bytes(own)), preheat.Input("bundle", linked.data)]
    ptx = preheat.Compiler.shared().compile(preheat.Request(inputs=inputs, emit="ptx").replace(arch="sm_90")).code
    assert (b"bar.sync" in ptx or b"barrier.sync" in ptx, b"call" in ptx, b".local" in ptx) == (True, False, False)
    with pytest.raises(Exception, match="source of load must be a contiguous array of float32"):
        numba_ltoir(cuda, kernel, np.float64)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8, np.uint64])
@pytest.mark.filterwarnings("ignore:.*Grid size")
def test_numba_on_the_gpu(gpu, cuda, dtype):
    def launch(tiles, *given):
        arrays = [cuda.to_device(array) for array in given[:3]]
        cuda.jit(languages.numba_kernel(dtype)[1])[tiles, THREADS](*arrays, given[3])
        return [array.copy_to_host() for array in arrays]

    languages.check(dtype, launch)
