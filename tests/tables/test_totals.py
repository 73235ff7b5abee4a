import numpy as np
import pandas as pd
import pytest

from epidsl.data.steps.totals import SURE, totals_in

AREAS = "North,418,11\nSouth,957,23\nEast,266,7\n"
SUM = " |> summarize(n = sum(cases))"
BY_DAY = " |> summarize(by = [day], n = sum(cases))"
PARTS = {"young": [3, 14, 25, 31], "adult": [40, 52, 77, 90], "old": [8, 13, 11, 26]}
DAILY = [51, 79, 113, 147]


def by_age(bench, label, scale=1):
    ages = {label: DAILY, **PARTS}
    rows = (f"2021-05-0{day + 1},{age},{counts[day] * scale}\n" for day in range(4) for age, counts in ages.items())
    return bench.write("day,age,cases\n" + "".join(rows))


@pytest.mark.parametrize("label", ["Sverige", "전국", "Total", ""])
@pytest.mark.parametrize("layout", ["{total}{areas}", "{areas}{total}"])
def test_a_first_or_last_total_is_skipped_under_any_label(bench, label, layout):
    bench.write("area,cases,deaths\n" + layout.format(total=f"{label},1641,41\n", areas=AREAS))
    assert bench.table().frame.cases.tolist() == [418, 957, 266] and "skipped the total" in bench.said()


@pytest.mark.parametrize(
    ("expression", "rows"),
    [
        ('read("d.csv") |> filter(area == "Sverige")', 1),
        ('read("d.csv") |> filter(area != "Sverige")', 3),
        ('read("d.csv") |> filter(code == 0)', 1),
        ('read("d.csv", rows = 2..5)', 4),
        ('table(area = ["x"], code = [0]) |> keep([code]) |> join(read("d.csv"), on = [code]) |> filter(cases > 0)', 1),
    ],
)
def test_a_spec_can_keep_the_total(bench, expression, rows):
    lines = "Sverige,1641,41,0\nNorth,418,11,1\nSouth,957,23,2\nEast,266,7,3\n"
    assert len(bench.write("area,cases,deaths,code\n" + lines).table(expression)) == rows


@pytest.mark.parametrize("counts", [[6, 1, 2, 3], [60_000, 10_000, 20_000, 30_000], [45, 45, 0, 0]])
def test_a_coincidence_drops_no_row(bench, counts):
    bench.write("area,cases\n" + "".join(f"{area},{count}\n" for area, count in zip("abcd", counts, strict=True)))
    assert bench.table('read("d.csv")' + SUM).frame.n.item() == sum(counts)


@pytest.mark.parametrize("label", ["0", "alle", "Total", ""])
def test_a_total_within_each_date_is_not_summed(bench, label):
    assert by_age(bench, label).table('read("d.csv")' + BY_DAY).frame.n.tolist() == DAILY
    assert "skipped 4 rows where `age`" in bench.said()


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (' |> filter(age != "alle")' + BY_DAY, DAILY),
        (' |> filter(age == "alle")' + BY_DAY, DAILY),
        (' |> filter(age != "old")' + BY_DAY, [43, 66, 102, 121]),
        (" |> filter(day == 2021-05-01)" + BY_DAY, DAILY[:1]),
        (' |> summarize(by = [day], n = sum(if(age == "alle", cases, 0)))', DAILY),
        (' |> derive(all = age == "alle") |> summarize(by = [all], n = sum(cases))', [390, 390]),
        (" |> summarize(by = [age], n = sum(cases))", [259, 390, 58, 73]),
        (" |> summarize(by = [day], n = sum(cases), total_rows = keep)", [2 * count for count in DAILY]),
    ],
)
def test_only_what_would_be_counted_twice_is_skipped(bench, steps, expected):
    assert by_age(bench, "alle").table('read("d.csv")' + steps).frame.n.tolist() == expected


def test_totals_of_two_columns_at_once(bench):
    cube = pd.DataFrame(np.random.default_rng(1).integers(200, 900, (3, 3)), list("abc"), list("fmx"))
    cube.loc["every"], cube["both"] = cube.sum(), 0
    cube["both"] = cube.sum(axis=1)
    bench.write(cube.stack().rename_axis(["age", "sex"]).rename("cases").to_csv())
    assert bench.table('read("d.csv")' + SUM).frame.n.item() == cube.both["every"]


def test_subtotals_and_their_total(bench):
    bench.write("notes,area,cases\n,a,12\n,a,31\nTotal,a,43\n,b,7\n,b,9\nTotal,b,16\nTotal,,59\n")
    assert bench.table('read("d.csv")' + SUM).frame.n.item() == 59


def test_a_likely_total_is_refused_with_two_ways_on(bench):
    message = bench.write("area,cases\nLand,341\na,118\nb,157\nc,66\n").refusal('read("d.csv")' + SUM)
    assert '`filter(area != "Land")`' in message and "`total_rows = keep`" in message
    assert bench.table('read("d.csv") |> filter(area != "Land")' + SUM).frame.n.item() == 341
    assert bench.table('read("d.csv") |> summarize(n = sum(cases), total_rows = keep)').frame.n.item() == 682


def test_a_capital_with_half_of_the_cases_is_not_a_total():
    """The hardest case: on average one area equals the sum of the others."""
    random, mistaken = np.random.default_rng(0), 0
    for _ in range(300):
        days, size = random.choice([1, 3, 8, 30]), random.choice([1, 5, 30, 300])
        cases = random.poisson(np.tile([3, 1, 1, 1], days) * size).astype(float)
        frame = pd.DataFrame({"day": np.repeat(np.arange(days), 4), "area": list("abcd") * days, "cases": cases})
        mistaken += any(total.odds >= SURE for total in totals_in(frame, ["cases"]))
    assert mistaken == 0


def nested_areas():
    counts = np.random.default_rng(0).poisson(80, (6, 2, 3))
    for day, regions in enumerate(counts, 1):
        yield day, "Alla", "Alla", regions.sum()
        for region, districts in zip("NS", regions, strict=True):
            yield day, region, "Alla", districts.sum()
            yield from ((day, region, f"{region}{number}", count) for number, count in enumerate(districts))


def test_levels_nested_in_one_column_are_refused(bench):
    rows = [(day, region if district == "Alla" else district, n) for day, region, district, n in nested_areas()]
    bench.write(pd.DataFrame(rows, columns=["day", "area", "n"]).to_csv(index=False))
    total = "summarize(by = [day], n = sum(n))"
    for chosen in ("", 'filter(area != "Alla") |>'):
        assert "add up to 2 times" in bench.refusal(f'read("d.csv") |> {chosen} {total}')
    regions = bench.table(f'read("d.csv") |> filter(area in ["N", "S"]) |> {total}')
    assert regions.frame.n.tolist() == [n for _, area, n in rows if area == "Alla"]


@pytest.mark.parametrize("by", ["day", "day, region"])
def test_levels_in_two_columns_are_counted_once(bench, by):
    rows = pd.DataFrame(nested_areas(), columns=["day", "region", "district", "n"])
    found = bench.write(rows.to_csv(index=False)).table(f'read("d.csv") |> summarize(by = [{by}], n = sum(n))').frame
    expected = rows[(rows.district == "Alla") & ((rows.region == "Alla") | ("region" in by))]
    assert found.n.tolist() == expected.n.tolist()


def test_a_total_that_includes_cases_of_unknown_place_is_not_added_in_silence(bench):
    counts = np.random.default_rng(1).poisson(300, (6, 3))
    rows = [
        (day, area, n) for day, parts in enumerate(counts) for area, n in zip("ABCN", [*parts, parts.sum() + 15], strict=True)
    ]
    bench.write(pd.DataFrame(rows, columns=["day", "area", "n"]).to_csv(index=False))
    total = "summarize(by = [day], n = sum(n))"
    assert 'filter(area != "N")' in bench.refusal(f'read("d.csv") |> {total}')
    assert bench.table(f'read("d.csv") |> filter(area != "N") |> {total}').frame.n.tolist() == counts.sum(axis=1).tolist()


def test_the_last_of_lettered_classes_is_no_sure_total(bench):
    table = 'table(class = ["A", "B", "C"], cases = [1418, 957, 2375])'
    assert "total_rows = keep" in bench.refusal(table + SUM)
