"""Head pose on videos with known angles, as in the paper's Table 1."""

from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
from jaxtyping import Float

from jfacecascade.errors import InputError
from jfacecascade.estimator import Estimator
from jfacecascade.faces import Faces
from jfacecascade.geometry.cameras import FACING_CAMERA
from jfacecascade.geometry.rotations import pose_from_rotation, rotation_from_pose
from jfacecascade.inference.predict import join, predict
from jfacecascade.inference.track import Tracker
from jfacecascade.io.labels.boston import read_angles, video_beside
from jfacecascade.io.labels.table import LabelledFace, Labels, collect
from jfacecascade.io.video import read_video
from jfacecascade.runtime.devices import gathered, own_share
from jfacecascade.runtime.progress import Progress


def _from_first(rotations: Float[np.ndarray, "N 3 3"]) -> Float[np.ndarray, "N 3"]:
    """Poses relative to the first, since the sensor's zero is wherever the head then was."""
    return np.asarray(pose_from_rotation(rotations[0].T @ rotations))


def _one_video(model: Estimator, path: Path) -> tuple[Float[np.ndarray, "N 3"], Faces]:
    """From the first frame with a face on. A frame without one counts with the last answer."""
    angles, video = read_angles(path), video_beside(path)
    if video is None:
        raise InputError(f"{path}: has no video of the same name")
    rows, count = list[Faces](), 0
    tracker = Tracker(model)
    for frame in Progress(
        read_video(video, grey=not model.cropping.colour), video.name, unit="frame"
    ):
        faces, count = tracker.update(frame.image, frame.time), count + 1
        rows += [faces[np.argsort(-faces.scale)[:1]]] if len(faces) else rows[-1:]
    # The published files have one line more than their videos have frames: the first.
    if len(angles) - count not in (0, 1):
        raise InputError(f"{path}: has {len(angles)} lines for the {count} frames of {video.name}")
    if not rows:
        raise InputError(f"{video}: no face was found")
    faces = join(rows)
    truth = _from_first(np.asarray(jax.vmap(rotation_from_pose)(angles[-len(rows) :])))
    poses = _from_first(np.asarray(faces.camera_rotation) * np.array(FACING_CAMERA)[:, None])
    return truth, faces.replace(pose=poses, track=None)


def track_labelled(model: Estimator, source: Path, paths: Sequence[Path]) -> tuple[Labels, Faces]:
    """The true and the tracked poses of all the videos' frames. Processes share the videos."""
    truths, parts, videos, problems = [np.zeros((0, 3))], [predict(model, [])], [], []
    for path in own_share(paths):
        try:
            truth, faces = _one_video(model, path)
        except InputError as error:
            problems.append(str(error))
        else:
            truths.append(truth)
            parts.append(faces)
            videos += [str(video_beside(path))] * len(truth)
    own = np.array(videos, str), np.concatenate(truths), join(parts), np.array(problems, str)
    entries, everyones = list[LabelledFace | InputError](), gathered(own)
    for names, poses, _, messages in everyones:
        entries += [
            LabelledFace(Path(n), np.zeros((0, 2)), pose=p)
            for n, p in zip(names, poses, strict=True)
        ]
        entries += map(InputError, messages.tolist())
    return collect(source, entries), join([faces for _, _, faces, _ in everyones])
