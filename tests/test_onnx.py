"""Loading and calling ONNX models. ONNX's node tests judge the operators, and ONNX Runtime whole models."""

import re
import subprocess
import sys
import traceback
import tracemalloc
import zlib

import numpy as np
import onnx
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from hypothesis import settings
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper, numpy_helper

import tracedsl as td
import tracedsl.testing
from tools.list_onnx_operators import PAGE, page
from tools.onnx_node_tests import model_of, plain_cases, run_case
from tracedsl.onnx import Backend, InvalidModel, UnsupportedModel, load
from tracedsl.onnx.registry import EXPANDED, OPERATORS


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def ints(*values):
    return np.array(values, np.int64)


def parsed(text, opset=18, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}]> graph {text}')
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(x), name) for name, x in weights.items())
    return model


def agrees(model, *calls, atol=2e-5):
    """Checks the compiled and the undecorated model against ONNX Runtime, and returns the compiled one."""
    function, options = load(model), onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model if isinstance(model, str) else model.SerializeToString(), options)
    for call in calls:
        expected = session.run(None, dict(zip(function.input_names, call, strict=True)))
        for results in [function(*call)] + ([] if isinstance(model, str) else [function.__wrapped__(*call)]):
            for found, wanted in zip(results, expected, strict=True):
                assert_allclose(found, wanted, rtol=0, atol=atol, strict=True)
    return function


@pytest.fixture(scope="module")
def cases():
    return plain_cases()


@pytest.mark.parametrize(("mode", "share"), [("as given", 16), ("dynamic", 47), ("undecorated", 1)])
def test_a_fixed_share_of_onnxs_node_tests_pass_or_are_refused(cases, mode, share):
    verdicts = []
    for case in (case for case in cases if zlib.crc32(case.name.encode()) % share == 0):
        try:
            verdicts.append(run_case(case, mode))
        except td.TraceError:
            verdicts.append("refused")
        except Exception as error:
            raise AssertionError(case.name) from error
    assert verdicts.count("passed") >= 0.85 * len(verdicts) > 0


def test_the_definitions_of_expanded_operators_use_only_supported_ones(cases):
    models = {case.name: model_of(case) for case in cases}
    expansions = [
        models[f"{name}_expanded"]
        for name, model in models.items()
        if f"{name}_expanded" in models and model.graph.node[0].op_type in EXPANDED
    ]
    assert expansions
    assert {node.op_type for model in expansions for node in model.graph.node} <= OPERATORS.keys() | EXPANDED


def test_the_list_of_operators_is_current():
    assert PAGE.read_text() == page()


# Sizes


def test_a_range_takes_its_limit_from_a_rank_0_input_and_keeps_its_dtype():
    model = parsed("(int32 n) => (int32[?] y) {y = Range(one, n, two)}", one=np.int32(1), two=np.int32(2))
    function = agrees(model, *([np.array(n, np.int32)] for n in (6, 0, 1, 2, -3, 41)))
    assert function.cache_info().traces == 1


def test_a_range_counts_from_any_start():
    function = load(parsed("(int64 a, int64 b, int64 c) => (int64[?] y) {y = Range(a, b, c)}"))
    for bounds in [(2**60, 2**60 + 5, 2), (-(2**60), -(2**60) - 3, -1), (3, 3, 1)]:
        assert function(*map(np.array, bounds))[0].tolist() == list(range(*bounds))
    with pytest.raises(ValueError, match="delta"):
        function(*map(np.array, (0, 5, 0)))


def test_the_size_of_a_tensor_has_rank_0():
    function = agrees(parsed("(float[a, b] x) => (int64 y) {y = Size(x)}"), [floats(2, 3)], [floats(0, 4)])
    assert function.cache_info().traces == 1


@pytest.mark.parametrize(("split", "opset"), [("Split<num_outputs = 3>", 18), ("Split", 13), ("Split", 11)])
def test_a_dynamic_axis_splits(split, opset):
    model = parsed(f"(float[n] x) => (float[?] a, float[?] b, float[?] c) {{a, b, c = {split}(x)}}", opset)
    assert agrees(model, *([floats(n)] for n in [6, 3, 30] + [8, 100] * (opset == 18))).cache_info().traces == 1


@pytest.mark.parametrize("dtype", [onnx.TensorProto.INT64, onnx.TensorProto.INT32])
def test_shape_arithmetic_is_symbolic_and_makes_no_kernels(dtype):
    two = np.array([2], helper.tensor_dtype_to_np_dtype(dtype))
    text = f"""(float[b, n, 6] x) => (float[?, ?, ?] y) {{
        wide = Shape(x)
        shape = Cast<to = {dtype}>(wide)
        lead = Gather(shape, first)
        doubled = Mul(lead, two)
        halved = Div(doubled, two)
        rows = Cast<to = 7>(halved)
        target = Concat<axis = 0>(rows, rest)
        z = Reshape(x, target)
        y = Neg(z)
    }}"""
    model = parsed(text, first=ints(0), two=two, rest=ints(-1, 3))
    function = agrees(model, [floats(2, 5, 6)], [floats(1, 1, 6)], [floats(7, 3, 6)])
    assert function.cache_info().traces == 1
    assert not re.search(r"\bi(32|64)\b", str(function.inspect(floats(2, 5, 6)).loops))


def test_shapes_and_bounds_from_data_share_one_trace():
    model = parsed("(float[a, b] x, int64[3] shape) => (float[?, ?, ?] y) {y = Reshape(x, shape)}")
    shapes = [ints(2, 3, 4), ints(0, -1, 2), ints(-1, 1, 1), ints(2, 0, 2)]
    function = agrees(model, *([floats(4, 6), shape] for shape in shapes))
    assert function.cache_info().traces == 1
    for wrong in (ints(5, 5, 1), ints(-1, -1, 2), ints(-2, -3, 4), ints(-1, 5, 1)):
        with pytest.raises(ValueError):
            function(floats(4, 6), wrong)
    with pytest.raises(td.TraceError, match="64 bits"):
        function(floats(0, 6), ints(2**32, 2**32, 1))
    model = parsed(
        "(float[n] x, int64[1] a, int64[1] b, int64[1] c) => (float[?] y) {y = Slice(x, a, b, z, c)}", z=ints(0)
    )
    bounds = [(1, 2**63 - 1, 2), (-3, -1, 1), (2**63 - 1, -(2**63), -1), (-99, -99, -2), (5, 2, 1), (7, 0, -3)]
    assert agrees(model, *([floats(9), *map(ints, row)] for row in bounds)).cache_info().traces == 1


def test_each_value_of_an_input_that_names_axes_gets_its_own_trace():
    model = parsed("(float[a, b] x, int64[1] k) => (float[?] y) {j = Neg(k) y = ReduceSum<keepdims = 0>(x, j)}")
    function = agrees(model, *([floats(n, 3), ints(k)] for n in (2, 5) for k in (1, 2)))
    assert function.cache_info().traces == 2


def test_an_axis_that_a_large_input_decides_is_refused():
    model = parsed("(float[a, b] x, int64[n] k) => (float[?, ?] y) {j = ReduceMax(k) y = ReduceSum(x, j)}")
    with pytest.raises(td.TraceError, match="ReduceSum node 'y'.*computed from the data"):
        load(model)(floats(2, 3), np.zeros(100, np.int64))


def test_integer_division_truncates():
    model = parsed("(int32[n] a, int32[n] b) => (int32[n] y) {y = Div(a, b)}")
    agrees(model, [np.int32([7, -7, 7, -7, -6, 0, -1]), np.int32([2, 2, -2, -2, 3, -5, 4])])


@pytest.mark.parametrize("kind", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize("opset", [11, 13])
def test_the_axis_of_a_softmax_means_what_its_opset_says(kind, opset):
    agrees(parsed(f"(float[a, b, c] x) => (float[a, b, c] y) {{y = {kind}<axis = 1>(x)}}", opset), [floats(2, 3, 4)])


IMAGES = [
    "Conv<pads = [1, 0, 2, 1], strides = [2, 1], dilations = [1, 2]>(x, full, bias)",
    'Conv<auto_pad = "SAME_LOWER", strides = [2, 3], group = 2>(x, halves)',
    "Conv<group = 4, pads = [1, 1, 1, 1]>(x, single, bias)",
    "ConvTranspose<strides = [2, 3], pads = [1, 0, 0, 3], output_padding = [1, 0], group = 2>(x, halves, bias)",
    "MaxPool<kernel_shape = [3, 2], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1>(x)",
    'AveragePool<kernel_shape = [3, 3], strides = [2, 2], auto_pad = "SAME_UPPER">(x)',
    "AveragePool<kernel_shape = [3, 2], strides = [2, 2], pads = [1, 0, 1, 0], ceil_mode = 1>(x)",
    'Resize<mode = "linear">(x, , scales)',
    'Resize<mode = "nearest", coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(x, , scales)',
    "BatchNormalization(x, bias, bias, bias, ones)",
    "GroupNormalization<num_groups = 2>(x, bias, ones)",
    'Pad<mode = "reflect">(x, pads)',
    "LRN<size = 3>(x)",
]


@pytest.mark.parametrize("node", IMAGES)
def test_one_trace_serves_images_of_every_size(node):
    weights = {
        "full": floats(4, 4, 3, 2),
        "halves": floats(4, 2, 2, 3),
        "single": floats(4, 1, 3, 3),
        "bias": floats(4),
    }
    weights |= {"ones": np.ones(4, "f"), "scales": np.float32([1, 1, 2, 2]), "pads": ints(0, 0, 2, -1, 0, 0, 1, 2)}
    model = parsed(f"(float[n, 4, h, w] x) => (float[?, ?, ?, ?] y) {{y = {node}}}", 21, **weights)
    assert agrees(model, [floats(2, 4, 9, 12)], [floats(1, 4, 6, 7)], [floats(3, 4, 20, 17)]).cache_info().traces == 1


@pytest.mark.parametrize(("kind", "gates"), [("RNN", 1), ("GRU", 3), ("GRU-linear", 3), ("LSTM", 4)])
def test_recurrent_layers_run_both_ways_over_sequences_of_unequal_length(kind, gates):
    attributes = 'hidden_size = 5, direction = "bidirectional"' + ", linear_before_reset = 1" * ("linear" in kind)
    text = f"""(float[t, b, 3] x, int32[b] lengths) => (float[t, 2, b, 5] y, float[2, b, 5] h) {{
        y, h = {kind.partition("-")[0]}<{attributes}>(x, w, r, bias, lengths)
    }}"""
    model = parsed(text, w=floats(2, 5 * gates, 3), r=floats(2, 5 * gates, 5) / 3, bias=floats(2, 10 * gates))
    calls = [floats(6, 3, 3), np.int32([6, 2, 4])], [floats(2, 4, 3), np.int32([1, 2, 2, 1])]
    assert agrees(model, *calls).cache_info().traces == 1


# Control flow


def test_an_if_on_data_is_one_trace_even_if_its_branches_differ_in_size():
    text = """(float[n] x, bool flag) => (float[?] y) {
        y = If(flag) <then_branch = a () => (float[?] p) {p = Concat<axis = 0>(x, x)},
                      else_branch = b () => (float[?] q) {q = Mul(x, two)}>
    }"""
    calls = ([floats(n), np.array(flag)] for n in (3, 8) for flag in (True, False))
    assert agrees(parsed(text, two=np.float32(2)), *calls).cache_info().traces == 1


def test_a_loop_stops_on_its_condition_and_stacks_what_each_trip_gives():
    text = """(float[2] x, float limit, int64 most) => (float[?] last, float[?, 2] rows, int64[?] trips) {
        last, rows, trips = Loop(most, yes, x) <body = b (int64 i, bool go, float[?] v)
                => (bool again, float[?] longer, float[2] row, int64 trip) {
            longer = Concat<axis = 0>(v, x)
            total = ReduceL1<keepdims = 0>(longer)
            again = Less(total, limit)
            row = Mul(x, total)
            trip = Identity(i)
        }>
    }"""
    calls = (
        [np.float32([1, -2]), np.array(limit, "f"), np.array(most)]
        for limit, most in [(99, 2**63 - 1), (0, 5), (99, 3)]
    )
    function = agrees(parsed(text, yes=True), *calls)
    assert [x.shape for x in function(floats(2), np.array(1, "f"), np.array(0))] == [(2,), (0, 2), (0,)]
    assert function.cache_info().traces == 1


def test_a_scan_follows_its_axes_and_directions():
    text = """(float[n] start, float[n, t] x) => (float[n] last, float[n, t] sums) {
        last, sums = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
                scan_output_axes = [-1], scan_output_directions = [1],
                body = b (float[n] a, float[n] row) => (float[n] c, float[n] d) {c = Add(a, row) d = Neg(c)}>
    }"""
    function = agrees(parsed(text), [floats(3), floats(3, 5)], [floats(2), floats(2, 1)])
    assert [x.shape for x in function(floats(2), floats(2, 0))] == [(2,), (2, 0)]
    assert function.cache_info().traces == 1


# The function


ADD = "(float[n, 3] x, float[n, 3] y) => (float[n, 3] z) {z = Add(x, y)}"


def test_inputs_go_by_position_or_by_any_name():
    model, names = parsed(ADD.replace("Add", "Sub")), ["input.1", "class"]
    model.graph.node[0].input[:] = names
    model.graph.input[0].name, model.graph.input[1].name = names
    function, x, y = load(model), floats(2, 3), floats(2, 3) * 3
    for _ in range(2):
        assert_array_equal(function(**{"class": y, "input.1": x})[0], x - y, strict=True)
        assert_array_equal(function(x, **{"class": y})[0], function(x, y)[0], strict=True)
    with pytest.raises(TypeError, match="'input.1'"):
        function(**{"class": y})


def test_an_input_with_an_initializer_is_optional():
    function = load(parsed("(float[3] w, float[3] x) => (float[3] y) {y = Sub(x, w)}", w=np.float32([1, 2, 3])))
    x = np.float32([5, 5, 5])
    assert [function(x, **given)[0].tolist() for given in ({}, {"w": x}, {}, {"w": -x})] == [
        [4, 3, 2],
        [0, 0, 0],
        [4, 3, 2],
        [10, 10, 10],
    ]
    assert function.cache_info().traces == 2


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ({"z": floats(2, 3)}, TypeError, "unexpected keyword argument 'z'"),
        ({"y": np.ones((2, 3))}, TypeError, r"y is f64\[2, 3\], but .* f32\[n, 3\]"),
        ({"y": floats(3)}, TypeError, r"y is f32\[3\], but .* f32\[n, 3\]"),
        ({"y": [[1.0, 2.0, 3.0]]}, TypeError, "y is a Python list"),
        ({"y": floats(2, 4)}, ValueError, r"y.shape\[1\] is 4, but .* needs 3"),
        ({"y": floats(1, 3)}, ValueError, r"y.shape\[0\] is 1, but .* needs n = 2"),
    ],
)
def test_a_wrong_input_is_a_clear_error(given, error, message):
    function = load(parsed(ADD))
    function(floats(2, 3), floats(2, 3))
    with pytest.raises(error, match=message):
        function(floats(2, 3), **given)


def test_an_index_out_of_bounds_raises():
    function = load(parsed("(int64[n] k) => (float[n, 2] y) {y = Gather(table, k)}", table=floats(5, 2)))
    with pytest.raises(IndexError, match="index 5 is out of bounds") as caught:
        function(ints(0, -5, 5))
    assert "the Gather node 'y'" in "".join(traceback.format_exception(caught.value))


def test_outputs_share_no_memory_with_inputs_weights_or_each_other():
    text = "(float[3] x) => (float[3] a, float[3] b, float[3] c) {a = Identity(x) b = Identity(x) c = Identity(w)}"
    function, x = load(parsed(text, w=np.float32([1, 2, 3]))), np.float32([4, 5, 6])
    for k, output in enumerate(results := function(x)):
        output[...] = k
    assert [result[0] for result in results] == [0, 1, 2]
    assert [result.tolist() for result in function(x)] == [[4, 5, 6], [4, 5, 6], [1, 2, 3]]


def test_a_transposed_weight_is_not_copied_by_a_call():
    text = "(float[n, 512] x) => (float[n, 512] y) {t = Transpose(w) y = MatMul(x, t)}"
    function = agrees(parsed(text, w=floats(512, 512) / 20), [floats(2, 512)])
    assert not re.search(r"512, \d+\]  # heap", str(function.inspect(floats(2, 512)).loops))
    tracemalloc.start()
    try:
        function(floats(2, 512))
        assert tracemalloc.get_traced_memory()[1] < 512 * 512
    finally:
        tracemalloc.stop()


def test_the_fuzzer_draws_arguments_from_a_models_inputs():
    function = load(parsed(ADD))
    tracedsl.testing.check(function, settings=settings(max_examples=15))
    with pytest.raises(AssertionError):
        tracedsl.testing.check(function, reference=lambda x, y: (x - y,), settings=settings(max_examples=15))


def test_a_model_can_be_called_from_a_compiled_function():
    model = load(parsed(ADD))

    @td.jit
    def outer(x):
        return model(x, y=2 * x)[0].sum(1)

    assert_allclose(outer(floats(4, 3)), 3 * floats(4, 3).sum(1), atol=1e-5)


def test_the_backend_runs_a_single_node():
    (y,) = Backend.run_node(helper.make_node("Relu", ["x"], ["y"]), [floats(5)])
    assert_array_equal(y, np.maximum(floats(5), 0), strict=True)
    assert Backend.supports_device("CPU") and not Backend.supports_device("CUDA")


# Loading


def test_weights_in_external_files_and_local_functions_load(tmp_path):
    text = """<ir_version: 9, opset_import: ["": 18, "local": 1]>
        graph (float[300] x) => (float[300] y) {y = local.Leak<slope = 0.5>(x, w)}
        <domain: "local", opset_import: ["": 18]>
        Leak<slope>(a, b) => (d) {c = Add(a, b) d = LeakyRelu<alpha: float = @slope>(c)}"""
    model = onnx.parser.parse_model(text)
    model.graph.initializer.append(numpy_helper.from_array(floats(300), "w"))
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="weights.bin")
    assert_array_equal(load(tmp_path / "model.onnx")(floats(300))[0], np.maximum(2 * floats(300), floats(300)))
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(InvalidModel, match="weights.bin"):
        load(tmp_path / "model.onnx")


def test_all_that_is_unsupported_is_listed_at_load():
    text = """(bfloat16[2] x, seq(float[2]) s, bool c) => (float[2] y) {
        a = com.example.Foo(x)
        b = Cast<to = 17>(a)
        y = If(c) <then_branch = t () => (float[2] p) {p = RandomNormalLike(b)},
                   else_branch = e () => (float[2] q) {q = Pad<mode = "odd">(b, b)}>
    }"""
    with pytest.raises(UnsupportedModel) as caught:
        load(parsed(text))
    for named in ("bfloat16", "sequence", "com.example.Foo", "float8e4m3fn", "RandomNormalLike", "Pad with mode='odd'"):
        assert named in str(caught.value)
    assert not Backend.is_compatible(parsed(text))


def test_an_operator_with_an_older_meaning_is_refused():
    with pytest.raises(UnsupportedModel, match="Clip of opset 9"):
        load(parsed("(float[2] x) => (float[2] y) {y = Clip<min = 0.0>(x)}", 9))


def test_every_truncation_of_a_file_is_an_invalid_model(tmp_path):
    data = parsed("(float[4] x) => (float[4] y) {y = Add(x, w)}", w=floats(4)).SerializeToString()
    for length in range(len(data)):
        (tmp_path / "cut.onnx").write_bytes(data[:length])
        with pytest.raises(InvalidModel, match="cut.onnx"):
            load(tmp_path / "cut.onnx")


def test_operands_that_onnx_wants_alike_are_not_promoted():
    with pytest.raises(InvalidModel, match="both f32 and f64"):
        load(parsed("(float[2] x, double[2] y) => (float[2] z) {z = Add(x, y)}"))(floats(2), np.ones(2))


def test_without_the_onnx_package_the_error_says_how_to_install_it():
    code = "import sys; sys.modules['onnx'] = None; import tracedsl.onnx"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=PAGE.parent.parent)
    assert "pip install 'tracedsl[onnx]'" in result.stderr


def test_minilm_matches_onnx_runtime_from_one_trace_and_its_layers_share_kernels():
    try:
        path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except OSError as error:
        pytest.skip(f"the model cannot be downloaded: {error}")
    calls = []
    for batch, length in [(1, 9), (3, 40), (8, 128)]:
        ids = np.random.default_rng(batch).integers(0, 30_522, (batch, length))
        calls.append([ids, (np.arange(length) < length - 3 * np.arange(batch)[:, None]).astype(np.int64), ids % 2])
    function = agrees(path, *calls, atol=1e-4)
    assert function.cache_info().traces == 1
    # The six layers have eight matrix products each.
    assert len(re.findall("^define", str(function.inspect(*calls[-1]).llvm), re.MULTILINE)) < 6 * 8 / 2
