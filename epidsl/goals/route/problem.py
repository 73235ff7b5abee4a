"""A routing problem, and what every search needs: lengths, a first solution, and candidates for the base."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from epidsl.common.arrays import Array

Tours = list[list[int]]
"""Each team's stops in order, as rows of the sites, without the base."""

_TURNS = 32


@dataclass(frozen=True, eq=False)
class RoutingProblem:
    distances: Array
    teams: int
    min_stops: int
    round_trip: bool
    longest: bool
    """Whether to minimize the longest route, or the total."""

    @property
    def sites(self) -> int:
        return len(self.distances)

    def length(self, depot: int, tour: list[int]) -> float:
        path = [depot, *tour, *[depot] * self.round_trip]
        return float(self.distances[path[:-1], path[1:]].sum())

    def rank(self, depot: int, tours: Tours) -> tuple[float, float]:
        """The objective, then the other measure to break ties. Rounding lets equal sums tie, whatever their order."""
        lengths = [self.length(depot, tour) for tour in tours]
        longest, total = (float(f"{length:.12g}") for length in (max(lengths), sum(lengths)))
        return (longest, total) if self.longest else (total, longest)

    def first_tours(self, depot: int) -> Tours:
        """The nearest-neighbour path, cut into equal shares."""
        left, path = np.ones(self.sites, bool), [depot]
        for _ in range(self.sites - 1):
            left[path[-1]] = False
            path.append(int(np.where(left, self.distances[path[-1]], np.inf).argmin()))
        return [part.tolist() for part in np.array_split(np.array(path[1:]), self.teams)]

    def uncrossed(self, depot: int, tour: list[int]) -> list[int]:
        """The tour after reversing every span whose reversal shortens it (2-opt)."""
        path, d = np.array([depot, *tour, depot]), self.distances
        counts = np.ones(len(tour) + 1)
        counts[-1] = self.round_trip
        improved = True
        while improved:
            improved = False
            for start in range(1, len(tour)):
                before, first, ends, after = path[start - 1], path[start], path[start:-1], path[start + 1 :]
                gains = d[before, first] - d[before, ends] + counts[start:] * (d[ends, after] - d[first, after])
                if gains[span := int(gains.argmax())] > 1e-9 * d[before, first] + 1e-12 * d[first, ends[span]]:
                    path[start : start + span + 1] = path[start : start + span + 1][::-1].copy()
                    improved = True
        return path[1:-1].tolist()

    def likely_depots(self, count: int) -> list[int]:
        """The sites from which one ring through all of them is best shared among the teams, and the most central."""
        central = np.argsort(self.distances.sum(axis=1), kind="stable").tolist()
        if self.sites <= count or count == 1:
            return central[:count]
        circuit = RoutingProblem(self.distances, 1, 1, round_trip=True, longest=False)
        ring = np.array([central[0], *circuit.uncrossed(central[0], circuit.first_tours(central[0])[0])])
        if self.longest and self.teams > 1:
            # No route is shorter than the trip to the furthest site, and a short such trip leaves room to balance the rest.
            arcs, furthest = self._longest_arcs(ring), self.distances.max(axis=1) * (1 + self.round_trip)
            costs = np.maximum(arcs, furthest)[ring]
            central[1:1] = np.argsort(arcs + furthest, kind="stable")[:2].tolist()
        else:
            costs = np.array([self._cost_of_cuts(ring, place) for place in range(self.sites)])
        best = ring[np.argsort(costs, kind="stable")].tolist()
        return list(dict.fromkeys([*best[: count - max(count // 3, 1)], *central, *best]))[:count]

    def _longest_arcs(self, ring: Array) -> Array:
        """For each base, about the longest route if the ring is cut into equal arcs, wherever that suits the base best."""
        d = self.distances
        along = np.cumsum(d[ring, np.roll(ring, -1)])
        least = np.full(self.sites, np.inf)
        for turn in np.linspace(0, 1, _TURNS, endpoint=False):
            cuts = np.searchsorted(along, along[-1] * (np.arange(self.teams) + turn) / self.teams)
            ends, starts = ring[cuts], ring[(cuts + 1) % self.sites]
            out, back = d[:, starts], d[:, np.roll(ends, -1)]
            trips = out + back if self.round_trip else np.minimum(out, back)
            least = np.minimum(least, (along[-1] - d[ends, starts].sum() + trips.sum(axis=1)) / self.teams)
        return least

    def _cost_of_cuts(self, ring: Array, place: int) -> float:
        """The total length if a ring through the other sites is cut at the cheapest places, one for each team."""
        depot, heads = ring[place], np.delete(ring, place)
        tails = np.roll(heads, -1)
        legs, out, back = self.distances[heads, tails], self.distances[depot, tails], self.distances[depot, heads]
        extra = (out + back if self.round_trip else np.minimum(out, back)) - legs
        return float(legs.sum() + np.partition(extra, self.teams - 1)[: self.teams].sum())

    def with_every_team(self, depot: int, tours: Tours) -> Tours:
        """Splits the longest routes until every team has one. By the triangle inequality, neither part is longer."""
        tours = [tour for tour in tours if tour]
        while len(tours) < self.teams:
            tour = max((tour for tour in tours if len(tour) > 1), key=lambda tour: self.length(depot, tour))
            tours.remove(tour)
            cuts = ([tour[a:b] for a, b in pairwise([0, cut, len(tour)])] for cut in range(1, len(tour)))
            tours += min(cuts, key=lambda parts: self.rank(depot, parts))
        return tours
