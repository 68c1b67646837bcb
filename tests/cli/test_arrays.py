"""Elements and .npy files go in and come out exactly."""

import io
import json

import numpy as np
import pytest

TYPES = "int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 bool".split()


def sample(dtype):
    """Random bits, which for floats cover every exponent."""
    bits = np.random.default_rng(1).bytes(24 * np.dtype(dtype).itemsize)
    array = np.frombuffer(bits, "u1") > 127 if dtype == "bool" else np.frombuffer(bits, dtype)
    return array.reshape(2, 3, 4)


def npy_bytes(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asanyarray(array), version)
    return file.getvalue()


def assert_round_trip(gputask, files):
    for name, contents in files.items():
        gputask.write(contents, f"{name}.npy")
    gputask.run(
        {
            "buffers": {name: {"from": f"{name}.npy"} for name in files},
            "tasks": [],
            "outputs": {name: f"{name}.out" for name in files},
        }
    )
    for name in files:
        expected = np.load(gputask.folder / f"{name}.npy")
        actual = np.load(gputask.folder / f"{name}.out")
        assert (actual.dtype.name, actual.shape) == (expected.dtype.name, expected.shape)
        np.testing.assert_array_equal(actual, expected, name)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_every_type_byte_order_and_memory_order(gputask, version):
    files = {
        f"{dtype}-{ord(endian)}-{order}": npy_bytes(
            sample(dtype).astype(np.dtype(dtype).newbyteorder(endian), order), version
        )
        for dtype in TYPES
        for endian in "<>"
        for order in "CF"
    }
    assert_round_trip(gputask, files)


def test_shapes(gputask):
    shapes = [(), (0,), (3, 0, 2), (1,), (2,) * 8, (700, 1100)]
    arrays = [np.arange(np.prod(shape, dtype=int)).reshape(shape, order="F") for shape in shapes]
    assert_round_trip(gputask, {f"a{i}": npy_bytes(array) for i, array in enumerate(arrays)})


def test_headers_of_other_writers(gputask):
    def file(header):
        return b"\x93NUMPY\1\0" + bytes([len(header), 0]) + header + b"\1\0\2\0"

    files = {
        "python2": file(b"{'descr': '<i2', 'fortran_order': False, 'shape': (1L, 2L), }\n"),
        "compact": file(b'{"shape":(2,),"fortran_order":True,"descr":"=u2"}'),
    }
    assert_round_trip(gputask, files)


def test_every_spelling_of_a_type(gputask):
    codes = [order + code for order in ["", *"<>|="] for code in "?bBhHiIlLqQpPefd"]
    names = TYPES + "byte ubyte short ushort intc uintc int int_ uint intp uintp longlong".split()
    names += "ulonglong half single double float bool_".split()
    files = {}
    for number, descr in enumerate(codes + names):
        header = f"{{u'descr': u'{descr}', 'fortran_order': False, 'shape': (3,)}}\n".encode()
        data = np.array([0, 1, 100]).astype(descr).tobytes()
        files[f"a{number}"] = b"\x93NUMPY\1\0" + bytes([len(header), 0]) + header + data
    assert_round_trip(gputask, files)


def test_true_is_one(gputask):
    gputask.write(npy_bytes(np.array([0, 1, 200], "u1").view(bool)), "x.npy")
    gputask.run("{buffers: {x: {from: x.npy}}, tasks: [], outputs: {x: x.npy}}")
    assert np.load(gputask.folder / "x.npy").tobytes() == b"\0\1\1"


GOOD = npy_bytes(np.zeros(4))
BAD_FILES = [
    (npy_bytes(np.array([{}], object)), "object arrays"),
    (npy_bytes(np.zeros(2, "i4,f8")), "structured arrays"),
    (npy_bytes(np.zeros(2, complex)), "complex arrays"),
    (npy_bytes(np.array(["a"])), "string arrays"),
    (npy_bytes(np.zeros((1,) * 9)), "limit of 8"),
    (GOOD[:-1], "cut short"),
    (GOOD[:40], "damaged"),
    (GOOD.replace(b"(4,)", b"(-4)"), "damaged"),
    (GOOD.replace(b"'shape': (4,),", b" " * 14), "damaged"),
    (GOOD.replace(b"(4,), }" + b" " * 20, b"(" + b"9" * 21 + b",), }"), "size limit"),
    (GOOD.replace(b"NUMPY\1", b"NUMPY\4"), "version 4"),
    (b"PK\3\4 and so on", ".npz"),
    (b"", "not a .npy file"),
    (npy_bytes(np.zeros(4, "f4")), "the file holds f32[4], not f64[4]"),
]


@pytest.mark.parametrize(("contents", "cause"), BAD_FILES, ids=range(len(BAD_FILES)))
def test_bad_file(offline, contents, cause):
    offline.write(contents, "x.npy")
    error = offline.check("buffers: {x: {from: x.npy, type: f64}}\ntasks: []", status=65).stderr
    assert "job.yaml:1:21: buffer 'x'" in error
    assert cause in error


def test_printed_numbers_read_back_exactly(gputask):
    arrays = {dtype: sample(dtype) for dtype in TYPES}
    arrays["halves"] = np.arange(1 << 16, dtype="u2").view("f2")
    arrays["special"] = np.array([np.nan, np.inf, -np.inf, -0.0, 5e-324, 0.1, 1e22])
    for name, array in arrays.items():
        np.save(gputask.folder / name, array)
    job = {"buffers": {name: {"from": f"{name}.npy"} for name in arrays}, "tasks": []}
    printed = gputask.values(job | {"print": list(arrays)})
    assert json.dumps(printed["special"]) == '["nan", "inf", "-inf", -0.0, 5e-324, 0.1, 1e+22]'
    for name, array in arrays.items():
        wide = np.float64 if array.dtype.kind == "f" else array.dtype
        np.testing.assert_array_equal(np.array(printed[name], object).astype(wide), array)

    job["buffers"] = {
        name: {"type": arrays[name].dtype.name, "values": printed[name]} for name in arrays
    }
    assert json.dumps(gputask.values(job | {"print": list(arrays)})) == json.dumps(printed)


def test_halves_round_as_in_numpy(gputask):
    halves = np.arange(0, 0x7BFF, 7, dtype="u2")
    ties = (halves.view("f2").astype(float) + (halves + 1).view("f2")) / 2
    values = np.concatenate([ties, np.nextafter(ties, 0), -np.nextafter(ties, 1e9), [65519.9]])
    job = {"buffers": {"x": {"type": "f16", "values": values.tolist()}}, "tasks": [], "print": "x"}
    assert gputask.values(job)["x"] == values.astype("f2").tolist()


def test_declared_buffers(gputask):
    job = """
        buffers:
          zeros: {type: f64, shape: [2, 1]}
          scalar: {type: bool}
          empty: {type: i8, shape: [2, 0]}
          none: {type: i8, values: []}
          rows: {type: i32, shape: [2, 2], values: [010, 0o10, 0x10, +1e3]}
          alike: {like: rows}
          one: {type: i64, shape: 1, values: -9223372036854775808}
          top: {type: u64, values: 18446744073709551615}
          far: {type: f32, values: [.inf, -.Inf, .NaN]}
        tasks: []
        print: [zeros, scalar, empty, none, rows, alike, one, top, far]
    """
    assert gputask("run", gputask.write(job)).stdout.splitlines() == [
        "zeros = [[0.0], [0.0]]",
        "scalar = false",
        "empty = [[], []]",
        "none = []",
        "rows = [[10, 8], [16, 1000]]",
        "alike = [[0, 0], [0, 0]]",
        "one = [-9223372036854775808]",
        "top = 18446744073709551615",
        "far = [inf, -inf, nan]",
    ]
