import pytest

from epidsl.common.text import decode

CLEAN = "year,place,cases / 2001,North,12 / 2002,South,7.5 / 2003,North,1204"
BODY = "2001,North,12\n2002,South,7.5\n2003,North,1204\n"
PLAIN = "year,place,cases\n" + BODY


@pytest.mark.parametrize(
    "saved",
    [
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.rstrip(),
        PLAIN.encode("utf-8-sig"),
        PLAIN.replace(",", "\t").encode("utf-16"),
        PLAIN.encode("utf-16-le"),
        PLAIN.replace(",", "|"),
        PLAIN.replace(",", ";").replace("7.5", "7,5"),
        PLAIN.replace(",", ";").replace("7.5", "7,5").replace("1204", "1.204"),
        PLAIN.replace(",", ";").replace("7.5", "7,5").replace("1204", "1\u202f204"),
        PLAIN.replace("1204", '"1,204"'),
        PLAIN.replace("1204", ' "1,204"'),
        PLAIN.replace("1204", "1'204"),
        PLAIN.replace("1204", "１２０４"),
        PLAIN.replace("1204", "1.204E+03"),
        PLAIN.replace(",", " ,\xa0"),
        PLAIN.replace("\n", ",\n"),
        "year,place,cases\n" + BODY.replace("\n", ",\n"),
        "year,place,cases,\n" + BODY,
        "sep=;\n" + PLAIN.replace(",", ";"),
        "Annual report\n\n" + PLAIN,
        "Annual report,,\n,,\n" + PLAIN + ",,\n,,\n",
        "Cases; by year\nProvisional\nAll ages\nBoth sexes\nUnit: people\n" + PLAIN,
        "Source,WHO\nYear,2020\n\n" + PLAIN,
        "# Exported: 2020-01-01, 10:00\n# by hand\n" + PLAIN,
        "When,,How many\n" + PLAIN,
        "year,place,cases\n,,people\n" + BODY,
        "year,place,cases\n(AD),(name),(n)\n" + BODY,
        PLAIN.replace("\n", "\n\n"),
        PLAIN.replace("2002", "# revised\n2002"),
        PLAIN.replace("2002", "year,place,cases\n2002"),
        PLAIN + "Source: the ministry\n",
        PLAIN + '\n"Notes: counts, not rates",,\nProvisional\n',
        PLAIN + "Counts are provisional, and may change, or not, later\n",
        PLAIN + "Total,,1223.5\n注：含疑似病例\n",
        PLAIN + "\x1a",
        PLAIN + ",,1223.5\n",
    ],
)
def test_a_file_as_people_save_it_equals_the_clean_one(bench, saved):
    assert bench.write(saved).csv() == CLEAN


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("gbk", "省份,发病数\n辽宁,3\n湖北,2\n"),
        ("big5", "縣市,病例數\n台北市,3\n高雄市,2\n"),
        ("cp1252", "Land,Fälle\nKärnten,3\nSão Paulo,2\n"),
        ("utf-8", "name,n\n" + "Lië Bévä-Biçlémä,1\n" * 3),
    ],
)
def test_encodings_are_detected(bench, encoding, text):
    assert bench.write(text.encode(encoding)).lines() == text.splitlines()


def test_valid_utf8_is_always_utf8():
    assert decode("t\n−1.5\n−4.25\n".encode()) == ("t\n−1.5\n−4.25\n", "utf-8")


def test_settings_count_physical_lines(bench):
    bench.write('a "title\n\nk;v\nx;1\n"two\nlines";2\n\ny;3\nz;4\n'.replace("y", "я").encode("cp1251"))
    assert bench.csv('read("d.csv", header = 3, rows = 7..8, encoding = "cp1251", names = [key])') == "key,v / я,3"


@pytest.mark.parametrize(
    ("saved", "settings", "expected"),
    [
        ("1,2\n3,4\n", "header = none, names = [a]", "a,column_2 / 1,2 / 3,4"),
        ("  a   b\n 1   2.5 \n", 'delimiter = " "', "a,b / 1,2.5"),
        ('y\n"1,234"\n', 'decimal = ","', "y / 1.234"),
        ('y\n"1,234"\n', 'decimal = "."', "y / 1234"),
        ("k,y\na,X\nb,-999.0\nc,3\n", 'missing = ["X", -999]', "k,y / a, / b, / c,3"),
        ("k,y\na,-999\nc,3\n", "missing = [-999]", "k,y / a, / c,3"),
        ("d,y\n01/02/2020,1\n", 'dates = "%d/%m/%Y"', "d,y / 2020-02-01,1"),
        ("d,y\n20200102,202011\n", 'dates = "%Y%m%d"', "d,y / 2020-01-02,202011"),
        ("d,y\nJan-20,1\n", 'dates = "%b-%y"', "d,y / 2020-01-01,1"),
        ("k,1/2/20,1/3/20\na,1,2\n", 'dates = "%m/%d/%y"', "k,2020-01-02,2020-01-03 / a,1,2"),
    ],
)
def test_settings_settle_what_is_ambiguous(bench, saved, settings, expected):
    assert bench.write(saved).csv(f'read("d.csv", {settings})') == expected


@pytest.mark.parametrize(
    "saved",
    [
        "place,cases\nNorth,<5\nSouth,3\nEast,4",
        "place,cases\nNorth,X\nSouth,X\nEast,4",
        "place,cases\nNorth,1\nSouth,2\nZimbabwe,",
        "year,cases\n2001,1\n2002,2\n2003,",
        "place,a,b\nNorth,1,2\nSouth,2,3\nBonaire: Sint Eustatius,X,X",
        "place,2018,2019\nNorth,1,2\nSouth,2010,2011",
        "place,2019\nNorth,1\nSouth,2",
        "place,1,2,3,4\nNorth,9,2,7,7\nSouth,5,6,7,8",
        "place,2020-01-01,2020-01-02\nNorth,1,2",
        "name,code\nNamibia,NA\nChad,TD",
        "name,code,note\nNamibia,NA,\nChad,TD,landlocked",
        "name\nNorth\nSouth",
        "y\n1\n2",
        "code,n\n01,1\n10,2",
        "id,n\n12345678901234567891,1\n12345678901234567892,2",
        "season,n\n2010-11,1\n2011-12,2",
        "age,n\n0-4,1\n5-14,2",
        "rank,n\n#1,1\n#2,",
        "place,n\nTotal,5\nNorth,1\nTotal,1",
        "a,b",
    ],
)
def test_data_is_not_mistaken_for_decoration(bench, saved):
    assert bench.write(saved).lines() == saved.splitlines()


@pytest.mark.parametrize(
    ("saved", "expected"),
    [
        (",cases\n0,5\n1,6\n", "column_1,cases / 0,5 / 1,6"),
        ("k,n,n\na,1,2\n", "k,n_1,n_2 / a,1,2"),
        ("k,p\na,12.5%\nb,7%\n", "k,p / a,0.125 / b,0.07"),
        ("k,n\na,NA\nb,2\n", "k,n / a, / b,2"),
        ("k,f\na,TRUE\nb,False\n", "k,f / a,true / b,false"),
        ('k,n\na,987\nb,"1,204"\n', "k,n / a,987 / b,1204"),
        ('k,n\na,"12,34,567"\n', "k,n / a,1234567"),
        ("k,n\na,1.204\n", "k,n / a,1.204"),
        ("k;n;r\na;1.204;0,5\n", "k,n,r / a,1204,0.5"),
        ("k;n\na;1,5\nb;<5\n", "k,n / a,1.5 / b,<5"),
        ("k,n\nNorth,1\nSouth,2\nTotal,3\n", "k,n / North,1 / South,2"),
        ("k,n\n#adm1,#affected\nNorth,1\nSouth,2\nTotal (all),3\n", "k,n / North,1 / South,2"),
    ],
)
def test_cells(bench, saved, expected):
    assert bench.write(saved).csv() == expected


@pytest.mark.parametrize(
    "written",
    ["2020-03-25", "25.03.2020", "25.03.20", "3/25/20", "25/03/2020", "2020/3/25 0:00", "2020年3月25日", "25-Mar-20", "25MAR2020",
     '"March 25, 2020"', "25. März 2020", "2020-03-25T00:00:00Z", "3/25/2020 12:00:00 AM"],
)  # fmt: skip
def test_dates(bench, written):
    assert bench.write(f"day,n\n{written},1\n").csv() == "day,n / 2020-03-25,1"


@pytest.mark.parametrize("written", ["2004年1月", "2004-01", "Jan 2004", "01/2004", "2004M01", "2004-Q1", "2004年"])
def test_months(bench, written):
    assert bench.write(f"day,n\n{written},1\n").csv() == "day,n / 2004-01-01,1"


def test_hours_stay_even_across_summer_time(bench):
    bench.write("t,n\n2020-03-29T01:00+01:00,1\n2020-03-29T03:00+02:00,2\n")
    assert bench.csv('read("d.csv") |> series(time = t)') == "t,n / 2020-03-29T01:00,1 / 2020-03-29T02:00,2"


@pytest.mark.parametrize(
    "days", [["01/02/2020", "03/04/2020"], ["25/03/2020", "03/25/2020"], ["20/01/01", "20/01/02", "20/01/13"]]
)
def test_unclear_dates_are_refused_where_they_are_used(bench, days):
    bench.write("day,n\n" + "".join(f"{day},1\n" for day in days))
    assert bench.table().frame.day.tolist() == days
    assert "E302" in (message := bench.refusal('read("d.csv") |> series(time = day, step = none)'))
    assert ("no pattern fits both" if days[0] == "25/03/2020" else "dates =") in message


@pytest.mark.parametrize(
    ("saved", "words"),
    [
        ('k,n\na,"1,234"\nb,"2,345"\n', ["E302", "1,234", "decimal"]),
        ("k;n\na;1.234\nb;2.345\n", ["E302", "1.234", "decimal"]),
        ("k;n\na;1,234\nb;2\n", ["E302", "decimal"]),
        ("2001,3\n2002,4\n", ["E302", "header = none"]),
        ("k,n\na,1\nKorea, South,2\nb,3\n", ["line 3", "3 cells"]),
        ("k,n,m\na,1,2\nKorea, South,2,\nb,3,4\n", ["line 3", "4 cells"]),
        ("k,n\na,1\nb,2\nKorea, South,2\n", ["line 4", "3 cells"]),
        ("year,rate\n2001,12,5\n2002,13,5\n", ["line 2", "3 cells"]),
        ('n,k\n1,a\n2,"b\n3,c\n4,d\n', ["line 3", "never closed"]),
        ('n,k,m\n1,"a,1\n2,b,2\n3,c,3\n4,"d",4\n', ["line 2", "never closed"]),
        ("", ["empty"]),
        ("\n \n", ["no table"]),
        ("<!DOCTYPE html>\n<html>", ["web page"]),
        (bytes(range(256)) * 4, ["E301"]),
        (b"PK\x03\x04broken", ["workbook"]),
        (b"PAR1brokenPAR1", ["Parquet"]),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused(bench, saved, words):
    message = bench.write(saved).refusal()
    assert all(word in message for word in words), message


@pytest.mark.parametrize(
    ("call", "word"),
    [
        ('"e.csv"', "did you mean `d.csv`"),
        ('"."', "not a file"),
        ('"x*.csv"', "no file matches"),
        ('"d.csv", sheet = 1', "no effect"),
        ('"d.csv", encoding = "hex"', "encoding"),
        ('"d.csv", delimiter = "::"', "one ASCII character"),
        ('"d.csv", header = 9', "nothing from that line"),
        ('"d.csv", rows = 1..2', "includes the header"),
        ('"d.csv", rows = 8..9', "hold nothing"),
        ('"d.csv", names = [a, b, c, d]', "only 3"),
        ('"d.csv", dates = "%d/%d/%Q"', "no column fits"),
    ],
)
def test_bad_settings(bench, call, word):
    assert word in bench.write(PLAIN).refusal(f"read({call})")


def test_all_that_is_skipped_is_recorded(bench):
    bench.write("Report\nk;n\na;1,5\n\nb;2\nc\nd;1\nTotal;4,5\nSource: us\n").table()
    assert all(
        word in bench.said()
        for word in ['"Report"', "semicolons", "1 empty row", "total on line 8", "Source: us", "decimal marks"]
    )
    assert "too few cells" in bench.said("warning")


def test_a_total_stays_if_the_spec_asks_for_it(bench):
    assert bench.write("k,n\na,1\nb,2\nTotal,3\n").csv('read("d.csv") |> filter(k == "Total")') == "k,n / Total,3"


def test_keys_lose_nothing(bench):
    bench.write("icd,n\n250.0,1\n250.00,2\nNA,4\n250.0,8\n")
    summed = 'read("d.csv") |> rename(code = icd) |> summarize(by = [code], n = sum(n))'
    assert bench.csv(summed) == "code,n / 250.0,9 / 250.00,2 / NA,4"


def test_a_glob_is_read_as_one_table(bench):
    bench.write("day,n\n01/02/2020,1\n", "a1.csv").write("n;day;x\n2;13/02/2020;y\n", "a2.csv")
    assert bench.csv('read("a*.csv")') == "day,n,x / 2020-02-01,1, / 2020-02-13,2,y"
    assert list(bench.tables.files) == ["a1.csv", "a2.csv"]


def test_a_late_cell_counts_as_much_as_an_early_one(bench):
    bench.write("a,b,c\n" + "1,1,1\n" * 3000 + "01,<5,1.5\nSource: us\n")
    assert bench.lines()[-1] == "01,<5,1.5"


@pytest.mark.parametrize(
    ("cell", "last"),
    [("{}", "NA"), ("{}", "-07"), ("{}", "0x1F"), ("{},5", "1.204,5"), ("{},5", ""), ("{}.25", "inf"), ("id{}", "'=a"),
     ("id{}", "e\u0301"), ("2020-01-01 00:00:00.{}", "2020/1/2"), ("2020-01-01 00:00:00.{}", "2020-02-30")],
)  # fmt: skip
def test_short_cuts_change_nothing(bench, monkeypatch, cell, last):
    bench.write("k;v\n" + "".join(f"a;{cell.format(row)}\n" for row in range(1, 300)) + f"a;{last}\n")
    quickly = bench.table().frame
    monkeypatch.setattr("epidsl.data.reading.columns._ColumnTyper._quickly", lambda *_: None)
    assert quickly.equals(bench.table().frame)


def test_a_file_parsed_in_pieces_keeps_its_order_and_lines(bench, monkeypatch):
    monkeypatch.setattr("epidsl.data.reading.delimited._BLOCK_BYTES", 40)
    rows = [f"{row},{row}" if row % 9 else f"{row}" for row in range(1, 60)]
    assert bench.write("a,b\n" + "\n".join(rows)).table().frame.a.tolist() == list(range(1, 60))
    assert 'line 37 ("36")' in bench.said("warning")


@pytest.mark.parametrize("last", ["Nation,6", "\nMean,2", "Total,7"])
def test_a_last_row_that_may_sum_up_the_rest_is_kept_with_a_warning(bench, last):
    assert len(bench.write(f"k,n\na,1\nb,2\nc,3\n{last}\n").table()) == 4
    assert "may sum up" in bench.said("warning")


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("summarize(by = a..c, n = count()) |> keep([code, n])", "code,n / 1.1,1 / 1.10,1 / NA,1"),
        ('filter(code == "1.10") |> keep([v])', "v / 5"),
        ('filter(code in ["1.1", "NA"]) |> keep([v])', "v / 6 / 7"),
        (r'derive(part = extract(code, "\.(.*)")) |> keep([v, part])', "v,part / 5,10 / 6,1 / 7,"),
    ],
)
def test_codes_stay_as_typed_wherever_their_spelling_matters(bench, steps, expected):
    assert bench.write("a,code,c,v\n1,1.10,1,5\n1,1.1,1,6\n1,NA,1,7\n").csv(f'read("d.csv") |> {steps}') == expected
