"""Every parameter of the metrics, and the benchmarks' named sets of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Literal

from roadgraph.core.errors import InputError, require_positive

#: Beyond these, nearly everything is near everything else, and the pairs would fill the memory.
_FARTHEST_M, _MOST_SPACINGS = 500.0, 50


@dataclass(frozen=True, kw_only=True)
class AplsSettings:
    """How APLS is measured.

    Attributes
    ----------
    rules
        ``"spacenet"``: control points snap to the nearest place on the other map, and the two
        directions combine by harmonic mean. ``"sat2graph"``: they match one to one among vertices
        2 m apart, and the mean is arithmetic.
    spacing_m
        The distance between control points along a road.
    snap_m
        How far a control point may lie from its match.
    min_path_m
        Shorter paths are left out.
    nodes_only_from
        With a truth of this many nodes or more, only nodes are control points.
    min_piece_m
        Connected pieces with less road than this are removed first.
    window
        Under Sat2Graph's rules, control points lie within these (west, south, east, north) metres of
        an image's frame. Georeferenced maps have no such frame, and no window.
    exclusion_steps
        Under Sat2Graph's rules, a match takes all vertices within so many steps.
    exact_up_to, sample
        With more matched control points than `exact_up_to`, paths start from `sample` of them.
    """

    rules: Literal["spacenet", "sat2graph"] = "spacenet"
    spacing_m: float = 50.0
    snap_m: float = 4.0
    min_path_m: float = 0.001
    nodes_only_from: int | None = None
    min_piece_m: float = 0.0
    window: tuple[float, float, float, float] | None = None
    exclusion_steps: int = 4
    exact_up_to: int = 5000
    sample: int = 200

    def __post_init__(self) -> None:
        _require_rules(self.rules, "spacenet")
        require_positive(
            spacing_m=self.spacing_m, snap_m=self.snap_m, min_path_m=self.min_path_m, sample=self.sample
        )


@dataclass(frozen=True, kw_only=True)
class TopoSettings:
    """How TOPO is measured.

    Attributes
    ----------
    rules
        ``"pooled"``: samples are counted over all seeds together. ``"sat2graph"``: seeds are
        averaged, crowded ones are dropped, and a road drawn twice costs no precision.
    seed_spacing_m
        The distance between seeds along the true roads.
    seed_degrees
        How far the proposal's heading may differ where a seed lands on it.
    radius_m
        How far to walk from a seed.
    spacing_m
        The distance between samples along the walk.
    match_m, match_degrees
        How far two samples that match may differ in place and in heading.
    exact_up_to, sample
        With more seeds than `exact_up_to`, `sample` of them are walked.
    """

    rules: Literal["pooled", "sat2graph"] = "pooled"
    seed_spacing_m: float = 50.0
    seed_degrees: float = 45.0
    radius_m: float = 300.0
    spacing_m: float = 5.0
    match_m: float = 15.0
    match_degrees: float = 45.0
    exact_up_to: int = 4000
    sample: int = 4000

    def __post_init__(self) -> None:
        _require_rules(self.rules, "pooled")
        require_positive(
            **{name: value for name, value in vars(self).items() if name not in ("rules", "exact_up_to")}
        )
        _require_at_most(_MOST_SPACINGS * self.spacing_m, match_m=self.match_m)
        _require_at_most(_MOST_SPACINGS**2 * self.spacing_m, radius_m=self.radius_m)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The parameters of all metrics.

    Attributes
    ----------
    buffer_m
        How near the other map a road must lie, for the buffer and grade measures.
    geo_spacing_m, geo_match_m
        The distance between GEO's samples, and how far apart two that match may be.
    junction_m
        How far apart two junctions that match may be.
    apls, topo
        The parameters of those two metrics.

    Examples
    --------
    >>> Settings(apls=AplsSettings(snap_m=10)).apls.spacing_m
    50.0
    """

    buffer_m: float = 10.0
    geo_spacing_m: float = 5.0
    geo_match_m: float = 15.0
    junction_m: float = 15.0
    apls: AplsSettings = field(default_factory=AplsSettings)
    topo: TopoSettings = field(default_factory=TopoSettings)

    def __post_init__(self) -> None:
        require_positive(**{name: value for name, value in vars(self).items() if name.endswith("_m")})
        _require_at_most(_FARTHEST_M, buffer_m=self.buffer_m, junction_m=self.junction_m)
        _require_at_most(_MOST_SPACINGS * self.geo_spacing_m, geo_match_m=self.geo_match_m)


def _require_at_most(limit: float, **values: float) -> None:
    for name, value in values.items():
        if value > limit:
            raise InputError(f"{name} can be at most {limit:g} here, not {value:g}.")


def _require_rules(rules: str, default: str) -> None:
    if rules not in (default, "sat2graph"):
        raise InputError(f"rules must be {default!r} or 'sat2graph', not {rules!r}.")


def _sat2graph_topo(radius_degrees: float) -> TopoSettings:
    """Sat2Graph states its distances in degrees of latitude, and its angles as 1 - cosine."""
    metres = 111_111
    return TopoSettings(
        rules="sat2graph",
        seed_spacing_m=0.0005 * metres,
        seed_degrees=16.26,
        radius_m=radius_degrees * metres,
        spacing_m=0.00005 * metres,
        match_m=0.0001 * metres,
        match_degrees=44.77,
        exact_up_to=50_000,
    )


#: The settings behind ``benchmark=``. The windows are Sat2Graph's tile less its margin, in the frame
#: of `read_graph_pickle`, where the pixel (row, column) lies at (column + 0.5, -row - 0.5).
BENCHMARKS: Mapping[str, Settings] = MappingProxyType(
    {
        "spacenet": Settings(
            apls=AplsSettings(nodes_only_from=500, min_piece_m=5.0), topo=_sat2graph_topo(0.0015)
        ),
        "spacenet-sat2graph": Settings(
            apls=AplsSettings(
                rules="sat2graph",
                spacing_m=30.0,
                snap_m=10.0,
                min_path_m=30.0,
                window=(30.5, -370.5, 322.5, -78.5),
                exclusion_steps=3,
            ),
            topo=_sat2graph_topo(0.0015),
        ),
        "cityscale": Settings(
            apls=AplsSettings(
                rules="sat2graph",
                snap_m=10.0,
                min_path_m=100.0,
                window=(100.5, -1948.5, 1948.5, -100.5),
                exact_up_to=20_000,
            ),
            topo=_sat2graph_topo(0.003),
        ),
    }
)


def benchmark_settings(name: str) -> Settings:
    """Look a benchmark up by name."""
    if name not in BENCHMARKS:
        raise InputError(f"benchmark must be one of {', '.join(BENCHMARKS)}, not {name!r}.")
    return BENCHMARKS[name]
