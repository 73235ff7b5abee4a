import re
from datetime import datetime, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest

from epidsl.calendars.dates import full_years

TABLE = "town,cases,rate\nAby,4,0.5\nBro,9,1.5\nCel,2,2.5\n"


def column(bench, cells, settings="", steps=""):
    bench.write("x,k\n" + "".join(f'"{cell}",k{row}\n' for row, cell in enumerate(cells)))
    return bench.table(f'read("d.csv", {settings}){steps}').frame.x


def days(*arguments):
    return column(*arguments).dt.strftime("%Y-%m-%d").tolist()


@pytest.mark.parametrize(
    "below",
    [
        "\nResidents\n,52000,\n",
        "\nResidents\nAll,52000,\n",
        "\nage,deaths,share\n0-4,1,0.2\n5-9,4,0.8\n",
        "Table 2\nage,deaths,share\n0-4,1,0.2\n",
        "\ntown,residents\nAby,900\nBro,800\n",
        "\ntown,2019,2020\nAby,900,910\nBro,800,790\n",
        "\nDeaths\n" + TABLE,
        "\nBy age\nage,men,women,all,share\n0-4,1,2,3,4\n",
        '"---"\n' + '"Query: all"\n"Caveats"\n"---"\n' * 60,
    ],
)
def test_the_table_ends_before_what_stands_below_it(bench, below):
    assert bench.write(TABLE + below).lines() == TABLE.splitlines() and "skipped" in bench.said()


@pytest.mark.parametrize(
    "more",
    ["\nDal,1,0.1\nEd,3,1\n", "\nPage 2\ntown,cases,rate\nDal,1,0.1\nEd,3,1\n", "\nDal,n.a.,n.a.\nEd,3,1\n", "Dal,,\nEd,3,1\n"],
)
def test_a_table_goes_on_after_a_break(bench, more):
    assert bench.write(TABLE + more).lines()[-1] == "Ed,3,1"


def test_a_table_in_sections_is_read_to_its_end(bench):
    assert bench.write("k,n\nMen,\na,1\nb,2\n\nWomen,\na,4\nb,8\n").table().frame.n.sum() == 15


def test_a_skipped_table_can_be_had_back(bench):
    bench.write(TABLE + "\nWomen\nAby,1,0.1\nBro,3,1\n").table()
    rows = re.search(r"`(rows = .*?)`", next(entry.hint for entry in bench.record.entries if entry.hint))[1]
    assert bench.table(f'read("d.csv", {rows})').frame.cases.sum() == 19


@pytest.mark.parametrize(
    ("header", "names"),
    [
        (",flu,,rsv,\ntown,n,rate,n,rate", "flu_n,flu_rate,rsv_n,rsv_rate"),
        ("town,flu,,rsv,\n,n,rate,n,rate", "flu_n,flu_rate,rsv_n,rsv_rate"),
        ("town,flu,flu,rsv,rsv\n,n,rate,n,rate", "flu_n,flu_rate,rsv_n,rsv_rate"),
        ("town,flu,,rsv,\n,2019,2020,2019,2020", "flu_2019,flu_2020,rsv_2019,rsv_2020"),
        (",2019,2019,2020,2020\ntown,m,f,m,f", "2019_m,2019_f,2020_m,2020_f"),
        ("town,cases,,deaths,beds\n,m,f,,", "cases_m,cases_f,deaths,beds"),
    ],
)
def test_two_header_rows_name_a_column_together(bench, header, names):
    rows = ["Aby,1,2,3,4", "Bro,5,7,6,9", "Cel,8,1,2,2"]
    assert bench.write("\n".join(["Report", header, *rows])).lines() == [f"town,{names}", *rows]


def test_repeated_names_still_answer_to_their_numbers(bench):
    assert bench.write(",flu,,rsv,\nk,n,r,n,r\na,1,0,2,0\n").csv('read("d.csv") |> keep([n_2])') == "n_2 / 2"


def test_merged_headers_and_durations_in_a_workbook(bench):
    book = openpyxl.Workbook()
    stays = [["Aby", 1, timedelta(hours=36), 2, timedelta(hours=6)], ["Bro", 3, timedelta(days=2), 4, timedelta(0)]]
    for row in [["town", "flu", None, "rsv"], [None, "n", "stay", "n", "stay"], *stays]:
        book.active.append(row)
    for cells in ("A1:A2", "B1:C1", "D1:E1"):
        book.active.merge_cells(cells)
    book.save(bench.folder / "d.xlsx")
    assert bench.csv('read("d.xlsx")') == "town,flu_n,flu_stay,rsv_n,rsv_stay / Aby,1,1.5,2,0.25 / Bro,3,2,4,0"


XML = """<?xml version="1.0" encoding="{encoding}"?><?mso-application progid="Excel.Sheet"?>
<Workbook xmlns="urn:schemas-microsoft-com:office:spreadsheet" xmlns:ss="urn:schemas-microsoft-com:office:spreadsheet">
<Worksheet ss:Name="cover"><Table><Row><Cell><Data ss:Type="String">About</Data></Cell></Row></Table></Worksheet>
<Worksheet ss:Name="data"><Table><Row ss:Index="3"><Cell><Data ss:Type="String">town</Data></Cell>
<Cell><Data ss:Type="String">day</Data></Cell><Cell><Data ss:Type="String">n</Data></Cell></Row>
<Row><Cell ss:MergeDown="1"><Data ss:Type="String">Växjö</Data></Cell>
<Cell><Data ss:Type="DateTime">2020-01-02T00:00:00.000</Data></Cell><Cell><Data ss:Type="Number">1.25</Data></Cell></Row>
<Row><Cell ss:Index="3"><Data ss:Type="Number">987</Data></Cell></Row></Table></Worksheet></Workbook>"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "windows-1252"])
def test_a_workbook_saved_as_xml(bench, encoding):
    bench.write(XML.format(encoding=encoding).encode(encoding), "d.xls")
    assert (
        bench.csv('read("d.xls")') == bench.csv('read("d.xls", sheet = 2)') == "town,day,n / Växjö,2020-01-02,1.25 / Växjö,,987"
    )
    assert "as a workbook" in bench.write(XML.format(encoding=encoding)[:-30].encode(encoding)).refusal()


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp949", "지역,환자수\n인천광역시,3\n충청북도,4\n"),
        ("cp1250", "okres,počet\nŽilina,3\nKošice,4\nTrenčín,5\nĽubovňa,3\n"),
        ("cp1251", "регион,случаи\nМосква,3\nТверь,4\n"),
        ("cp932", "都道府県,報告数\n北海道,3\n青森県,4\n"),
    ],
)
def test_more_encodings(bench, encoding, text):
    assert bench.write(text.encode(encoding)).lines() == text.splitlines()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["640", "993", "1.207", "2.300"], [640, 993, 1207, 2300]),
        (["1.207", "2.301"], [1.207, 2.301]),
        (["640", "1.207", "0.5"], [640, 1.207, 0.5]),
        (["4", "-999999", "6", "-999999"], [4, None, 6, None]),
        (["-3.5", "-9999", "12", "-99.9"], [-3.5, None, 12, None]),
        (["31", "54", "999", "70"], [31, 54, 999, 70]),
        (["31", "999", "54", "999", "70"], [31, None, 54, None, 70]),
        (["31", "54", "999999", "70"], [31, 54, None, 70]),
        (["-12", "5", "-99"], [-12, 5, -99]),
        (["640", "999", "210", "333"], [640, 999, 210, 333]),
        (["-250", "-999", "80"], [-250, -999, 80]),
    ],
)
def test_a_number_is_what_its_column_says(bench, cells, expected):
    np.testing.assert_array_equal(column(bench, cells), np.array(expected, float))


def test_counts_with_dots_beside_rates_with_dots_are_refused_until_the_spec_decides(bench):
    assert 'decimal = ","' in bench.write("n,rate\n640,0.5\n1.207,12.5\n").refusal()
    assert bench.csv('read("d.csv", decimal = ",")') == "n,rate / 640,0.5 / 1207,12.5"
    assert bench.write("n,all\n640,1.500\n1.207,2.707\n").csv() == "n,all / 640,1500 / 1207,2707"


@pytest.mark.parametrize("test", ["x == -999", "x < 0"])
def test_a_spec_can_deal_with_a_code_itself(bench, test):
    assert column(bench, ["4", "-999"], "", f" |> derive(x = if({test}, 2, x))").tolist() == [4, 2]


def test_a_code_beside_text_is_missing_too(bench):
    assert column(bench, ["4", "<5", "-9999", "7"]).isna().tolist() == [False, False, True, False]


@pytest.mark.parametrize("sign", ".,")
def test_thousands_that_a_spreadsheet_has_mangled_are_refused_until_the_spec_decides(bench, sign):
    bench.write("x;id\n812;a\n987;b\n1.046;c\n1.25;d\n2;e\n".replace(".", sign))
    counts, decimals = re.findall('decimal = "."', bench.refusal())
    assert bench.table(f'read("d.csv", {counts})').frame.x.tolist() == [812, 987, 1046, 1250, 2000]
    assert bench.table(f'read("d.csv", {decimals})').frame.x.tolist() == [812, 987, 1.046, 1.25, 2]


def test_a_mangled_epidemic_curve_keeps_its_small_counts(bench):
    assert column(bench, ["3", "45", "812", "1.046", "12.3", "640"], 'decimal = ","').tolist() == [3, 45, 812, 1046, 12300, 640]
    assert "may have been 2.000" in bench.said("warning")


@pytest.mark.parametrize("seen", ["", ",20/03/2020"])
def test_a_birth_cohort_is_no_projection(bench, seen):
    bench.write(f"dob,n{',seen' if seen else ''}\n" + "".join(f"{year - 11}/05/{year},1{seen}\n" for year in range(25, 41)))
    assert bench.table().frame.dob.dt.year.tolist() == list(range(1925, 1941))


def test_summer_time_moves_no_case_to_another_day(bench):
    seen = ["2022-10-29T00:10+02:00", "2022-10-31T23:50+01:00"]
    assert days(bench, seen) == days(bench, seen, 'dates = "%Y-%m-%dT%H:%M%z"') == ["2022-10-29", "2022-10-31"]


@pytest.mark.parametrize(
    ("years", "expected"),
    [
        ([45, 82, 15], [1945, 1982, 2015]),
        ([28, 29, 30, 31], [2028, 2029, 2030, 2031]),
        ([31, 32], [1931, 1932]),
        ([5, 29, 30], [2005, 2029, 1930]),
    ],
)
def test_two_digit_years_end_in_2029_unless_projected(years, expected):
    assert full_years(np.array(years)).tolist() == expected


@pytest.mark.parametrize("settings", ["", 'dates = "%d/%m/%y"'])
def test_nobody_is_born_after_the_files_last_event(bench, settings):
    bench.write("born,onset\n17/05/21,20/03/18\n23/08/48,21/03/18\n14/02/16,22/03/18\n")
    assert bench.table(f'read("d.csv", {settings})').frame.born.dt.year.tolist() == [1921, 1948, 2016]


@pytest.mark.parametrize("settings", ["", 'dates = "%d/%m/%Y"'])
def test_buddhist_years(bench, settings):
    assert days(bench, ["28/2/2020", "29/2/2563", "1/3/2563"], settings) == ["2020-02-28", "2020-02-29", "2020-03-01"]
    assert days(bench, ["2563-01-05"], settings) == ["2020-01-05"]


def test_one_pattern_serves_a_column_whose_format_changed(bench):
    iso = [f"2020-03-{day:02}" for day in range(1, 31)]
    cells = [*iso, "4/1/20", "4/2/2020 9:30 PM", "43924"]
    assert days(bench, cells, 'dates = "%m/%d/%y"') == [*iso, "2020-04-01", "2020-04-02", "2020-04-03"]
    assert days(bench, iso, 'dates = "%m/%d/%y"') == iso


def test_day_numbers_count_only_beside_the_dates_that_they_continue(bench):
    assert days(bench, ["44195", "31.12.2020", "44197"]) == ["2020-12-30", "2020-12-31", "2021-01-01"]
    assert column(bench, ["31.12.2020", "10115"]).tolist() == ["31.12.2020", "10115"]


@pytest.mark.parametrize("pattern", ["%d/%m/%Y", "%m-%d-%Y", "%m/%d/%y", "%d-%m-%y %H:%M", "%y/%m/%d"])
def test_following_the_hint_about_dates_gives_the_dates(bench, pattern):
    meant = [datetime(2021, 3, day) for day in range(1, 9)]
    column(bench, [f"{day:{pattern}}" for day in meant])
    offered = re.findall(r"`(dates = .*?)`", bench.refusal('read("d.csv") |> series(time = x)'))
    assert meant in [bench.table(f'read("d.csv", {setting})').frame.x.tolist() for setting in offered]


def test_no_pattern_is_offered_where_none_can_work(bench):
    for cells in (["25/03/2020", "03/26/2020"], ["2020-02-28", "2020-02-30"]):
        column(bench, cells)
        assert "dates =" not in bench.refusal('read("d.csv") |> series(time = x)')


def test_week_codes_reach_isoweek_as_typed(bench):
    mondays = days(bench, ["2022-01", "2022-10"], "", " |> rename(w = x) |> derive(x = isoweek(w))")
    assert mondays == ["2022-01-03", "2022-03-07"]


@pytest.mark.parametrize(
    ("expression", "before"),
    [
        ('read("d.csv")', 'data other = read("e.csv") |> summarize(by = [x], n = count())'),
        ('read("d.csv") |> join(read("e.csv") |> summarize(by = [x, k], n = count()) |> keep([k]), on = [k])', ""),
        ('read("e.csv") |> summarize(by = [x, k], n = count()) |> keep([k]) |> join(read("d.csv"), on = [k])', ""),
    ],
)
def test_another_tables_keys_change_nothing(bench, expression, before):
    bench.write("x,k\n2.50,a\n").write("x,k\n1,a\n", "e.csv")
    assert pd.api.types.is_float_dtype(bench.table(expression, before).frame.x)


def test_pivot_tells_codes_apart_by_their_spelling(bench):
    bench.write("item,sex,n\n1.1,f,1.0\n1.10,m,1\n")
    assert bench.csv('read("d.csv") |> pivot(sex, n)') == "item,f,m / 1.1,1, / 1.10,,1"


@pytest.mark.parametrize("written", ["25630325", "2020. 3. 25.", "2020년 3월 25일", "2020-03-25 00:00 CEST"])
def test_local_ways_to_write_a_day(bench, written):
    assert bench.write(f"day,n\n{written},1\n").csv('read("d.csv") |> series(day)') == "day,n / 2020-03-25,1"


def test_weeks_before_their_year_are_not_months(bench):
    table = bench.write("w,n\n05/2019,1\n06/2020,2\n").table('read("d.csv") |> derive(day = isoweek(w))')
    assert table.frame.day.astype(str).tolist() == ["2019-01-28", "2020-02-03"]
