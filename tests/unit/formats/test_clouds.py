"""Reading point clouds."""

import csv
import io
import struct

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import heal_label as hl
from heal_label.formats.clouds import pcd, table
from heal_label.formats.clouds.reading import read_cloud
from tests.support import samples
from tests.support.cloud_writers import NAMES, WRITERS, write_las, write_mcap

INVALID_IN_THE_ZOO = {
    "test.mcap": 85356,
    "ascii_multi_count.pcd": 1,
    "ascii_organized.pcd": 1,
    "binary_compressed_organized.pcd": 1,
}

BAG_WRITERS = {
    "ros1.bag": lambda path, x: samples.bag(path, {"/points": [x]}),
    "lz4.bag": lambda path, x: samples.bag(path, {"/points": [x]}, compression="LZ4"),
    "sqlite": lambda path, x: samples.bag(path, {"/points": [x]}),
    "zstd": lambda path, x: samples.bag(path, {"/points": [x]}, compression="FILE"),
    "in_mcap": lambda path, x: samples.bag(path, {"/points": [x]}, "MCAP", "MESSAGE"),
    "ros1.mcap": lambda path, x: write_mcap(path, x, "ros1"),
    "unindexed.mcap": lambda path, x: write_mcap(path, x, use_chunking=False, use_statistics=False),
    "padded.bag": lambda path, x: samples.bag(
        path, {"/points": [samples.message(x, True, rows=4, order=">", row_padding=24)]}
    ),
}


@pytest.mark.slow
def test_every_cloud_in_the_zoo(zoo):
    rows = [x for x in csv.DictReader((zoo / "files.csv").open()) if x["points"]]
    assert len(rows) == 25
    for row in rows:
        points = hl.read_points(path := zoo / row["file"])
        assert len(points) == int(row["points"]) - INVALID_IN_THE_ZOO.get(path.name, 0), path
        assert points.dtype == np.float32
        assert np.isfinite(points).all()
        assert 0 <= points[:, 3].min() <= points[:, 3].max() <= 1
        # Neither lost, black nor saturated.
        if "intensity" in row["fields"] or path.suffix in (".npy", ".laz"):
            assert 0.03 < points[:, 3].mean() < 0.6, path


@pytest.mark.parametrize("name", WRITERS | BAG_WRITERS)
@pytest.mark.slow
def test_each_format_gives_the_same_points(tmp_path, name):
    values = samples.cloud(brightest=255).round(3)
    values[:, 3] = values[:, 3].round()
    (WRITERS | BAG_WRITERS)[name](tmp_path / name, values)
    np.testing.assert_allclose(hl.read_points(tmp_path / name), values / [1, 1, 1, 255], atol=1e-5)


def test_invalid_returns_are_dropped(tmp_path):
    good, dim = [0, 2, 3, 0.5], [4, 5, 6, np.nan]
    bad = [[np.nan, 1, 1, 0], [1, 1, -np.inf, 0], [0, 0, 0, 0.3], [-0.0, 0, 0, 0], [3e38, 0, 0, 0]]
    path = samples.save(tmp_path / "a.npy", np.array([good, *bad, dim]))
    assert hl.read_points(path).tolist() == [good, [4, 5, 6, 0]]


@pytest.mark.parametrize("name", ["a.laz", "a.npy", "a.xyz"])
def test_map_coordinates_keep_their_millimetres(tmp_path, name):
    local = samples.cloud().astype(float)
    WRITERS[name](tmp_path / name, local + np.array([691_000, 5_334_000, 520, 0]))
    points = hl.read_points(tmp_path / name)
    assert np.ptp(points[:, :3] - local[:, :3], axis=0).max() < 1e-4
    assert np.abs(points[:, :3] - local[:, :3]).max() < 5


class TestColumnsOfABin:
    @pytest.fixture
    def scans(self, zoo, kitti):
        patterns = "**/*.pcd.bin", "hesai*/*.pcd", "sustech*/**/*.pcd", "**/*.feather", "**/*.npy"
        paths = [x for pattern in patterns for x in zoo.glob(pattern)]
        paths += [*kitti.glob("full_scans/*"), *sorted(kitti.glob("training/velodyne/*"))[:5]]
        return [read_cloud(path).values for path in paths]

    @pytest.mark.parametrize("width", [3, 4, 5, 6])
    @pytest.mark.slow
    def test_real_scans_show_their_width_even_when_cut_short(self, scans, tmp_path, width):
        random, path = np.random.default_rng(0), tmp_path / "a.bin"
        for values in scans:
            values = values[: len(values) // 60 * 60]  # a size that every width divides
            ring, time_s = np.arange(len(values)) % 32, np.linspace(0, 0.1, len(values))
            ordered = np.c_[values, ring, time_s].astype("f4")[:, :width]
            for rows in (ordered, random.permutation(ordered)):
                rows.tofile(path)
                np.testing.assert_array_equal(read_cloud(path).values[:, :3], rows[:, :3])
                rows.ravel()[: -(60 // 5 if width == 5 else 5)].tofile(path)
                with pytest.raises(hl.HealLabelError, match="cut short"):
                    read_cloud(path)

    @given(
        width=st.sampled_from([3, 4, 5, 6]),
        count=st.integers(1, 300),
        seed=st.integers(0, 999),
        brightest=st.sampled_from([1, 255]),
        transform=st.sampled_from([np.positive, np.abs, lambda x: np.abs(x) / 30]),
    )
    def test_a_file_is_read_right_or_the_option_is_named(
        self, tmp_path_factory, width, count, seed, brightest, transform
    ):
        values = samples.cloud(seed, count, brightest)
        rows = np.c_[transform(values[:, :3]), values[:, 3], np.zeros((count, 2))][:, :width]
        path = samples.save(tmp_path_factory.getbasetemp() / "any.bin", rows)
        try:
            points = hl.read_points(path)
        except hl.HealLabelError as error:
            assert "--columns" in str(error)  # noqa: PT017
            points = hl.read_points(path, columns=width)
        np.testing.assert_array_equal(points[:, :3], np.float32(rows[:, :3]))

    @pytest.mark.parametrize(("width", "kind"), [(3, "f8"), (4, "f8"), (6, "f8"), (4, "f2")])
    def test_other_floats_are_not_taken_for_float32(self, tmp_path, width, kind):
        np.tile(samples.cloud(count=2400), 2)[:, :width].astype(kind).tofile(tmp_path / "a.bin")
        with pytest.raises(hl.HealLabelError, match="float32"):
            hl.read_points(tmp_path / "a.bin")

    def test_padded_points_of_eight_are_not_taken_for_two_of_four(self, scans, tmp_path):
        for values in scans:
            rows = np.pad(np.insert(values, 3, 1, axis=1), [(0, 0), (0, 3)])
            with pytest.raises(hl.HealLabelError, match="--columns"):
                hl.read_points(samples.save(tmp_path / "a.bin", rows))


class TestText:
    @pytest.mark.parametrize(
        "text",
        [
            "1.5 -2 3 0.25\n4 5 6 1",
            "\ufeffX,Y,Z,Intensity\r\n1.5,-2,3,0.25\r\n\r\n4,5,6,1\r\n",
            "x;y;z;intensity\n1,5;-2;3;0,25\n4;5;6;1\n;;;\n",
            "1,5\t-2\t3\t0,25\t\n4\t5\t6\t1\t\n",
            "1.5, -2, 3, 0.25\n4, 5, 6, 1\n",
            "1.5,-2,3,0.25,\n4,5,6,1,\n",
            "//X Y Z Intensity\n  1.5   -2 3 .25\n4 5 6 1e0\n",
            "2\n1.5 -2 3 0.25 9 9 9\n4 5 6 1 9 9 9\n",
            "# from the scanner\nSite 4, east\n\nz [m],y [m],x [m],i\n3,-2,1.5,0.25\n6,5,4,1\n",
            '"intensity","Points:0","Points:1","Points:2"\n"0.25","1.5","-2","3"\n1,4,5,6\n',
            ',x,y,z,note,intensity\n0,1.5,-2,3,"a, b",0.25\n1,,,,c,0\n2,4,5,6,,1\n',
            "1.5 -2 3 0.25\r4 5 6 1\r",
        ],
    )
    def test_as_people_save_it(self, tmp_path, text):
        path = samples.write(tmp_path / "a.csv", text)
        assert hl.read_points(path).tolist() == [[1.5, -2, 3, 0.25], [4, 5, 6, 1]]

    @pytest.mark.parametrize(
        ("text", "cause"),
        [
            ("x,y,z\n1,2,3\n\n4,five,6\n", "line 4: '4,five,6'"),
            ("x,y,z\n1,2,3\n4,5,5,6\n", "line 3: '4,5,5,6' is not 3 values"),
            ("1 2 3\n4 5", "line 2"),
            ("time,speed,angle\n1,2,3\n", "line 1 has no fields x, y and z"),
            ("1 2 3\n4 5 6 °".encode("cp1252"), "line 2: this is not UTF-8"),
            ("time pos_x pos_y pos_z\n0 1 2 3\n", "line 1 has no fields x, y and z"),
            ("Dear reader", "neither a header"),
            ("x,y,z\n", "no valid point"),
        ],
    )
    def test_a_mistake_is_named_with_its_line(self, tmp_path, text, cause):
        with pytest.raises(hl.HealLabelError, match=rf"a\.csv.*{cause}"):
            hl.read_points(samples.write(tmp_path / "a.csv", text))

    @given(
        values=arrays(
            "f8", st.tuples(st.integers(1, 9), st.just(4)), elements=st.floats(-1e6, 1e6)
        ),
        delimiter=st.sampled_from([",", ";", "\t", " ", ", ", "  ", "|"]),
        ending=st.sampled_from(["\n", "\r\n", "\n\n"]),
        order=st.none() | st.permutations(range(4)),
    )
    def test_any_table_comes_back_exactly(self, values, delimiter, ending, order):
        rows = [[NAMES[x] for x in order], *values[:, order].tolist()] if order else values.tolist()
        text = ending.join(delimiter.join(map(str, row)) for row in rows)
        np.testing.assert_array_equal(table.read(text.encode(), "a.csv"), values)


@given(
    padding=st.lists(st.tuples(st.integers(0, 4), st.sampled_from("124"), st.integers(0, 3))),
    order=st.permutations(range(4)),
    kind=st.sampled_from(["f4", "f8", "i2", "u1"]),
    data=st.sampled_from(["ascii", "binary"]),
)
def test_any_layout_of_a_pcd(padding, order, kind, data):
    values = np.arange(1, 21).reshape(5, 4)
    fields = [(NAMES[x], kind, values[:, x : x + 1]) for x in order]
    for index, size, count in padding:
        fields.insert(index, ("_", f"u{size}", np.full((5, count), 99)))
    if data == "ascii":
        body = "\n".join("\t".join(map(str, x)) for x in np.hstack([x[2] for x in fields])).encode()
    else:
        body = np.hstack([x[2].astype(x[1], order="C").view("u1") for x in fields]).tobytes()
    described = [(name, kind[1], kind[0].upper(), str(x.shape[1])) for name, kind, x in fields]
    content = samples.pcd(*map(" ".join, zip(*described, strict=True)), 5, data, body)
    np.testing.assert_array_equal(pcd.read(content, "a.pcd"), values)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.slow
def test_a_damaged_file_is_named_or_gives_valid_points(tmp_path, name):
    WRITERS[name](path := tmp_path / name, samples.cloud())
    whole, random, refused = path.read_bytes(), np.random.default_rng(0), 0
    for attempt in range(60):
        content = bytearray(whole[: random.integers(len(whole))] if attempt % 2 else whole)
        for place in random.integers(0, 400, 3 * (attempt % 3)):
            content[place : place + 1] = random.bytes(1)
        path.write_bytes(content)
        try:
            assert np.isfinite(hl.read_points(path)).all()
        except hl.HealLabelError as error:
            assert name in str(error)  # noqa: PT017
            refused += 1
    assert refused > 15


@pytest.mark.parametrize("name", [x for x in WRITERS if x[-3:] not in ("bin", "csv", "xyz")])
def test_a_file_that_states_its_size_is_never_read_in_part(tmp_path, name):
    WRITERS[name](path := tmp_path / name, samples.cloud())
    content = path.read_bytes()
    cut = content.rindex(b"\n", 0, -200) + 1 if name.startswith("ascii") else -240
    path.write_bytes(content[:cut])
    with pytest.raises(hl.HealLabelError, match="damaged"):
        hl.read_points(path)


class TestLimits:
    def test_a_header_that_promises_too_much(self, tmp_path):
        many = 10**12
        npy = io.BytesIO()
        header = {"shape": (many, 4), "fortran_order": False, "descr": "<f4"}
        np.lib.format.write_array_header_1_0(npy, header)
        write_las(tmp_path / "a.las", samples.cloud())
        las = bytearray((tmp_path / "a.las").read_bytes())
        las[247:255] = struct.pack("<Q", many)
        for name, content in {
            "a.pcd": samples.pcd("x y z", "4 4 4", "F F F", "1 1 1", many, "binary", b""),
            "b.pcd": samples.pcd("x y z", "4 4 4", "F F F", "1 1 99999999", 99, "ascii", b""),
            "a.ply": f"ply\nformat ascii 1.0\nelement vertex {many}\nend_header\n",
            "a.npy": npy.getvalue(),
            "a.las": las,
        }.items():
            with pytest.raises(hl.HealLabelError, match="the limit is"):
                hl.read_points(samples.write(tmp_path / name, content))

    def test_a_las_header_that_promises_endless_records(self, tmp_path):
        write_las(path := tmp_path / "a.las", samples.cloud())
        content = path.read_bytes()
        with pytest.raises(hl.HealLabelError, match="claims 4,294,967,295 records"):
            hl.read_points(samples.write(path, content[:100] + b"\xff" * 4 + content[104:]))

    def test_a_small_file_that_unpacks_to_too_much(self, tmp_path):
        zeros = np.zeros(10_000_001, "u1")
        np.savez_compressed(tmp_path / "a.npz", x=zeros, y=zeros, z=zeros)
        pyarrow.feather.write_feather(pa.table(dict.fromkeys("xyz", zeros)), tmp_path / "a.feather")
        for name in ("a.npz", "a.feather"):
            with pytest.raises(hl.HealLabelError, match="10,000,001 points"):
                hl.read_points(tmp_path / name)

    def test_text_columns_of_any_length_are_not_unpacked(self, tmp_path):
        pyarrow.feather.write_feather(
            pa.table(dict.fromkeys("xyz", ("1",))), tmp_path / "a.feather"
        )
        with pytest.raises(hl.HealLabelError, match="not all numbers"):
            hl.read_points(tmp_path / "a.feather")

    def test_a_file_that_is_too_large_is_not_read(self, tmp_path):
        with (tmp_path / "a.bin").open("wb") as sparse:
            sparse.truncate(2**36)
        with pytest.raises(hl.HealLabelError, match="bytes, and the limit is"):
            hl.read_points(tmp_path / "a.bin")

    def test_a_chunk_of_a_bag_that_unpacks_to_too_much(self, tmp_path):
        write_mcap(path := tmp_path / "a.mcap", samples.cloud())
        content = bytearray(path.read_bytes())
        start = content.index(b"\x28\xb5\x2f\xfd")
        # A Zstandard frame that declares 8 GiB.
        content[start + 4 : start + 14] = b"\xc0\x00" + struct.pack("<Q", 2**33)
        with pytest.raises(hl.HealLabelError, match=r"a\.mcap.*MemoryError"):
            hl.read_points(samples.write(path, content))

    def test_a_pickle_is_not_run(self, tmp_path):
        class Toucher:
            def __reduce__(self):
                return (tmp_path / "ran").touch, ()

        np.save(tmp_path / "a.npy", np.array([[Toucher()] * 4]))
        np.savez(tmp_path / "a.npz", np.array([[Toucher()] * 4]))
        for name in ("a.npy", "a.npz"):
            with pytest.raises(hl.HealLabelError, match="damaged"):
                hl.read_points(tmp_path / name)
        assert not (tmp_path / "ran").exists()
