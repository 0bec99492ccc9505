"""What the package hands to the library, on the fake driver. NumPy's arrays stand in for those of a GPU."""

import contextlib
import ctypes
import os
import re
import struct
import subprocess
import sys
import unittest
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
from support import SOURCE, main

import kiln
from kiln import _library, _streams


class OnGpu:
    def __init__(self, values, device=0):
        self.values, self.device, self.dtype, self.streams = values, device, values.dtype, []
        self.address = values.ctypes.data

    def __dlpack_device__(self):
        return 2, self.device

    def __dlpack__(self, *, stream):
        self.streams.append(stream)
        return self.values.__dlpack__()

    def __array_namespace__(self):
        return SimpleNamespace(empty=lambda shape, dtype, device: OnGpu(np.empty(shape, dtype), device))


def floats(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


class WithCalls(unittest.TestCase):
    def setUp(self):
        self.calls = self.spy(_library, "call")

    def spy(self, module, name):
        patch = mock.patch.object(module, name, wraps=getattr(module, name))
        self.addCleanup(patch.stop)
        return patch.start()

    def last(self, name):
        """The arguments of a function of the library, with structs in place of references to them."""
        arguments = [call.args[1:] for call in self.calls.call_args_list if call.args[0] == name][-1]
        return [getattr(argument, "_obj", argument) for argument in arguments]

    @contextlib.contextmanager
    def refused(self, words, code="invalid_argument"):
        with self.assertRaisesRegex(kiln.Error, words) as caught:
            yield
        self.assertEqual(caught.exception.code, code)


class Header(unittest.TestCase):
    def test_every_field_and_constant_is_as_in_c(self):
        facts = [f"KILN_{code.upper()} == {number}" for number, code in enumerate(_library.CODES, 1)]
        facts += [f"KILN_FEATURE_{name.upper()} == {1 << bit}" for bit, name in enumerate(_library.FEATURES)]
        for kind in ctypes.Structure.__subclasses__():
            if kind.__module__ != _library.__name__:
                continue
            name = "kiln" + re.sub("[A-Z]", r"_\g<0>", kind.__name__).lower()
            facts.append(f"sizeof({name}) == {ctypes.sizeof(kind)}")
            for field, _ in kind._fields_:
                facts.append(f"offsetof({name}, {field}) == {getattr(kind, field).offset}")
                facts.append(f"sizeof({name}::{field}) == {getattr(kind, field).size}")
        self.assertIn("offsetof(kiln_attention_args, k) == 64", facts)
        Path("facts.cpp").write_text("#include <kiln/kiln.h>\n" + "".join(f"static_assert({f});\n" for f in facts))
        subprocess.run(["c++", "-std=c++17", "-fsyntax-only", f"-I{SOURCE}/include", "facts.cpp"], check=True)
        header = (SOURCE / "include/kiln/kiln.h").read_text()
        self.assertEqual(len(re.findall(r"KILN_FEATURE_\w+ =", header)), len(_library.FEATURES))


class Kernels(WithCalls):
    def passed(self):
        _, _, values, sizes, _ = self.last("kernel_launch")
        pointers = ctypes.cast(values, ctypes.POINTER(ctypes.c_void_p))
        return b"".join(ctypes.string_at(pointers[i], size) for i, size in enumerate(sizes))

    def test_each_kind_of_argument_is_passed_as_c_has_it(self):
        kernel = kiln.Kernel("__global__ void run(float*, void*, int, float, bool, long long, double) {}")
        x = OnGpu(floats(8, 4)[2:])
        kernel.launch((3, 2), np.int64(64), x, None, -5, 0.5, True, ctypes.c_int64(1 << 40), np.float64(0.1))
        launch = self.last("kernel_launch")[1]
        self.assertEqual((list(launch.grid), list(launch.block)), ([3, 2, 0], [64, 0, 0]))
        self.assertEqual(self.passed(), struct.pack("=QQif?qd", x.address, 0, -5, 0.5, True, 1 << 40, 0.1))

    def test_a_number_gets_the_type_of_its_parameter_where_the_symbol_tells_it(self):
        source = "template <class T, int N> struct Pair {}; template <class T> __global__ void run"
        source += "(const T* __restrict__, Pair<T, 1>*, float, size_t, double) {}"
        x = OnGpu(np.zeros(4, np.uint32))
        kiln.Kernel(source, "run<int>").launch(1, 32, x, x, 2, 1 << 40, 0.1)
        self.assertEqual(self.passed(), struct.pack("=QQfQd", x.address, x.address, 2, 1 << 40, 0.1))
        with self.refused("argument 1 holds float32; convert it to int32 or uint32"):
            kiln.Kernel(source, "run<int>").launch(1, 32, OnGpu(floats(4)), x, 2, 1, 0.1)
        small, halves = (
            kiln.Kernel("__global__ void run(unsigned short*, char, bool) {}"),
            OnGpu(floats(4, dtype=np.float16)),
        )
        small.launch(1, 32, halves, 65, 1)
        self.assertEqual(self.passed(), struct.pack("=Qb?", halves.address, 65, True))
        with self.refused("argument 3 is 5, and its parameter is bool"):
            small.launch(1, 32, halves, 65, 5)
        kiln.Kernel('extern "C" __global__ void run(float*, int, float) {}').launch(1, 32, x, 2, 2.0)
        self.assertEqual(self.passed(), struct.pack("=Qif", x.address, 2, 2))

    def test_a_wrong_argument_is_named(self):
        kernel = kiln.Kernel("__global__ void run(float*, int) {}")
        x = OnGpu(floats(8, 4))
        for words, arguments in {
            "argument 1 is not on an NVIDIA GPU": (floats(4), 1),
            "argument 1 has strides": (OnGpu(floats(8, 4).T), 1),
            "argument 2 is on GPU 1": (x, OnGpu(floats(4), device=1)),
            "argument 2 is 4294967296, which does not fit int": (x, 1 << 32),
            "argument 1 holds float64; convert it to float32": (OnGpu(floats(4, dtype=np.float64)), 1),
            r"argument 1 is a number, and its parameter is float\*": (0, 1),
            "argument 2 is an array": (x, x),
            "argument 2 is 1.0, and its parameter is int": (x, 1.0),
            "argument 2 is of type float32": (x, np.float32(1)),
            "argument 2 is of type NoneType": (x, None),
            "takes 2 arguments": (x,),
            "argument 2 is of type str": (x, "1"),
            "4 bytes": (x, ctypes.c_int64(1)),
        }.items():
            with self.subTest(words), self.refused(words):
                kernel.launch(1, 32, *arguments)
        for grid in (-1, 1 << 32, 2.0, (1, 0), (1, 1, 1, 1)):
            with self.subTest(grid), self.refused("grid"):
                kernel.launch(grid, 32, x, 1)

    def test_all_that_describes_a_source_reaches_the_compiler(self):
        Path("my folder").mkdir()
        Path("my folder/b.h").write_text("#define B 2\n")
        Path("k.cu").write_text(
            '#include "a.h"\n#include <b.h>\nstatic_assert(A + B + C + D == 10 && ON, "");\n'
            "template <class T> __global__ void run() {}"
        )
        described = {"headers": {"a.h": "#define A 1"}, "include_dirs": "my folder", "options": ["-DD=4"]}
        kiln.Kernel(Path("k.cu"), "run<int>", definitions={"C": 3, "ON": True}, **described).compile()
        with self.refused("static assertion", "compile_failed"):
            kiln.Kernel(Path("k.cu"), "run<int>", definitions={"C": 4, "ON": True}, **described).compile()

    def test_the_gate_refuses_and_warming_fills_the_cache(self):
        source = "__global__ void warmed() {}"
        with self.refused("wgmma", "refused"):
            kiln.Kernel(source, needs=["WGMMA"]).warm("sm_86")
        with self.refused("shared memory", "refused"):
            kiln.Kernel(source, shared_bytes=200 << 10).warm("sm_86")
        with self.refused("no feature 'magic'"):
            kiln.Kernel(source, needs="magic")
        with self.refused("definition A is of type NoneType"):
            kiln.Kernel(source, definitions={"A": None})
        with self.refused("header a.h is of type .*Path"):
            kiln.Kernel(source, headers={"a.h": Path("a.h")})
        with self.refused("zero byte"):
            kiln.Kernel(source + "\0#error")
        kiln.Kernel(source).warm("8.6", "SM_75")
        script = f"import kiln; kiln.Kernel({source!r}).warm(*__import__('sys').argv[1:])"
        for targets, status in ((["86", "75"], 0), (["90"], 1)):
            never = os.environ | {"KILN_COMPILE": "never"}
            done = subprocess.run([sys.executable, "-c", script, *targets], env=never, capture_output=True, check=False)
            self.assertEqual(done.returncode, status, done.stderr)


class Streams(WithCalls):
    def setUp(self):
        super().setUp()
        self.waits = self.spy(_streams, "synchronize")
        self.tensor, self.ndarray = type("Tensor", (OnGpu,), {}), type("ndarray", (OnGpu,), {})
        torch = SimpleNamespace(current_stream=lambda device: SimpleNamespace(cuda_stream=0x100 + device))
        cupy = SimpleNamespace(get_current_stream=lambda device: SimpleNamespace(ptr=0x200))
        self.switches = torch.device = cupy.Device = mock.MagicMock()
        modules = {
            "torch": SimpleNamespace(__name__="torch", Tensor=self.tensor, cuda=torch),
            "cupy": SimpleNamespace(__name__="cupy", ndarray=self.ndarray, cuda=cupy),
        }
        patch = mock.patch.dict(sys.modules, modules)
        patch.start()
        self.addCleanup(patch.stop)

    def stream_for(self, first, second, **options):
        kiln.Kernel("__global__ void run(float*, float*) {}").launch(1, 32, first, second, **options)
        return self.last("kernel_launch")[1].stream

    def test_the_first_arrays_stream_is_used_and_others_are_ordered_before_it(self):
        first, second = self.tensor(floats(4), device=1), self.ndarray(floats(4), device=1)
        self.assertEqual(self.stream_for(first, second), 0x101)
        self.assertEqual((first.streams, second.streams), ([-1], [0x101]))
        self.assertEqual(self.switches.call_args_list, [mock.call(1)] * 2)
        self.assertEqual(self.stream_for(second, first), 0x200)
        self.waits.assert_not_called()

    def test_a_stream_may_be_given_in_each_frameworks_form(self):
        x = OnGpu(floats(4))
        forms = {"cuda_stream": 0x300, "ptr": 0x300, "__cuda_stream__": lambda: (0, 0x300)}
        for stream in (0x300, *(SimpleNamespace(**{name: value}) for name, value in forms.items())):
            self.assertEqual(self.stream_for(x, x, stream=stream), 0x300)
        self.assertEqual(set(x.streams), {0x300})
        self.waits.assert_not_called()
        with self.refused("the stream is 'default'"):
            self.stream_for(x, x, stream="default")

    def test_the_host_waits_for_a_framework_without_streams(self):
        x = OnGpu(floats(4))
        self.assertIsNone(self.stream_for(x, x))
        self.assertEqual(x.streams, [1, 1])
        self.waits.assert_called_once_with(0, 0)


class Operations(WithCalls):
    def test_floats_of_the_right_size_but_another_kind_are_refused(self):
        halves = floats(64, 256, dtype=np.float16)
        for words, (values, kind) in {
            "not bf16": (halves, "bf16"),
            "byte order": (halves.astype(">f2"), "f16"),
            "transpose them": (halves.T, "f16"),
        }.items():
            with self.subTest(words), self.refused(words):
                kiln.Weights(values, kind, rows=64, columns=256)

    def test_a_product_takes_any_number_of_axes_and_rows_with_gaps(self):
        weights = kiln.Weights(floats(64, 256, dtype=np.float16), "F16", rows=64, columns=256)
        for values, tokens, stride in (
            (floats(256), 1, 0),
            (floats(2, 3, 256), 6, 0),
            (floats(3, 512)[:, 256:], 3, 512),
        ):
            x = OnGpu(values)
            y = kiln.matmul(weights, x)
            self.assertEqual(y.values.shape, (*values.shape[:-1], 64))
            given = self.last("matmul")[1]
            self.assertEqual((given.y, given.x, given.tokens, given.x_stride), (y.address, x.address, tokens, stride))
        self.assertEqual(kiln.matmul(weights, OnGpu(floats(0, 256))).values.shape, (0, 64))

        x = floats(4, 256)
        for words, (source, out) in {
            "x holds float16; convert it to float32": (OnGpu(x.astype(np.float16)), None),
            r"x has the shape \(4, 128\)": (OnGpu(floats(4, 128)), None),
            "x has strides": (OnGpu(floats(256, 4).T), None),
            r"x has strides of \(-1024": (OnGpu(x[::-1]), None),
            "x is on GPU 1": (OnGpu(x, device=1), None),
            "x is of type list": ([1.0], None),
            "out has the shape": (OnGpu(x), OnGpu(floats(3, 64))),
            "out overlaps x": (OnGpu(x), OnGpu(x[3].reshape(4, 64))),
        }.items():
            with self.subTest(words), self.refused(words):
                kiln.matmul(weights, source, out=out)
        with self.refused("bytes"):
            kiln.Weights(bytes(100), "q4_k", rows=64, columns=256)

    def test_attention_reads_its_sizes_and_strides_from_the_arrays(self):
        q, counts = OnGpu(floats(2, 3, 8, 64)), OnGpu(np.ones(2, np.int32))
        k = OnGpu(floats(2, 4, 100, 64, dtype=np.float16).transpose(0, 2, 1, 3))
        v = OnGpu(floats(2, 100, 4, 32))
        y = kiln.attention(q, k, v, causal=True, scale=0.25, key_counts=counts)
        self.assertEqual(y.values.shape, (2, 3, 8, 32))
        given = self.last("attention")[1]
        wanted = {"queries": 3, "keys": 100, "heads": 8, "kv_heads": 4, "head_size": 64, "value_size": 32}
        wanted |= {"sequences": 2, "key_format": 1, "value_format": 0, "causal": True, "scale": 0.25}
        wanted |= {"y": y.address, "q": q.address, "k": k.address, "v": v.address, "key_counts": counts.address}
        self.assertEqual({name: getattr(given, name) for name in wanted}, wanted)
        strides = given.k_strides.contents
        self.assertEqual((strides.token, strides.head, strides.sequence), (128, 12800, 51200))

        for words, changed in {
            "q holds float16": {"q": k},
            "k holds int32": {"k": counts},
            r"give \[sequence": {"q": OnGpu(floats(3, 8, 64))},
            "v has the shape": {"v": OnGpu(floats(2, 99, 4, 32))},
            "v has strides": {"v": OnGpu(floats(2, 100, 4, 64)[..., ::2])},
            "key_counts holds int64": {"key_counts": OnGpu(np.ones(2, np.int64))},
            "heads": {"q": OnGpu(floats(2, 3, 6, 64))},
            "scale is 0": {"scale": 0},
        }.items():
            with self.subTest(words), self.refused(words):
                kiln.attention(**{"q": q, "k": k, "v": v} | changed)


if __name__ == "__main__":
    main()
