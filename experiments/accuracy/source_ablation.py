"""What each made source buys: short, equal runs that go on from `large`'s ancestor, each without one.

Besides the validation faces' NME, it measures what the sources are for: shut eyes and open mouths.
"""

import dataclasses

import numpy as np

import jfacecascade as jfc
from jfacecascade.io.labels.table import concatenate
from jfacecascade.training.descent import Schedule
from jfacecascade.training.learned import train_together

from recipes import large
from support import made_sets, processor, report, sets
from support.made_sets import kept

SCHEDULE = Schedule(1500, 128, 5e-4, decay_share=0.8)


def without(sampler, left_out):
    shares = [
        source.share * (name != left_out)
        for name, source in zip(large.SHARES, sampler.sources, strict=True)
    ]
    gear = {"gear_share": 0, "backlit_share": 0} if left_out == "gear" else {}
    return sampler.varied(shares, dataclasses.replace(sampler.settings, **gear))


def gap(points, upper, lower):
    """In % of the distance between the outer eye corners."""
    apart = np.linalg.norm(points[:, upper] - points[:, lower], axis=-1).mean(1)
    return 100 * apart / np.linalg.norm(points[:, 36] - points[:, 45], axis=-1)


def measures(model):
    faces = {key: sets.split(key)[1] for key in ("300w", "merl-rav")}
    both = concatenate(list(faces.values()))
    covered = faces["merl-rav"][(faces["merl-rav"].flags == 1).sum(1) >= 8]
    chosen = *faces.values(), covered, both[gap(both.points, [62], [66]) > 15]
    shut = made_sets.cew()[1]
    found = jfc.predict(model, list(map(jfc.read_image, shut.paths)), shut.boxes).landmarks
    return [
        *(jfc.evaluate(model, own, normaliser="box").figures["nme"] for own in chosen),
        float(gap(found, [37, 38, 43, 44], [41, 40, 47, 46]).mean()),
    ]


if __name__ == "__main__":
    processor.use_all_cores()
    sampler, rows = large.samplers_for(2)[-1], []
    for left_out in "nothing", "fairface", "wider", "cew", "renders", "gear":
        own = [without(sampler, left_out)]
        model = kept(
            f"without-{left_out}",
            lambda own=own: train_together([large.ancestor()], own, SCHEDULE)[0],
        )
        rows.append([left_out, *measures(model)])
    report.table(
        ["left out", "300-W", "MERL-RAV", "covered", "open mouths", "gap of shut eyes"], rows
    )
