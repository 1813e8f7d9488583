"""``roadgraph grade``."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from roadgraph.cli.common import AsJson, Resolution, graph_facts, numbers, progress_bar, show
from roadgraph.core.errors import InputError

KEY_VARIABLE = "ROADGRAPH_API_KEY"


def grade(
    roads: Annotated[Path, typer.Argument(help="A saved graph, a vector file or an OSM extract.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The graded graph to write.")] = None,
    head: Annotated[Literal["gnn", "forest"], typer.Option(help="Which shipped grader to use.")] = "gnn",
    model: Annotated[Path | None, typer.Option(help="A grader of one's own, saved by --save-model.")] = None,
    keep_known: Annotated[bool, typer.Option("--keep-known", help="Grade only roads with no grade.")] = False,
    image: Annotated[Path | None, typer.Option(help="Imagery of the roads, for the priors.")] = None,
    vision: Annotated[Literal["probe", "zero_shot"], typer.Option(help="How the image is read.")] = "probe",
    vision_model: Annotated[str | None, typer.Option(help="The image encoder: a folder or hub name.")] = None,
    template: Annotated[
        list[str] | None,
        typer.Option(help="A caption for zero_shot, such as 'a {width} {road}'. Repeatable."),
    ] = None,
    language: Annotated[
        int, typer.Option(min=0, help="Ask a language model about this many of the most doubtful roads.")
    ] = 0,
    language_model: Annotated[
        str | None, typer.Option(help="A folder or hub name; with --endpoint, the model's name there.")
    ] = None,
    endpoint: Annotated[
        str | None,
        typer.Option(help=f"Send image patches to this OpenAI-compatible URL. Key: ${KEY_VARIABLE}."),
    ] = None,
    language_trust: Annotated[
        float | None, typer.Option(min=0, help="The weight of its answers; 1 equals the geometry's.")
    ] = None,
    fit: Annotated[
        Path | None,
        typer.Option(help="First learn from the roads that this graded map or OSM extract covers."),
    ] = None,
    from_scratch: Annotated[
        bool, typer.Option("--from-scratch", help="With --fit, fit a new --head; a gnn needs the nn extra.")
    ] = False,
    save_model: Annotated[Path | None, typer.Option(help="Save the grader that --fit made, as .npz.")] = None,
    mask: Annotated[
        Path | None, typer.Option(help="Also write the grade mask, as a coloured GeoTIFF.")
    ] = None,
    explain: Annotated[list[int] | None, typer.Option(help="Explain this edge's grade. Repeatable.")] = None,
    resolution: Resolution = None,
    bands: Annotated[
        str | None, typer.Option(help="The image's red, green and blue bands, as 3,2,1.")
    ] = None,
    device: Annotated[str, typer.Option(help="Where the priors' models run: auto, cpu or cuda.")] = "auto",
    as_json: AsJson = False,
) -> None:
    """Grade every road as high, medium or low."""
    import roadgraph as rg
    from roadgraph.core.files import check_output
    from roadgraph.io.formats import check_writable

    for given, needed, complaint in (
        (True, output or mask or explain or save_model, "Give --output, --mask, --explain or --save-model."),
        (language or vision_model or vision != "probe", image, "Vision and language priors need --image."),
        (template, vision == "zero_shot", "--template needs --vision zero_shot."),
        (
            endpoint or language_model or language_trust,
            language,
            "Say how many roads to ask about: --language.",
        ),
        (endpoint, language_model, "--endpoint needs --language-model."),
        (save_model or from_scratch, fit, "--save-model and --from-scratch need --fit."),
        (mask, mask and mask.suffix.lower() in (".tif", ".tiff"), "--mask must end in .tif."),
        (save_model, save_model and save_model.suffix.lower() == ".npz", "--save-model must end in .npz."),
    ):
        if given and not needed:
            raise InputError(complaint)
    inputs = (roads, model, image, fit)
    for path, check in ((output, check_writable), (mask, check_output), (save_model, check_output)):
        if path is not None:
            check(path, *inputs)

    with progress_bar():
        graph = rg.read(roads)
        grader = rg.grading.shipped_grader(head) if model is None else rg.grading.Grader.load(model)
        priors: dict[str, Any] = {}
        placing: dict[str, Any] = {
            "resolution_m": resolution,
            "bands": bands and (numbers(bands, int) or bands),
        }
        if image is not None:
            prompts = rg.grading.Prompts(tuple(template)) if template else None
            priors[vision] = rg.nn.vision_prior(
                graph, image, method=vision, model=vision_model, prompts=prompts, device=device, **placing
            )
        if language:
            chat = _chat(language_model, endpoint, device)
            priors["language"] = rg.nn.language_prior(
                graph, image, chat=chat, scores=priors[vision], edges=language, **placing
            )
        if fit is not None:
            start: Any = grader
            if from_scratch:
                start = rg.nn.GnnHead if head == "gnn" else rg.grading.ForestHead
            grader = rg.fit_grader(graph, reference=fit, head=start, priors=priors)
        trust = {} if language_trust is None else {"language": language_trust}
        options: dict[str, Any] = {"grader": grader, "priors": priors, "trust": trust}
        reasons = {edge: rg.explain(graph, edge, **options) for edge in explain or []}
        graph = rg.grade(graph, keep_known=keep_known, **options)
        if output is not None:
            rg.write(graph, output)
        if save_model is not None:
            grader.save(save_model)
        if mask is not None:
            rg.write_grade_mask(graph, mask, like=image, resolution_m=resolution)
    show(
        "\n\n".join([repr(graph), *reasons.values()]), graph_facts(graph) | {"explanations": reasons}, as_json
    )


def _chat(model: str | None, endpoint: str | None, device: str) -> Any:
    import roadgraph as rg

    if endpoint and model:
        return rg.nn.ChatEndpoint(endpoint, model, os.environ.get(KEY_VARIABLE, "").strip() or None)
    return rg.nn.LocalChat(model, device=device) if model else rg.nn.LocalChat(device=device)
