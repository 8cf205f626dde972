"""What no command may write over: its checkpoints, and the frames of a folder."""

import argparse
import re
from pathlib import Path

from jfacecascade.io.atomic import check_not_overwritten, files_below
from jfacecascade.io.checkpoints.store import OWN_FILES, SHIPPED, shipped_names
from jfacecascade.io.images import files_in


def check_shared_inputs(options: argparse.Namespace) -> None:
    given = vars(options)
    checkpoint = given.get("checkpoint", "default")
    folders = [SHIPPED / checkpoint if checkpoint in shipped_names() else Path(checkpoint)]
    folders += [SHIPPED / name for name in shipped_names() if "detector" in name]
    parts = [
        part
        for folder in folders
        for part in folder.glob("*")
        if re.fullmatch(OWN_FILES, part.name)
    ]
    inputs = [path for part in parts for path in files_below(part)]
    if isinstance(video := given.get("video"), Path):
        inputs += files_in(video, recursive=False)[0]
    outputs = [given.get(name) for name in ("out", "openface", "plot", "blinks")]
    if options.command == "track":  # for `predict` it is a folder, which is only added to
        outputs.append(given["draw"])
    check_not_overwritten(inputs, outputs)
