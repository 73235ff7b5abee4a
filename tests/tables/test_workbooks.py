import zipfile
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet
import xlwt

from epidsl.common import limits


def save(bench, merged=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save(bench.folder / "d.xlsx")


def test_a_table_among_titles_and_notes(bench):
    rows = [["Report"], [], [None, "day", "n"], [None, date(2020, 1, 2), 1.234], [None, "2020/1/3", "2,5"], ["Source: us"]]
    save(bench, cover=[["About"], ["Made by us"]], data=rows)
    assert bench.csv('read("d.xlsx")') == "day,n / 2020-01-02,1.234 / 2020-01-03,2.5"


def test_the_sheet_is_found_by_the_columns_that_the_spec_uses(bench):
    save(bench, a=[["k", "deaths"], ["x", 1]], b=[["k", "cases"], ["x", 2]])
    assert bench.csv('read("d.xlsx") |> keep([cases])') == "cases / 2"
    assert bench.csv('read("d.xlsx", sheet = 2)') == "k,cases / x,2"
    assert bench.csv('read("d.xlsx")') == "k,deaths / x,1" and "not b" in bench.said("warning")
    assert "choose from a, b" in bench.refusal('read("d.xlsx", sheet = "zz")')


def test_merged_labels_are_repeated_but_amounts_are_not(bench):
    save(bench, ["A2:A3", "B2:B3", "C2:C3"], s=[["place", "year", "n", "m"], ["North", 2001, 5, 1], [None, None, None, 2]])
    assert bench.csv('read("d.xlsx")') == "place,year,n,m / North,2001,5,1 / North,2001,,2"


def test_workbook_keys_match_by_value(bench):
    save(bench, s=[["id", "at", "n"], [1.0, datetime(2020, 1, 2, 8), 7], [2.5, datetime(2020, 1, 2, 9), 8]])
    bench.write("id,at\n1,02.01.2020 08:00\n2.5,02.01.2020 09:00\n")
    assert bench.table('read("d.csv") |> join(read("d.xlsx"), on = [id, at])').frame.n.tolist() == [7, 8]


def test_a_formula_error_is_not_taken_for_an_empty_cell(bench):
    save(bench, s=[["k", "n"], ["a", 1], ["b", "#DIV/0!"], ["c", "#N/A"]])
    assert '"#DIV/0!" (row 2) (' in bench.refusal('read("d.xlsx") |> summarize(n = sum(n))')


def test_xls(bench):
    book = xlwt.Workbook()
    sheet = book.add_sheet("s")
    sheet.write(0, 0, "day"), sheet.write(0, 1, "n"), sheet.write(1, 1, 3)
    sheet.write(1, 0, date(2020, 1, 2), xlwt.easyxf(num_format_str="DD/MM/YY"))
    book.save(bench.folder / "d.xls")
    assert bench.csv('read("d.xls")') == "day,n / 2020-01-02,3"


def test_a_stray_cell_at_the_end_of_a_sheet_is_refused(bench):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "a", 1
    book.save(bench.folder / "d.xlsx")
    assert "E901" in bench.refusal('read("d.xlsx")')


def test_the_unzipped_size_is_limited(bench, monkeypatch):
    monkeypatch.setattr(limits, "WORKBOOK_BYTES", 1000)
    with zipfile.ZipFile(bench.folder / "d.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 1001)
    assert "unzipped" in bench.refusal('read("d.xlsx")')


def test_parquet(bench):
    columns = {
        "day": [date(2020, 1, 2), None],
        "code": pa.array(["TD", "NA"]).dictionary_encode(),
        "id": [2**60 + 1, None],
        "n": [1, None],
        "single": pa.array([0.1, float("nan")], pa.float32()),
        "exact": [Decimal("1.250"), None],
        "flag": [True, None],
        "nested": [[1], [2]],
    }
    pa.parquet.write_table(pa.table(columns), bench.folder / "d.parquet")
    expected = ["day,code,id,n,single,exact,flag", "2020-01-02,TD,1152921504606846977,1,0.1,1.25,true", ",NA,,,,,"]
    assert bench.lines('read("d.parquet")') == expected
    assert "left out `nested`" in bench.said()
