"""What an import takes from its files, and how tables of conditions and time series are read."""

import os

import numpy as np
import pytest
from import_helpers import (
    assert_identical,
    export_json,
    get_import_error,
    import_array,
    make_import_study,
    make_noise,
    to_ntcyx,
)

CONDITIONS = [[0.5, -20], [1.25, 1500], [3, 0.001]]


@pytest.fixture
def runs(onset):
    """Three files of one frame, whose pixels hold their position in natural order."""
    for position, name in enumerate(["run1", "run2", "run10"]):
        np.save(onset.directory / f"{name}.npy", np.full((4, 4), position))
    return "run*.npy"


def write_table(onset, text, name="c.csv", encoding="utf-8"):
    (onset.directory / name).write_bytes(text.encode(encoding))
    return name


@pytest.mark.parametrize(
    "text",
    [
        "dose,T\n0.5,-20\n1.25,1500\n3,0.001",
        "\ufeffdose;T\r\n0,5;-20\r\n1,25;1.500\r\n3;1,00E-03\r\n",
        'sep=,\n"dose","T"\n"0,5",\u221220\n"1,25",1 500\n+3,"0,001"\n',
        "Plate 4, second try\t\t\n\n dose \t T \t\n\t\t\n 0.5\t-20\n\n1.25 \t1,500\n3\t.001\nEnd\n",
        "Plate,4\ndose (mM),T [K]\n(mM),(K)\n0.5,-20\n1.25,1500\n3,1e-3\n",
        "# dose T\r0.5 -20\r1.25  1500\r3 0.001\r",
        ',dose,notes,T\n0,0.5 mM,"two\nlines",-20\n1,1.25 mM,,1500\n2,3 mM,ok,0.001\n',
        "Run,dose,T\n3,3,0.001\n1,0.5,-20\n2,1.25,1500\n",
        "dose,FILE,T\n3,RUN10.NPY,0.001\n9,lost,\n0.5,C:\\lab\\run1.npy,-20\n1.25, run2 ,1500\n",
    ],
)
def test_conditions_as_spreadsheets_save_them(onset, runs, text):
    assert import_array(onset, runs, parameters=write_table(onset, text))[
        :, 0, 0, 0, 0
    ].tolist() == [0, 1, 2]
    arrays = export_json(onset)["arrays"]
    assert (arrays["parameter_names"], arrays["parameters"]) == (["dose", "T"], CONDITIONS)


def test_one_column_of_decimal_commas(onset, runs):
    import_array(onset, runs, parameters=write_table(onset, "dose\n0,5\n1,25\n3\n"))
    assert export_json(onset)["arrays"]["parameters"] == [[0.5], [1.25], [3]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a;b\n1;1,500\n2;3\n4;5\n", "line 2: '1,500' could be 1500 or 1.5; set `decimal`"),
        ("a,b\n1,2\n1,5,3\n4,5\n", "line 3 has 3 cells"),
        ("a,b\n1,2\n3,\n4,5\n", "line 3: b has no value"),
        ("a,b\n1,2\n3,high\n4,5\n", "line 3: 'high' in column 'b' is not a number"),
        ("a,b\n1,2\n3,4\n", "2 rows (lines 2 to 3), but there are 3 runs"),
        ("1,2\n3,4\n5,6\n", "must have a header"),
        ("a,b\nmM,K\n1,2\n3,4\n5,6\n", "lines 1 and 2 could each be the header"),
        ("a,a\n1,2\n3,4\n5,6\n", "two columns are called a"),
        ('a,b\n1,"2\n3,4\n5,6\n', "line 2: a quotation mark is never closed"),
        ("file,a\nrun1,1\nrun2,2\n", "names run10.npy"),
        ("file,a\nrun1,1\nrun1,2\nrun2,3\nrun10,4\n", "2 rows, from line 2, name run1.npy"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_line(onset, runs, text, cause):
    assert cause in get_import_error(onset, runs, parameters=write_table(onset, text))


def test_decimal_and_encoding_disambiguate_a_table(onset, runs):
    table = write_table(onset, "dose (µM);b\n1;1,500\n2;3\n4;5\n", encoding="cp1252")
    assert "`encoding`" in get_import_error(onset, runs, parameters=table)
    import_array(onset, runs, parameters=table, encoding="windows-1252", decimal=",")
    assert export_json(onset)["arrays"]["parameters"][0] == [1, 1.5]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({}, "set `axes`"),
        ({"axes": "TCYX"}, "the array has 3 axes"),
        ({"axes": "TTX"}, "each at most once"),
        ({"axes": "TYX", "crop": [2, 0, 5, 5]}, "6 wide and 5 high"),
        ({"axes": "TYX", "frames": [4]}, "none of its 4 frames"),
        ({"axes": "TYX", "channels": ["red"]}, "the channels are c0"),
        ({"axes": "TYX", "bin": 6}, "`bin` is 6"),
        (
            {"axes": "TYX", "frame_interval": -1},
            "frame_interval: is -1; expected a finite value > 0",
        ),
    ],
)
def test_an_impossible_selection_is_refused_with_the_fix(onset, keys, cause):
    np.save(onset.directory / "a.npy", make_noise((4, 5, 6)))
    assert cause in get_import_error(onset, "a.npy", **keys)


def test_a_file_name_that_is_not_utf8_is_refused(onset):
    np.save(onset.directory / os.fsdecode(b"caf\xe9.npy"), make_noise((4, 4)))
    process = onset.start("run", onset.write_study(make_import_study("*.npy")), errors="replace")
    assert "not UTF-8; rename it" in process.communicate()[1]


def test_binning_and_grey_are_means_and_the_mask_follows(onset):
    data = make_noise((2, 3, 9, 13), "u2")
    mask = np.ones((9, 13), bool)
    mask[1, 4] = False
    np.save(onset.directory / "a.npy", data)
    np.save(onset.directory / "mask.npy", mask)
    read = import_array(
        onset, "a.npy", axes="TCYX", crop=[1, 0, 11, 9], bin=2, grey=True, mask="mask.npy"
    )
    expected = data[:, :, :8, 1:11].reshape(2, 3, 4, 2, 5, 2).mean(axis=(1, 3, 5))
    np.testing.assert_allclose(read, to_ntcyx(expected, "TYX"), rtol=1e-6)
    assert np.argwhere(np.array(export_json(onset)["arrays"]["mask"]) == 0).tolist() == [[0, 0, 1]]


def test_recordings_of_51_and_52_frames_are_both_kept_whole(onset):
    data = make_noise((2, 52, 4, 4), "u2")
    np.save(onset.directory / "a1.npy", data[0, :51])
    np.save(onset.directory / "a2.npy", data[1])
    expected = to_ntcyx(data, "NTYX").astype("f4")
    expected[0, 51] = np.nan
    assert_identical(import_array(onset, "a?.npy", axes="TYX"), expected)
    onset("export", "lab/data", "-o", "both.npz")
    assert_identical(import_array(onset, "both.npz"), expected)
    assert "51 to 52 frames" in export_json(onset)["summary"]


def test_a_file_of_times_has_a_row_for_each_run(onset):
    np.save(onset.directory / "a.npy", make_noise((2, 3, 4, 4)))
    import_array(onset, "a.npy", axes="NTYX", times=write_table(onset, "0,1,3\n0,2,4\n"))
    assert export_json(onset)["arrays"]["times"] == [[0, 1, 3], [0, 2, 4]]
    assert "must rise" in get_import_error(
        onset, "a.npy", axes="NTYX", times=write_table(onset, "t\n0\n2\n1\n")
    )


def test_a_long_table_becomes_features_and_exports_as_it_came(onset):
    text = (
        "run,time,dose,x,y\n0,0,0.5,1,-2\n0,1,0.5,3,4\n0,2.5,0.5,5,6\n1,0,0.7,7,8\n1,1,0.7,9,10\n"
    )
    values = import_array(onset, write_table(onset, text))
    np.testing.assert_array_equal(
        values, [[[1, -2], [3, 4], [5, 6]], [[7, 8], [9, 10], [np.nan] * 2]]
    )
    assert export_json(onset)["type"] == "features"
    onset.export_rows("lab/data")
    assert (onset.directory / "export.csv").read_text() == text


def test_a_row_with_a_gap_is_left_out_and_the_rest_keep_their_times(onset):
    values = import_array(onset, write_table(onset, "Time (s);x\n0;1,5\n1;NA\n2;2,5\n3;3,5\n"))
    assert values.tolist() == [[[1.5], [2.5], [3.5]]]
    assert export_json(onset)["arrays"]["times"] == [[0, 2, 3]]


def test_an_array_without_rows_and_columns_is_features(onset):
    data = make_noise((3, 5, 2))
    np.save(onset.directory / "a.npy", data)
    assert_identical(import_array(onset, "a.npy", axes="NTC", channel_names=["u", "v"]), data)
    data[1, 2, 0] = np.inf
    np.save(onset.directory / "a.npy", data)
    assert "run 1 has a value that is not finite at frame 2" in get_import_error(
        onset, "a.npy", axes="NTC"
    )


@pytest.mark.parametrize("name", ["bz_stirred_Ce_415.csv", "bz_stirred_Ce_520.csv"])
def test_real_time_series_with_rounded_times(onset, shared, name):
    path = shared / "recordings" / name
    time, signal = np.loadtxt(path, delimiter=",").T
    assert_identical(import_array(onset, path), signal[None, :, None])
    assert export_json(onset)["detail"]["frame_interval"] == pytest.approx(
        time[-1] / (len(time) - 1)
    )


def test_a_dry_run_shows_the_reading_and_stores_nothing(onset):
    np.save(onset.directory / "a.npy", make_noise((2, 3, 1, 8, 9), "u2"))
    shown = onset("import", "a.npy", "--dry-run").stdout
    assert "2 runs of 3 frames, 1 channel, 8x9, uint16" in shown
    assert "NTCYX" in shown
    assert "8x9" not in onset("list", "datasets").stdout


@pytest.mark.slow
def test_a_file_over_4_gb_is_read_in_bounded_memory(onset):
    data = np.lib.format.open_memmap(onset.directory / "a.npy", "w+", "u2", (2, 1050, 1024, 1024))
    data[-1, -1] = make_noise((1024, 1024), "u2")
    process = onset.start("run", onset.write_study(make_import_study("a.npy", axes="NTYX")))
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    assert usage.ru_maxrss < 300_000
    onset("export", "lab/data", "--run", 1, "-o", "last.npy")
    assert_identical(np.load(onset.directory / "last.npy", mmap_mode="r")[0, -1, 0], data[-1, -1])
