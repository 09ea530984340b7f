"""Whatever comes in, the outcome is a right result or a ValueError, soon and in little memory."""

import io
import json
import time
import tracemalloc
import zipfile
from contextlib import contextmanager, suppress
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from truths import answers

import driftwise as dw
from driftwise.core import container

SAVED = Path(__file__).parent / "saved" / "version-1"
KINDS = st.sampled_from(["fit", "solution", "agent"])
fuzzing = settings(max_examples=300, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
TABLE = {"t": [0.0, 1.0, 2.5, 3.0], "x": [0.5, -1.25, 2.0, 3.5], "y": [1.0, 2.0, -0.75, 0.25]}


@pytest.fixture(scope="module", autouse=True)
def _compiled():
    dw.read(TABLE, time="t", state="ewma(x, 1)", reward="y")
    for kind in ("fit", "solution", "agent"):
        answers(dw.load(SAVED / f"{kind}.dw"))


@contextmanager
def capped():
    """The caps are far above what any input here needs, so only runaway work can meet them."""
    start = time.process_time()
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < 200e6 and time.process_time() - start < 20
    finally:
        tracemalloc.stop()


def combined(parts):
    """Formulas, each with its value by NumPy."""
    two = {"({} + {})": np.add, "({}-{})": np.subtract, "({} * {})": np.multiply, "MAX({},{})": np.maximum}
    two |= {"({} / {})": np.divide, "({} % {})": np.mod, "(({})^({}))": np.power}
    one = {"(-{})": np.negative, "abs({})": np.abs, "exp({})": np.exp, "sqrt( {} )": np.sqrt}

    def apply(entry, *operands):
        with np.errstate(all="ignore"):
            return entry[0].format(*(text for text, _ in operands)), entry[1](*(value for _, value in operands))

    return st.builds(apply, st.sampled_from(list(two.items())), parts, parts) | st.builds(
        apply, st.sampled_from(list(one.items())), parts
    )


LEAVES = st.sampled_from(
    [("x", np.array(TABLE["x"])), ("`y`", np.array(TABLE["y"])), ("2", 2.0), ("1e-1", 0.1), ("pi", np.pi)]
)


@fuzzing
@given(st.recursive(LEAVES, combined, max_leaves=12))
def test_a_valid_formula_has_its_value_or_is_refused_as_undefined(formula):
    text, expected = formula
    if np.isfinite(expected).all():
        np.testing.assert_allclose(dw.read(TABLE, time="t", state="x", reward=text).rewards, expected, rtol=1e-12)
    else:
        with pytest.raises(ValueError, match="Guard it"):
            dw.read(TABLE, time="t", state="x", reward=text)


TOKENS = "x y t ( ) ( ) , + - * ** ^ / % < == and not `"
TOKENS += " 9 1e999 99999999999999999999 0 .5 lag( ewma( phase( max( where( [ ] . _0 if : = j"


@fuzzing
@given(
    st.lists(st.sampled_from(TOKENS.split()) | st.text(max_size=2), max_size=12), st.sampled_from([1, 1, 1, 150, 3000])
)
def test_any_text_as_a_formula(tokens, repeats):
    with capped(), suppress(ValueError):
        assert np.isfinite(dw.read(TABLE, time="t", state="x", reward="".join(tokens) * repeats).rewards).all()


@fuzzing
@given(
    st.lists(st.integers(-(10**7), 10**7), min_size=2, max_size=12),
    st.sampled_from([",", ";", "\t", "|", " "]),
    st.sampled_from(["{:.2f}", "{:,.2f}", "{:.8e}", '"{:.2f}"', "${:.2f}"]),
    st.booleans(),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["", "Données 2024\n\n", "# made by us\n"]),
    st.sampled_from(["", "\n", "\n\n\n", "\nSource: us\n"]),
)
def test_a_table_in_any_spelling_has_its_numbers(
    tmp_path, cents, separator, spelling, comma, ending, encoding, top, bottom
):
    cells = [spelling.format(value / 100).translate(str.maketrans(",.", ".,") if comma else {}) for value in cents]
    rows = [
        f"{k}{separator}" + (f'"{cell}"' if separator in cell and '"' not in cell else cell)
        for k, cell in enumerate(cells)
    ]
    path = tmp_path / "table.csv"
    path.write_bytes((top + "\n".join([f"T{separator}X", *rows]) + bottom).replace("\n", ending).encode(encoding))
    assert dw.read(path, time="t", state="x", reward="x").rewards.tolist() == [value / 100 for value in cents]


SCRAPS = st.sampled_from(
    [b'"', b",", b";", b"\n", b"\r", b"\0", b"#", b"-", b"9" * 25, b"e999", b" ", b"/", b":", b"\xff\xfe"]
)
EDITS = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 9), SCRAPS | st.binary(max_size=4)), min_size=1, max_size=4)


def edited(content, edits):
    for place, cut, scrap in edits:
        at = int(place * len(content))
        content = content[:at] + scrap + content[at + cut :]
    return content


@fuzzing
@given(
    st.sampled_from(["{}", "2024-01-1{} 10:00", "1{}.01.2024", "170000000{}.25"]),
    EDITS,
    st.sampled_from([dw.read, dw.scan]),
)
def test_any_damage_to_a_text_table(tmp_path, stamp, edits, reader):
    path = tmp_path / "table.csv"
    path.write_bytes(edited(("t,x,e\n" + "".join(f"{stamp.format(k)},{k / 4},a\n" for k in range(8))).encode(), edits))
    with capped(), suppress(ValueError):
        data = reader(path, time="t", state="x", reward="x", episode="e", time_unit="day")
        assert len(data) >= 2
        assert reader is dw.scan or (np.isfinite(data.times).all() and np.isfinite(data.states).all())


@settings(fuzzing, max_examples=100)
@given(st.sampled_from(["parquet", "xlsx"]), EDITS)
def test_any_damage_to_a_binary_table(tmp_path, suffix, edits):
    path = tmp_path / f"table.{suffix}"
    getattr(pl.DataFrame(TABLE), "write_excel" if suffix == "xlsx" else "write_parquet")(path)
    path.write_bytes(edited(path.read_bytes(), [(place, len(scrap), scrap) for place, _, scrap in edits]))
    with capped(), suppress(ValueError):
        assert np.isfinite(dw.read(path, time="t", state="x", reward="y").states).all()


def test_every_damaged_byte_of_a_parquet_file_reads_or_is_refused(tmp_path):
    path, buffer = tmp_path / "table.parquet", io.BytesIO()
    pl.DataFrame(TABLE).write_parquet(buffer, compression="uncompressed")
    whole = buffer.getvalue()
    for at, byte in product(range(len(whole)), (b"\0", b"\x7e")):
        path.write_bytes(whole[:at] + byte + whole[at + 1 :])
        with suppress(ValueError):
            assert len(dw.read(path, time="t", state="x", reward="y")) >= 2


@fuzzing
@given(KINDS, EDITS)
def test_damaged_bytes_are_refused_by_name_or_do_not_matter(tmp_path, kind, edits):
    path = tmp_path / "mine.dw"
    path.write_bytes(
        edited((SAVED / f"{kind}.dw").read_bytes(), [(place, len(scrap), scrap) for place, _, scrap in edits])
    )
    with capped():
        try:
            loaded = dw.load(path)
        except ValueError as error:
            assert "mine.dw" in str(error)
        else:
            assert answers(loaded) == answers(dw.load(SAVED / f"{kind}.dw"))


def slots(tree):
    """Every (container, key) in parsed JSON."""
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree) if isinstance(tree, list) else ():
        yield tree, key
        yield from slots(value)


RESHAPINGS = [lambda a: a[:-1], lambda a: a[..., :1], lambda a: a[None], lambda a: a[:0], np.ravel, np.negative]
RESHAPINGS += [
    lambda a: a.astype(np.int8),
    lambda a: a.astype(str),
    lambda a: a * 10**9,
    lambda a: a.astype(float) * np.nan,
]


@settings(fuzzing, max_examples=400)
@given(KINDS, st.integers(0, 999), st.sampled_from([None, -1, 0, 10**12, 0.5, "x", [], {}, *RESHAPINGS]), st.booleans())
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_edited_content_is_refused_by_name_or_does_not_matter(tmp_path, kind, choice, change, forged):
    with zipfile.ZipFile(SAVED / f"{kind}.dw") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    if callable(change):
        name, buffer = f"{choice % (len(members) - 2)}.npy", io.BytesIO()
        with suppress(TypeError, IndexError):
            np.save(buffer, change(np.load(io.BytesIO(members[name]))))
        members[name] = buffer.getvalue()
    else:
        header = json.loads(members["driftwise.json"])
        places = list(slots(header))
        tree, key = places[choice % len(places)]
        tree[key] = change
        members["driftwise.json"] = json.dumps(header)
    with zipfile.ZipFile(tmp_path / "mine.dw", "w") as archive:
        checksum = members.pop("checksum")
        for name, content in members.items():
            archive.writestr(name, content)
        archive.writestr("checksum", container.seal(archive) if forged else checksum)
    with capped():
        try:
            loaded = dw.load(tmp_path / "mine.dw")
        except ValueError as error:
            assert "mine.dw" in str(error)
        else:
            expected = answers(dw.load(SAVED / f"{kind}.dw"))
            if not forged:
                assert answers(loaded) == expected
                return
            # A forgery can hold any numbers, but what loads must work, and answer for the points that were asked.
            repr(loaded)
            if kind == "fit" and not callable(change) and key == "logged":  # This is a fit that has no advantage.
                with pytest.raises(ValueError, match=r"no actions|^x$"):
                    answers(loaded)
            else:
                found = answers(loaded)
                assert {name: len(found[name]) for name in found} == {name: len(expected[name]) for name in expected}
