"""Signatures parse or say why not, and accept exactly the calls that Python's own arithmetic says they should."""

import itertools
import pickle

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tracedsl.graph.signature import Signature
from tracedsl.graph.sizes import Symbol

OUTPUT_FIRST = "i32[xa, (ya + yb) // yc], i32[xa, ya], i32[xb, yb], i32[xc, yc]"


def call(text, *arguments):
    arrays = [np.zeros(value, np.int32) if isinstance(value, tuple) else value for value in arguments]
    Signature.parse(text).check_arguments("oabc", arrays)


@pytest.mark.parametrize(
    "text",
    ["", "-> f32[3]", "f32[n, m], f32[m] -> f32[n]", OUTPUT_FIRST, "int, float, bool, bool[] -> int, c64[?]"]
    + ["u8[4 * k + 1] -> ()", "f16[n, n % 3, ?]"],
)
def test_a_signature_prints_as_written_and_pickles(text):
    assert str(Signature.parse(text)) == text == str(pickle.loads(pickle.dumps(Signature.parse(text))))


@pytest.mark.parametrize("results", ["f32[n], i64[?]", "(f32[n], i64[?])", "(f32[n,], i64[?],)"])
def test_parentheses_around_results_are_optional(results):
    assert str(Signature.parse(f"f32[n] -> {results}")) == "f32[n] -> f32[n], i64[?]"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("float32[n]", "expected a type"),
        ("f32", r"f32\[\] for rank 0"),
        ("float[n]", r"f64\[n\]"),
        ("f32[n", "expected ',' or ']'"),
        ("f32[n] f32[n]", "expected ',', '->' or the end"),
        ("f32[n / 2]", "found '/'"),
        ("f32[n] ->", "a result type"),
        ("f32[-1]", "negative"),
        ("f32[n // (n - n)]", "always zero"),
        ("f32[n * m]", "no argument binds n"),
        ("f32[n * m // m]", "no argument binds m"),
        ("f32[n] -> f32[k]", "no argument binds k"),
        ("f32[? + 1]", "expected ','"),
        pytest.param("f32[" + "(" * 5000, "too deeply", id="parentheses"),
        pytest.param("f32[" + "-" * 5000, "too deeply", id="signs"),
        pytest.param("f32[" + "9" * 5000 + "]", "64 bits", id="digits"),
        pytest.param("f32[n" + " % m // k" * 1000 + "]", "too complicated", id="quotients"),
        pytest.param("f32[" + "*".join(f"(a{i}+b{i})" for i in range(99)) + "]", "too complicated", id="products"),
        pytest.param("f32[n], " * 10**6, "longer than", id="length"),
    ],
)
def test_a_bad_signature_says_what_is_wrong(text, message):
    with pytest.raises(ValueError, match=message):
        Signature.parse(text)


TOKENS = [
    "f32[",
    "i8[",
    "bool",
    "int",
    "[",
    "]",
    "]",
    "(",
    ")",
    ",",
    ",",
    "->",
    "?",
    "n",
    "m",
    "0",
    "1",
    "4",
    "+",
    "-",
    "*",
    "//",
    "%",
    "None",
    "²",
    "\x00",
]


@given(st.text() | st.lists(st.sampled_from(TOKENS)).map(" ".join))
def test_any_text_is_a_signature_or_a_value_error(text):
    try:
        signature = Signature.parse(text)
    except ValueError as error:
        assert "bad signature" in str(error)
    else:
        assert str(Signature.parse(str(signature))) == str(signature)


def test_an_output_may_be_sized_by_later_arguments():
    call(OUTPUT_FIRST, (2, 3), (2, 4), (1, 5), (7, 3))
    with pytest.raises(ValueError, match=r"o.shape\[1\] is 4.* \(ya \+ yb\) // yc = 3.*ya = 4.*yb = 5.*yc = 3"):
        call(OUTPUT_FIRST, (2, 4), (2, 4), (1, 5), (7, 3))


@pytest.mark.parametrize("kind", [ValueError, ZeroDivisionError])
def test_a_zero_divisor_is_an_exception_even_where_it_cancels(kind):
    with pytest.raises(kind, match=r"divides by m, which is zero.*a.shape\[0\]"):
        call("i32[n, n * m // m], i32[m]", (2, 2), (0,))


def test_a_name_without_a_value_is_reported_before_its_uses():
    with pytest.raises(ValueError, match=r"a.shape\[0\] is 2.*4 \* k \+ 1 for some integer k"):
        call("i32[8 // k], i32[4 * k + 1]", (1,), (2,))


KINDS = {
    "int": [3, 2**70],
    "float": [3.0],
    "bool": [True],
    "bool[]": [np.True_, np.array(True)],
    "f64[]": [np.float64(3), np.array(3.0), np.array(3.0, ">f8")],
    "f64[n]": [np.zeros(1), np.ma.zeros(2)],
    "i64[]": [np.int64(3), np.longlong(3)],
    "f32[n]": [np.zeros(1, np.float32)],
}


@pytest.mark.parametrize("text", KINDS)
def test_a_type_accepts_its_own_kind_dtype_and_rank_only(text):
    for value in KINDS[text]:
        call(text, value)
    for value in [None, [1.0], np.array(["a"]), *(v for other in KINDS if other != text for v in KINDS[other])]:
        with pytest.raises(TypeError, match="^o is .* but the signature declares"):
            call(text, value)
    with pytest.raises(TypeError, match="declares 1 arguments, not 0"):
        call(text)


def test_results_are_checked_against_the_arguments():
    signature, x = Signature.parse("f64[n] -> f64[n // 2, ?], int"), np.zeros(5)
    signature.check_results([x], (np.zeros((2, 9)), 3))
    with pytest.raises(ValueError, match="result 0 .* n = 5"):
        signature.check_results([x], (np.zeros((3, 9)), 3))
    for wrong in [(np.zeros((2, 9)), 3.0), (np.zeros(2), 3), np.zeros((2, 9)), None]:
        with pytest.raises(TypeError):
            signature.check_results([x], wrong)


def test_expected_results_are_in_the_callers_symbols():
    signature, a = Signature.parse("int, f32[2 * k] -> f32[k + 1, ?], float"), Symbol("a").size
    bindings, _ = signature.relate([None, (a,)])
    assert signature.expected_results(bindings) == [(np.float32, (a // 2 + 1, None)), (np.float64, ())]


EXPRESSIONS = st.recursive(
    st.sampled_from(["n", "k", "n", "k", "1", "2", "3"]),
    lambda inner: st.builds("({} {} {})".format, inner, st.sampled_from(["+", "-", "*", "//", "%"]), inner),
    max_leaves=5,
)


@given(st.sampled_from(["k", "2 * k + 1", "k - 2", "3 - k", "k + 2", "4 - 2 * k"]), EXPRESSIONS)
@example("k", "n * k // k")
@example("k - 2", "n // (n // (k - 3))")
def test_checks_and_conditions_accept_the_shapes_that_python_computes(binder, expression):
    try:
        signature = Signature.parse(f"i8[{expression}], i8[n, {binder}]")
    except ValueError as error:
        assert "always zero" in str(error) or "negative" in str(error)
        return
    fitting = {}
    for n, k in itertools.product(range(5), range(12)):
        try:
            fitting[eval(expression, {"n": n, "k": k}), n, eval(binder, {"k": k})] = {"n": n, "k": k}
        except ZeroDivisionError:
            continue
    symbols = [Symbol(name) for name in "abc"]
    bindings, conditions = signature.relate([(symbols[0].size,), (symbols[1].size, symbols[2].size)])
    for sizes in itertools.product(range(5), repeat=3):
        values = dict(zip(symbols, sizes))
        assert all(condition.holds(values) for condition in conditions) == (sizes in fitting)
        arguments = [np.zeros(sizes[0], np.int8), np.zeros(sizes[1:], np.int8)]
        if sizes in fitting:
            signature.check_arguments("xy", arguments)
            assert {name.name: size.evaluate(values) for name, size in bindings.items()} == fitting[sizes]
        else:
            with pytest.raises(ValueError):
                signature.check_arguments("xy", arguments)


def test_conditions_on_divisors_come_first():
    shapes = [(Symbol(f"r{i}").size, Symbol(f"c{i}").size) for i in range(4)]
    _, conditions = Signature.parse(OUTPUT_FIRST).relate(shapes)
    assert [str(condition) for condition in conditions] == ["c3 != 0", "c0 == (c1 + c2) // c3", "r1 == r0"]
