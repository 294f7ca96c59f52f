"""Lists of frames, as spreadsheets save them."""

import pytest

import heal_label as hl
from heal_label.workspace.records import frames
from heal_label.workspace.store import Store
from tests.support.samples import cloud, save, write

NUMBERS = "000000", "000008", "000009", "001234"
STAMPS = "1532402927647951", "1532402927747953", "1532402927847955"
SECONDS = "1532402927.600000", "1532402927.647951", "1532402927.747953"

CLEAR = [
    (NUMBERS, "8\n1234", [1, 3]),
    (NUMBERS, "0\n8", [0, 1]),
    (NUMBERS, "8.0\n1234.00", [1, 3]),
    (NUMBERS, "8,0\n1234,0", [1, 3]),
    (NUMBERS, '"000008"\r\n"1,234"\r\n', [1, 3]),
    (NUMBERS, "=\"000008\"\n'001234\n'000009'", [1, 2, 3]),
    (NUMBERS, "sep=;\nFrame ID;\n8;\n;\n1234;;", [1, 3]),
    (NUMBERS, ",frame,\n,000008,", [1]),
    (NUMBERS, "training/velodyne/000008\nimage_2\\000009.png\n1234.bin", [1, 2, 3]),
    (STAMPS, "1.532402927747953e+15", [1]),
    (STAMPS, "1532402927747950", [1]),
    (SECONDS, "1532402927.6\n1532402927.74795", [0, 2]),
    (("8", "008", "9"), "008", [1]),
    (("a,b", "a", "b"), 'name\n"a,b"', [0]),
]
UNCLEAR = [
    (STAMPS, "1.53E+15", "rounded"),
    (STAMPS, "1,53E+15;", "rounded"),
    (STAMPS[:1], "1.53E+15", "rounded"),
    (SECONDS, "1532402928", "rounded"),
    (("08", "008"), "8", "008 or 08"),
    (NUMBERS, "0,000008\n1,000009", "more than one"),
    (NUMBERS, "000008 000009", "more than one"),
    (NUMBERS, "0\n000008", "heading"),
    (NUMBERS, "1.234", "named like"),
    (("2024-01-05", "2024-01-06"), "1/5/2024", "named like"),
    (("scan_008", "scan_009"), "8", "named like"),
]


def data_set(folder, names, listed):
    for seed, name in enumerate(names):
        save(folder / f"points/{name}.npy", cloud(seed))
        write(folder / f"labels/{name}.txt", "9 0 -1 4 2 1.5 0 Car")
    return write(folder / "ImageSets/val.txt", listed)


def names_in(workspace, split):
    store = Store.open(workspace.root)
    return {frames.get(store, x).name for x in frames.states_in_recording_order(store, split)}


@pytest.mark.parametrize(("names", "listed", "rows"), CLEAR)
@pytest.mark.slow
def test_what_is_clear_is_matched(workspace, tmp_path, names, listed, rows):
    ids, meant = data_set(tmp_path / "in", names, listed), {names[x] for x in rows}
    assert not workspace.add(tmp_path / "in", ids=ids).problems
    assert names_in(workspace, None) == meant
    assert not workspace.add(tmp_path / "in", labelled=True).problems
    assert names_in(workspace, "val") == meant


@pytest.mark.parametrize(("names", "listed", "cause"), UNCLEAR)
@pytest.mark.slow
def test_the_rest_is_refused_and_nothing_is_stored(workspace, tmp_path, names, listed, cause):
    ids = data_set(tmp_path / "in", names, listed)
    for options in ({"labelled": True}, {"ids": ids}):
        with pytest.raises(hl.HealLabelError, match=f"val.txt, line 1: .*{cause}"):
            workspace.add(tmp_path / "in", **options)
    assert not names_in(workspace, None)


@pytest.mark.parametrize(
    ("names", "listed", "count"),
    [
        (NUMBERS, "000007\n000008\n007480", 1),
        (NUMBERS, "7\n10", 0),
        (STAMPS, "1532402927947950\n1.9E+15", 0),
        (SECONDS, "1532402927.847955", 0),
        (("day_1", "day_2"), "night_1", 0),
    ],
)
def test_frames_that_were_not_downloaded_are_passed_over(workspace, tmp_path, names, listed, count):
    data_set(tmp_path / "in", names, listed)
    report = workspace.add(tmp_path / "in", labelled=True)
    assert (report.labelled, report.validation, report.problems) == (len(names), count, [])


@pytest.mark.parametrize(
    ("names", "listed"), [(NUMBERS, "frame_8"), (("scan_008", "scan_009"), "scan_008_lidar")]
)
def test_a_list_that_spells_every_name_otherwise_is_refused(workspace, tmp_path, names, listed):
    data_set(tmp_path / "in", names, listed)
    with pytest.raises(hl.HealLabelError, match="line 1: there is no scan named"):
        workspace.add(tmp_path / "in", labelled=True)
    assert not names_in(workspace, None)


def test_the_training_list_is_read_the_same_way(workspace, tmp_path):
    data_set(tmp_path / "in", NUMBERS, "000008\n000009")
    write(tmp_path / "in/ImageSets/train.txt", "frame\n9.0")
    workspace.add(tmp_path / "in", labelled=True)
    assert names_in(workspace, "val") == {"000008"}
