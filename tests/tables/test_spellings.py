"""Keys that differ only in case or spacing."""

import pytest

ROWS = 'table(k = ["North", "north", "South"], t = [1, 2, 1], y = [1, 2, 4])'


@pytest.mark.parametrize(
    ("step", "merged", "apart"),
    [
        (
            "series(time = t, by = [k], {})",
            "k,t,y / North,1,1 / North,2,2 / South,1,4",
            "k,t,y / North,1,1 / South,1,4 / north,2,2",
        ),
        ("summarize(by = [k], y = sum(y), {})", "k,y / North,3 / South,4", "k,y / North,1 / South,4 / north,2"),
        ("pivot(k, y, {})", "t,North,South / 1,1,4 / 2,2,", "t,North,South,north / 1,1,4, / 2,,,2"),
        ("pivot(t, y, {})", "k,1,2 / North,1,2 / South,4,", "k,1,2 / North,1, / South,4, / north,,2"),
        (
            'filter(t == 1) |> join(table(k = ["north"], z = [9]), on = [k], {})',
            "k,t,y,z / North,1,1,9 / South,1,4,",
            "k,t,y,z / North,1,1, / South,1,4,",
        ),
        (
            'update(table(k = ["north"], y = [9]), on = [k], {})',
            "k,t,y / North,1,9 / North,2,9 / South,1,4",
            "k,t,y / North,1,1 / north,2,9 / South,1,4",
        ),
    ],
)
def test_the_spec_must_say_and_both_ways_work(bench, step, merged, apart):
    refusal = bench.refusal(f"{ROWS} |> {step.format('')}")
    assert all(words in refusal for words in ('"North" and "north"', "`spellings = merge`", "`spellings = differ`"))
    assert bench.csv(f"{ROWS} |> {step.format('spellings = merge')}") == merged
    assert bench.csv(f"{ROWS} |> {step.format('spellings = differ')}") == apart


@pytest.mark.parametrize("way", ["merge", "differ"])
def test_it_is_said_once_for_a_pipeline(bench, way):
    joined = f'{ROWS} |> join(table(k = ["North"], z = [9]), on = [k], spellings = {way})'
    table = bench.table(f"{joined} |> summarize(by = [k, t], y = sum(y)) |> series(time = t, by = [k])")
    assert len(table.layout.key_frame) == {"merge": 2, "differ": 3}[way]


@pytest.mark.parametrize(("a", "b"), [("New York", "New  York"), ("Kärnten", "Ka\u0308rnten"), ("ΑΘΩΣ", "Αθως")])
def test_spacing_and_the_forms_of_a_letter_count_too(bench, a, b):
    assert "differ only" in bench.refusal(f'table(k = ["{a}", "{b}"]) |> summarize(by = [k])')
