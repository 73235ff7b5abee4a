import time
from itertools import combinations, pairwise, permutations

import numpy as np
import pandas as pd
import pytest
from pyvrp.search import _search

POINTS = np.random.default_rng(3).uniform(0, 100, (7, 2))


def spec(more, position="plane(x, y)", sites='read("sites.csv")'):
    return f"goal g = route(sites = {sites}, name = site, position = {position}, {more})"


def write_sites(desk, points):
    desk.write("sites.csv", pd.DataFrame({"site": range(len(points)), "x": points[:, 0], "y": points[:, 1]}))


def by_enumeration(depots, teams, least, back, measure):
    distance = np.hypot(*(POINTS[:, None] - POINTS).T).tolist()
    cuts = [list(pairwise([0, *inner, 6])) for inner in combinations(range(1, 6), teams - 1)]
    return min(
        measure(sum(distance[i][j] for i, j in pairwise([depot, *order[a:b], *[depot] * back])) for a, b in spans)
        for depot in depots
        for order in permutations(set(range(7)) - {depot})
        for spans in cuts
        if all(b - a >= least for a, b in spans)
    )


@pytest.mark.parametrize("method", ["vrp(300)", "ga(64, 150)"])
@pytest.mark.parametrize(
    ("depot", "teams", "least", "back", "measure"),
    [
        (0, 1, 1, True, sum),
        (0, 3, 1, True, sum),
        (0, 2, 3, True, sum),
        (2, 2, 2, False, sum),
        (0, 4, 1, True, max),
        (1, 3, 2, False, max),
        ("best", 1, 1, False, sum),
        ("best", 2, 1, True, max),
    ],
)
def test_small_problems_are_solved_exactly(desk, method, depot, teams, least, back, measure):
    write_sites(desk, POINTS)
    settings = f"depot = {depot}, teams = {teams}, min_stops = {least}, round_trip = {str(back).lower()}, method = {method}"
    result = desk.run(spec(f"{settings}, minimize = {'total' if measure is sum else 'longest'}"))["g"]
    stops, summary = result["stops"], result["teams"]
    assert sorted([*stops[stops.order > 0].site, *set(stops[stops.order == 0].site)]) == list(range(7))
    assert len(summary) == teams and summary.stops.min() >= least
    assert summary.length.tolist() == pytest.approx((stops.groupby("team").distance.sum().to_numpy() + summary.back).tolist())
    best = by_enumeration(range(7) if depot == "best" else [depot], teams, least, back, measure)
    assert measure(summary.length) == pytest.approx(best)


def test_a_lattice_is_toured_along_its_edges(desk):
    write_sites(desk, np.random.default_rng(0).permutation(np.indices((6, 8)).reshape(2, -1).T))
    assert desk.run(spec("method = vrp(600)"))["g"]["teams"].length.item() == pytest.approx(48)


def test_routes_depend_on_the_seed_alone(desk, monkeypatch):
    shuffle = _search.LocalSearch.shuffle

    def shuffle_and_pause(*arguments):
        """Lets another thread in before the search uses what was drawn, as a busy machine would."""
        shuffle(*arguments)
        time.sleep(0.001)

    monkeypatch.setattr(_search.LocalSearch, "shuffle", shuffle_and_pause)
    write_sites(desk, np.random.default_rng(0).uniform(0, 9, (60, 2)))
    one, two = (desk.run(spec("teams = 4, min_stops = 12, method = vrp(40)"), jobs=jobs)["g"] for jobs in (1, 2))
    assert one["stops"].equals(two["stops"]) and one["teams"].stops.min() >= 12


def test_great_circles_cross_the_date_line(desk):
    sites = 'table(site = ["a", "b", "pole"], lat = [0, 0, 90], lon = [179.5, -179.5, 0])'
    stops = desk.run(spec('depot = "a", round_trip = false', "latlon(lat, lon)", sites))["g"]["stops"]
    assert stops.distance.tolist() == pytest.approx([0, 111.195, 10007.56], abs=0.01)


@pytest.mark.parametrize("more", ["teams = 2", "teams = 2, minimize = total", "method = ga(8, 5)"])
def test_sites_in_one_place(desk, more):
    write_sites(desk, np.zeros((3, 2)))
    assert desk.run(spec(more))["g"]["teams"].length.sum() == 0


def test_no_sites_give_empty_tables(desk):
    write_sites(desk, POINTS)
    result = desk.run(spec("teams = 2, depot = 1", sites='read("sites.csv") |> filter(x < 0)'))["g"]
    assert result["stops"].empty and result["teams"].empty and "length" in result["teams"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (spec("teams = 7"), "need 7 sites besides the base, but there are 6"),
        (spec("teams = 2, min_stops = 4"), "need 8 sites"),
        (spec('depot = "9"'), 'no site is called "9"'),
        (spec("method = ga(population = 50)"), "multiple of 8"),
        (spec("teams = 1", "latlon(2 * x, y)"), "from -90 to 90"),
        (spec("teams = 1", sites="table(site = [1, 1], x = [0, 1], y = [0, 1])"), "several rows for one site"),
        (spec("teams = 1", sites="table(site = [1, 2], x = [0, none], y = [0, 1])"), "`x` is missing in row 2"),
        (spec("teams = 1", sites="table(site = 1..10001, x = 1..10001, y = 1..10001)"), "the limit is 10,000"),
    ],
)
def test_an_impossible_route_is_refused(desk, text, words):
    write_sites(desk, POINTS)
    assert words in desk.refused(text)


def positioned(first, second, values=("[10, 11, 19]", "[60, 63, 69]")):
    sites = f"table(site = 1..3, `{first}` = {values[0]}, `{second}` = {values[1]})"
    return f"goal g = route(sites = {sites}, name = site, position = latlon(`{first}`, `{second}`), method = vrp(5))"


@pytest.mark.parametrize(
    "names",
    [
        "lon lat",
        "LONGITUDE Latitude",
        "lng north",
        "Long_ Lat",
        "gps_lon_deg b",
        "a siteLat",
        "decimalLongitude decimalLatitude",
        "INTPTLON INTPTLAT",
        "Längengrad Breitengrad",
        "longitud latitud",
        "długość szerokość",
        "долгота широта",
        "经度 纬度",
        "경도 위도",
        "x y",
    ],
)
def test_coordinates_that_are_named_as_swapped_are_refused(desk, names):
    lon, lat = names.split()
    assert "takes the latitude first" in desk.refused(positioned(lon, lat))
    assert desk.epidsl("check", desk.write("right.epi", positioned(lat, lon))).status == 0


def test_values_can_show_a_swap_and_names_that_only_resemble_one_do_not(desk):
    assert "latlon(b, a)" in desk.refused(positioned("a", "b", ("[116, 121, 113]", "[40, 31, 23]")))
    assert desk.epidsl("check", desk.write("right.epi", positioned("along", "platform"))).status == 0


def test_one_column_is_not_both_coordinates_and_degrees_are_no_plane(desk):
    sites = "table(site = 1..3, lat = [60, 63, 69], lon = [10, 11, 19])"
    route = f"goal g = route(sites = {sites}, name = site, method = vrp(5), position = "
    assert "both the latitude and the longitude" in desk.refused(route + "latlon(lat, lat))")
    assert "look like degrees" in desk.run(route + "plane(lon, lat))").diagnostics[0].message


def test_a_search_that_cannot_fit_in_memory_is_refused(desk):
    sites = "table(site = 1..9000, x = 1..9000, y = 1..9000)"
    route = f"goal g = route(sites = {sites}, name = site, position = plane(x, y), method = ga(population = 100000))"
    assert "lower `population`" in desk.refused(route)
