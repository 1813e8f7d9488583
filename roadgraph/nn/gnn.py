"""Train the GNN head with torch-geometric."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from roadgraph.core.arrays import Array, offsets_of
from roadgraph.core.errors import require
from roadgraph.core.grades import GRADES
from roadgraph.core.progress import track
from roadgraph.grading.heads import Example, cross_predict, draw_rows
from roadgraph.grading.sage import LAYERS, RELATIONS, SageHead, neighbours, standardise

_WIDTH, _BATCH = 64, 256
#: The steps that the head trains for, and that the quicker models which only calibrate it do.
_STEPS, _CALIBRATION_STEPS = 600, 120


class SegmentNet(nn.Module):
    """Passes messages through one `SAGEConv` for each relation and layer."""

    def __init__(self, sample: Array) -> None:
        super().__init__()
        sizes = pd.DataFrame(np.abs(sample))
        size = sizes.where(sizes > 0).median().fillna(1).to_numpy() / 2
        squeezed = pd.DataFrame(np.arcsinh(sample / size))
        self.scaling = np.array(
            [size, squeezed.mean().fillna(0), squeezed.std().fillna(0) + 0.01], np.float32
        )
        convolution = require("torch_geometric.nn", extra="nn").SAGEConv
        self.embed = nn.Sequential(nn.Dropout(0.2), nn.Linear(sample.shape[1], _WIDTH), nn.GELU())
        self.layers = nn.ModuleList(
            convolution(_WIDTH, _WIDTH, root_weight=k == 0)
            for _ in range(LAYERS)
            for k in range(len(RELATIONS))
        )
        self.output = nn.Linear(_WIDTH, len(GRADES))

    def forward(self, rows: Array, heard: Array, wanted: Array) -> Tensor:
        """Score the `wanted` rows, reading only those within reach of them in the table `heard`."""
        links = []
        for _ in range(LAYERS):
            wanted, position = np.unique(np.column_stack([heard[wanted], wanted]), return_inverse=True)
            links.append(torch.from_numpy(position.reshape(-1, heard.shape[1] + 1)))
        state, convolutions = (
            self.embed(torch.from_numpy(standardise(rows[wanted], self.scaling))),
            iter(self.layers),
        )
        for link in reversed(links):
            own, target = state[link[:, -1]], torch.arange(len(link))[:, None].expand_as(link)
            arcs = (torch.stack([link[:, part].flatten(), target[:, part].flatten()]) for part in RELATIONS)
            messages = [next(convolutions)((state, own), relation) for relation in arcs]
            state = own + nn.functional.gelu(torch.stack(messages).sum(dim=0))
        scores: Tensor = self.output(state)
        return scores

    def weights(self) -> dict[str, Array]:
        """Give the arrays that `SageHead` runs on."""
        return {"scaling": self.scaling} | {name: part.numpy() for name, part in self.state_dict().items()}


class GnnHead(SageHead):
    """The GNN head, to pass to `fit_grader` as ``head=``. Only its training needs torch."""

    @classmethod
    def fit(cls, examples: Sequence[Example], *, seed: int) -> tuple["GnnHead", list[Array]]:
        """Train on batches of segments, drawn by their targets, with their neighbours."""
        tables = [example.context.table for example in examples]
        starts = offsets_of([len(table) for table in tables])
        rows = np.concatenate([table.to_numpy() for table in tables])
        heard = np.concatenate([neighbours(each.context) + starts[k] for k, each in enumerate(examples)])

        def train(targets: list[Array], most_steps: int) -> GnnHead:
            rng = np.random.default_rng(seed)
            steps = int(np.clip(sum(map(np.count_nonzero, targets)) // 30, 40, most_steps))
            row, grade = draw_rows(targets, steps * _BATCH, rng)
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(seed)
                network = SegmentNet(rows[row[:: steps // 20]])
                optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1)
                schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=steps)
                for batch in track(np.split(rng.permutation(len(row)), steps), "Training the GNN"):
                    scores = network(rows, heard, row[batch])
                    optimiser.zero_grad()
                    torch.autograd.backward(
                        nn.functional.cross_entropy(scores, torch.from_numpy(grade[batch]))
                    )
                    optimiser.step()
                    schedule.step()
            return cls(tuple(tables[0]), network.weights())

        held_out = cross_predict(
            examples,
            lambda targets: train(targets, _CALIBRATION_STEPS),
            lambda head, k: head.predict(examples[k].context),
        )
        return train([example.targets for example in examples], _STEPS), held_out
