"""Accessibility: how well facilities serve the people around them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from roadgraph.core.arrays import Array
from roadgraph.core.errors import InputError, require_positive, warn
from roadgraph.core.jit import kernel
from roadgraph.core.nearest import z_order
from roadgraph.core.paths import Arcs, Search
from roadgraph.core.progress import track
from roadgraph.core.speeds import Profile, as_profile
from roadgraph.io.formats import as_graph
from roadgraph.routing.batches import in_batches
from roadgraph.routing.intervals import Interval, with_ranges
from roadgraph.routing.network import Network
from roadgraph.routing.places import Places, amounts, read_places, with_results
from roadgraph.routing.population import People, read_people
from roadgraph.routing.times import warn_if_far

MEASURES = ("nearest", "cumulative", "gravity", "2sfca")
STATUSES = ("reached", "disconnected", "far_from_road", "outside_footprint")
_BLOCK_PAIRS = 4_000_000
#: Beyond this many half-lives, a facility weighs less than a millionth of a millionth.
_HALF_LIVES = 40


@dataclass(frozen=True, eq=False)
class Accessibility:
    """The result of `accessibility`.

    Attributes
    ----------
    places
        A point for each place or cell: its ``people``, ``status``, nearest ``facility``, the ``minutes``
        to it, and a column for each further measure.
    facilities
        The facilities, with ``people_served``: those for whom each is the nearest.
    summary
        ``people`` in all; those ``reached``, ``disconnected``, ``far_from_road`` and
        ``outside_footprint``, which add up to it; ``people_within`` the time limit; and means.
    """

    places: gpd.GeoDataFrame
    facilities: gpd.GeoDataFrame
    summary: dict[str, float]

    def __repr__(self) -> str:
        return summary_text(self.summary)


def summary_text(summary: dict[str, float]) -> str:
    """Lay figures out one to a line, each with its range if it has one."""

    def number(value: float) -> str:
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"

    lines = []
    for name, value in summary.items():
        if not name.endswith(("_low", "_high")):
            low, high = (number(summary.get(f"{name}_{end}", value)) for end in ("low", "high"))
            lines.append(f"{name:<20}{number(value):>12}" + (f"  ({low} to {high})" if low != high else ""))
    return "\n".join(lines)


@dataclass(frozen=True, eq=False)
class Study:
    """People and facilities, joined to a graph."""

    network: Network
    people: People
    facilities: Places

    @classmethod
    def of(
        cls, graph: Any, population: Any, facilities: Any, people: str | None, profile: str | Profile
    ) -> "Study":
        """Read users' inputs. People outside the footprint are not joined to any road."""
        graph, profile = as_graph(graph), as_profile(profile)
        sites = read_places(facilities, graph, "facilities")
        if not len(sites.xy):
            raise InputError("There are no facilities: the table of them has no rows.")
        residents = read_people(population, graph, people, profile.max_walk_m)
        network = Network.of(
            graph, profile, sites.xy, np.where(residents.outside[:, None], np.nan, residents.xy)
        )
        warn_if_far(network, facilities=sites)
        if (residents.count.any() or residents.beyond) and (network.edge[len(sites.xy) :] < 0).all():
            warn(
                "None of the people live near these roads. Check their coordinate system, "
                "and that x (longitude) comes before y (latitude)."
            )
        return cls(network, residents, sites)

    @property
    def sites(self) -> Array:
        """The facilities' numbers among the network's stops."""
        return np.arange(len(self.facilities.xy))

    @property
    def homes(self) -> Array:
        """The people's numbers among the network's stops."""
        return np.arange(len(self.facilities.xy), len(self.network.xy))

    def status(self, network: Network, minutes: Array) -> Array:
        """Give each home its position in `STATUSES`."""
        return np.select([self.people.outside, network.edge[self.homes] < 0, minutes == np.inf], [3, 2, 1], 0)

    def totals(self, status: Array) -> dict[str, Any]:
        """Count everyone, and then each of them under one status."""
        counts = np.bincount(status, self.people.count, len(STATUSES)).astype(np.float64)
        counts[2 if self.network.graph.footprint is None else 3] += self.people.beyond
        return {
            "people": self.people.count.sum() + self.people.beyond,
            **dict(zip(STATUSES, counts, strict=True)),
        }

    def tables(self, results: dict[str, Array], **labels: Any) -> tuple[gpd.GeoDataFrame, dict[str, float]]:
        """Sort results into columns for the places, blank outside the footprint, and single figures."""
        columns = {k: np.where(self.people.outside, np.nan, v) for k, v in results.items() if np.ndim(v)}
        summary = {name: float(value) for name, value in results.items() if not np.ndim(value)}
        return self.people.table(self.network.graph, labels | columns), summary


def accessibility(
    graph: Any,
    population: Any,
    facilities: Any,
    *,
    measures: str | Sequence[str] = "nearest",
    minutes: float = 30.0,
    people: str | None = None,
    capacity: str | None = None,
    profile: str | Profile = "drive",
    interval: float | Interval | None = None,
) -> Accessibility:
    """Measure people's access to facilities, travelling from home.

    Parameters
    ----------
    graph, profile, interval
        As for `travel_times`. With `interval`, every figure gains a ``_low`` and a ``_high``.
    population
        Points, polygons or a raster of people per cell. A polygon's people are spread evenly over it.
    facilities
        Any vector file, a CSV with ``lon`` and ``lat``, or points in memory.
    measures
        ``"nearest"`` is always measured, with one search. Any of these may be added:
        ``"cumulative"``, the capacity within `minutes`; ``"gravity"``, all capacity, with a weight that
        halves every `minutes`; ``"2sfca"``, the two-step floating catchment, which shares each
        facility's capacity among all the people within `minutes` of it.
    minutes
        The time limit, or the half-life.
    people
        The column that counts people, if it is not called ``population``, ``people`` or ``pop``.
        Places with no numeric column are one person each.
    capacity
        The facilities' column of beds, jobs or the like. By default each counts as 1.

    Examples
    --------
    >>> import roadgraph as rg, shapely
    >>> graph = rg.from_lines([shapely.LineString([(0, 0), (9000, 0)])]).assign(speed_kph=60)
    >>> homes = pd.DataFrame({"x": [1000, 7000, 0], "y": [0, 0, 5000], "population": [300, 100, 20]})
    >>> accessibility(graph, homes, [(0, 0)], minutes=5)
    people                       420
    reached                      400
    disconnected                   0
    far_from_road                 20
    outside_footprint              0
    people_within                300
    mean_minutes                 2.5
    """
    require_positive(minutes=minutes)
    wanted = [measures] if isinstance(measures, str) else list(measures)
    if unknown := [name for name in wanted if name not in MEASURES]:
        raise InputError(
            f"The measures are {', '.join(MEASURES)}, not {unknown[0]!r}; see also `rural_access_index`."
        )
    study = Study.of(graph, population, facilities, people, profile)
    sites, count = study.facilities, study.people.count
    supply = np.ones(len(sites.xy)) if capacity is None else amounts(sites.rows, capacity, "facilities")
    times, nearest = nearest_minutes(study.network, study.homes, study.sites)

    def measure(network: Network) -> dict[str, Array]:
        taken = times if network is study.network else nearest_minutes(network, study.homes, study.sites)[0]
        status = study.status(network, taken)
        scores = _catchments(network, study, supply, minutes, [m for m in MEASURES[1:] if m in wanted])
        return {
            "minutes": taken,
            **scores,
            **study.totals(status),
            "people_within": count[taken <= minutes].sum(),
            "mean_minutes": weighted_mean(taken, count, status == 0),
            **{
                f"mean_{name}": weighted_mean(score, count, ~study.people.outside)
                for name, score in scores.items()
            },
        }

    places, summary = study.tables(
        with_ranges(measure, study.network, interval),
        status=pd.Categorical.from_codes(study.status(study.network, times), STATUSES),
        facility=pd.array(sites.ids.to_flat_index().to_numpy()).take(nearest, allow_fill=True),
    )
    if summary["disconnected"] > summary["reached"]:
        warn(
            "Most people near a road reach no facility: "
            "the graph is in pieces, or the facilities lie on stray ones."
        )
    served = np.bincount(nearest + 1, count, len(sites.xy) + 1)[1:]
    table = with_results(sites.rows, sites.shapes, study.network.graph.crs, {"people_served": served})
    return Accessibility(places, table, summary)


def weighted_mean(values: Array, weights: Array, among: Array) -> Any:
    """Average the values in a mask; NaN if they have no weight."""
    return np.average(values[among], weights=weights[among]) if weights[among].any() else np.nan


def nearest_minutes(network: Network, homes: Array, sites: Array) -> tuple[Array, Array]:
    """Give each home the minutes to its nearest site, and that site's position in `sites` or -1."""
    arcs, node = network.arcs(inbound=True), network.pieces.node
    search = network.search(sites, arcs)
    site_at = np.full(network.pieces.node_count + 1, -1)
    farthest_first = np.argsort(network.walk_seconds[sites], kind="stable")[::-1]
    site_at[node[sites][farthest_first]] = farthest_first
    seconds = network.arrivals(search, homes)
    nearest = _inherit(site_at, search, arcs[0], network.pieces.ends)[node[homes]]

    home, site = network.same_spots(homes, sites)
    seconds[home], nearest[home] = 0, site
    return seconds / 60, np.where(seconds < np.inf, nearest, -1)


@kernel
def _inherit(label: Array, search: Search, arcs: Arcs, ends: Array) -> Array:
    """Pass each source's label down to the nodes that were reached from it."""
    for node in search.order[: search.reached[0]]:
        if search.via[node] >= 0:
            piece = arcs.edge[search.via[node]]
            label[node] = label[ends[piece, 0] + ends[piece, 1] - node]
    return label


def _catchments(
    network: Network, study: Study, supply: Array, minutes: float, measures: list[str]
) -> dict[str, Array]:
    """Add up the measures that need every pair, a few neighbouring facilities at a time."""
    scores = {name: np.zeros(len(study.homes)) for name in measures}
    sites = study.sites[network.edge[study.sites] >= 0]
    if not measures or not len(sites):
        return scores
    hierarchy, limit = network.hierarchy(len(sites), inbound=True), minutes * 60
    longest = limit * (_HALF_LIVES if "gravity" in measures else 1)
    # Nobody farther away than this in a straight line can arrive in time.
    reach = longest * max(network.kph.max(), network.profile.walk_kph) / 3.6 + 1
    homes, (x, y) = study.homes, np.ascontiguousarray(network.xy[study.homes].T)

    def serve(block: Array) -> tuple[Array, dict[str, Array]]:
        places = network.xy[block]
        (west, south), (east, north) = places.min(axis=0) - reach, places.max(axis=0) + reach
        near = np.flatnonzero((x >= west) & (x <= east) & (y >= south) & (y <= north))
        seconds = hierarchy.costs(network.stops(block), network.stops(homes[near]), longest)
        cumulative, shared = _within(seconds, float(limit), supply[block], study.people.count[near])
        parts = {"cumulative": cumulative, "2sfca": shared}
        if "gravity" in measures:
            parts["gravity"] = np.einsum("i,ij", supply[block], np.exp2(seconds / -limit))
        return near, parts

    sites = sites[np.argsort(z_order(network.xy[sites]))]
    size = max(8, min(64, _BLOCK_PAIRS // max(len(homes), 1)))
    blocks = np.array_split(sites, -(-len(sites) // size))
    for near, parts in track(in_batches(serve, blocks), "Catchments", len(blocks)):
        for name, score in scores.items():
            score[near] += parts[name]
    return scores


@kernel
def _within(seconds: Array, limit: float, supply: Array, count: Array) -> tuple[Array, Array]:
    """Give each home the capacity within the limit: all of it, and its share among all those in reach."""
    whole, shared = np.zeros(len(count)), np.zeros(len(count))
    for site in range(len(supply)):
        demand = 0.0
        for home in range(len(count)):
            demand += count[home] * (seconds[site, home] <= limit)
        share = supply[site] / demand if demand > 0 else 0.0
        for home in range(len(count)):
            whole[home] += supply[site] * (seconds[site, home] <= limit)
            shared[home] += share * (seconds[site, home] <= limit)
    return whole, shared
