"""What each data set asks of the weights that are trained on it, and a recipe's record of itself."""

import subprocess
from pathlib import Path

import jfacecascade as jfc

from support import sets

TERMS = {
    "300-W": "research only, no commercial use",
    "300W-LP": "research only, no commercial use",
    "AFLW": "non-commercial research",
    "MERL-RAV": "cite Kumar et al. 2020",
    "COFW": "CC BY 4.0; credit Burgos-Artizzu, Perona and Dollár 2013",
    "COFW occluder masks": "none stated",
    "WIDER FACE": "CC BY-NC-ND 4.0",
    "FairFace": "CC BY 4.0; credit Kärkkäinen and Joo 2021",
    "COCO": "labels CC BY 4.0; photos under Creative Commons licences, most of them non-commercial",
    "COCO, CC BY photos": "labels CC BY 4.0, photos CC BY 2.0; credit Lin et al. 2014",
    "Open Images": "photos listed as CC BY 2.0; credit Kuznetsova et al. 2020",
    "CEW": "none found; treat as research only",
    "SynthesEyes": "none found; treat as research only",
    "MUCT": "cite Milborrow, Morkel and Nicolls 2010",
    "MediaPipe face landmarker": "Apache-2.0",
    "ICT-FaceKit": "MIT",
    "MaskTheFace": "MIT",
    "YuNet": "MIT",
}
PHOTOS = ("300-W", "300W-LP", "AFLW", "MERL-RAV", "COFW", "COFW occluder masks", "MaskTheFace")


def recorded(model, recipe, data, samples, *parents, seed=0):
    """The model with its provenance. `recipe` is the script's path, and `parents` are models."""
    describe = ["git", "describe", "--always", "--dirty"]
    commit = subprocess.run(describe, cwd=sets.ROOT, capture_output=True, text=True).stdout.strip()
    terms = tuple(f"{name}: {TERMS[name]}" for name in data)
    script = Path(recipe).resolve().relative_to(sets.ROOT).as_posix()
    own = jfc.Provenance(script, commit, tuple(data), seed, samples, terms)
    return model.replace(provenance=own.inheriting(*(parent.provenance for parent in parents)))
