"""Aerial scenes with graded roads, and the priors that the graders learn to weigh."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from roadgraph.core.crs import reproject_area
from roadgraph.core.errors import InputError
from roadgraph.core.grades import grades_from_highway
from roadgraph.core.graph import RoadGraph
from roadgraph.descriptors.table import describe
from roadgraph.grading.heads import FOLDS, Example
from roadgraph.grading.labels import grade_codes
from roadgraph.grading.prompts import Prompts
from roadgraph.io.vectors import from_lines
from roadgraph.raster.sources import RasterSource
from roadgraph.recipes.grading_data import untagged

#: The slow models see samples of edges, drawn by length whatever their grade.
ZERO_SHOT_EDGES, LANGUAGE_EDGES = 700, 150


@dataclass(frozen=True, eq=False)
class Scene:
    """One image and its roads."""

    image: Path
    graph: RoadGraph
    #: Each edge's place in one random draw, by length, from all scenes.
    draw: pd.Series
    priors: dict[str, pd.DataFrame] = field(default_factory=dict)

    def sample(self, count: int) -> RoadGraph:
        """Keep this scene's share of the first `count` edges drawn."""
        return self.graph.subgraph(self.draw < count)


def read_scenes(folder: Path, every: int = 1) -> list[Scene]:
    """Read the GeoTIFFs, in name order, with the OSM ``highway`` lines in the GeoJSON file beside each."""
    images, graphs = sorted(folder.glob("*.tif"))[::every], []
    if len(images) < FOLDS:
        raise InputError(f"{FOLDS} scenes or more are needed, and {folder} gives {len(images)}.")
    for image in images:
        roads = from_lines(image.with_suffix(".geojson"))
        with RasterSource(image).open() as dataset:
            footprint = reproject_area(shapely.box(*dataset.bounds), dataset.crs.to_wkt(), roads.crs)
        graphs.append(
            untagged(roads.assign(road_grade=grades_from_highway(roads.edges["highway"]))).clip(footprint)
        )
    length = np.concatenate([graph.lines.length for graph in graphs])
    places = np.argsort(np.argsort(np.random.default_rng(0).exponential(1 / length)))
    draws = np.split(places, np.cumsum([len(graph.ends) for graph in graphs])[:-1])
    return [
        Scene(image, graph, pd.Series(draw, graph.edges.index))
        for image, graph, draw in zip(images, graphs, draws, strict=True)
    ]


def areas(count: int) -> list[int]:
    """Part scenes into `FOLDS` runs. Their names start with their easting, so these are strips of land."""
    return [FOLDS * k // count for k in range(count)]


def scene_examples(scenes: Sequence[Scene]) -> list[Example]:
    """Describe the scenes, each in the fold of its area."""
    return [
        Example.of(scene.graph, grade_codes(scene.graph, "road_grade"), fold=area)
        for scene, area in zip(scenes, areas(len(scenes)), strict=True)
    ]


def add_features(scenes: Sequence[Scene], name: str, model: str, *, sample: int | None = None) -> None:
    """Embed every road, or one patch on each of a sample."""
    from roadgraph.nn.vision import Encoder

    encoder = Encoder(model)
    for scene in scenes:
        roads = scene.graph if sample is None else scene.sample(sample)
        if not roads.is_empty:
            embedded = encoder.embed_edges(roads, scene.image, 3 if sample is None else 1)
            scene.priors[name] = encoder.road_features(embedded)


def add_zero_shot_and_language(scenes: Sequence[Scene], zero_shot_edges: int, language_edges: int) -> None:
    """Run the paper's two priors on their samples. The language model is told the zero-shot scores."""
    from roadgraph.nn.chat import LocalChat
    from roadgraph.nn.language import language_prior
    from roadgraph.nn.vision import ZERO_SHOT_MODEL, Encoder, zero_shot

    encoder, chat = Encoder(ZERO_SHOT_MODEL), LocalChat()
    for scene in scenes:
        if not (roads := scene.sample(zero_shot_edges)).is_empty:
            captions = Prompts().captions(describe(scene.graph))
            scene.priors["zero_shot"] = zero_shot(
                encoder, encoder.embed_edges(roads, scene.image, 1), captions
            )
    for scene in scenes:
        if asked := scene.sample(language_edges).edges.index.tolist():
            scores = scene.priors.get("zero_shot")
            scene.priors["language"] = language_prior(
                scene.graph, scene.image, chat=chat, scores=scores, edges=asked
            )
