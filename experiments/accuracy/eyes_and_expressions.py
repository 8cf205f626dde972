"""Irises, gaze, blinks and expressions, beside MediaPipe's face landmarker. Takes a checkpoint."""

import json
import sys

import cv2
import jax
import numpy as np
from scipy.stats import mannwhitneyu

import jfacecascade as jfc
from jfacecascade.evaluation.predictions import predict_for_labels
from jfacecascade.head.eyes import gaze_vectors
from jfacecascade.image.crops import Crop
from jfacecascade.inference.blinks import find_blinks

from support import detail_sets, made_sets, peers, report, sets
from support.made_sets import kept_arrays

# The posed emotions of KDEF that have an action unit, by the usual prototypes, and those that lack it.
PROTOTYPES = {
    "AU01 browInnerUp": ("SU AF SA", "NE HA AN DI"),
    "AU02 browOuterUp": ("SU", "NE HA AN DI SA"),
    "AU04 browDown": ("AN DI SA", "NE HA SU"),
    "AU05 eyeWide": ("SU AF", "NE HA DI SA"),
    "AU06 cheekSquint": ("HA", "NE SU AF"),
    "AU07 eyeSquint": ("AN DI", "NE SU AF"),
    "AU09 noseSneer": ("DI", "NE HA SU AF SA"),
    "AU12 mouthSmile": ("HA", "NE AN DI SU AF SA"),
    "AU15 mouthFrown": ("SA", "NE HA SU"),
    "AU17 mouthShrugLower": ("SA AN", "NE HA SU"),
    "AU20 mouthStretch": ("AF", "NE SU SA AN"),
    "AU24 mouthPress": ("AN", "NE HA SU AF"),
    "AU27 jawOpen": ("SU", "NE HA AN DI SA"),
}


def expression(faces, stem):
    return faces.expression[
        :, [name.split("_")[0] == stem for name in faces.expression_names]
    ].mean(1)


def degrees_between(first, second):
    return np.degrees(np.arccos(np.sum(first * second, -1).clip(-1, 1)))


def irises(model):
    """A face that is not detected is a miss."""
    labels = sets.labels("bioid")
    faces = jfc.predict(model, peers.images_of(labels))
    ours = np.full_like(labels.points, np.nan)
    ours[faces.image_index[::-1]] = faces.iris[::-1]
    span = np.linalg.norm(labels.points[:, 0] - labels.points[:, 1], axis=1)
    theirs = peers.landmarker_on("bioid", labels.paths)["iris"]
    errors = (np.linalg.norm(own - labels.points, axis=-1).max(1) / span for own in (ours, theirs))
    yield "BioID, iris within 0.05", *(report.percent(np.mean(own < 0.05)) for own in errors)


def gaze(model):
    eyes = detail_sets.syntheseyes("test", scales=(0.5, 0.95))

    def look(eye):
        crop = Crop(eye.pixels, np.zeros(2), np.ones(()), np.zeros(2))
        return model.detail_model.eyes(crop, eye.frame, eye.is_left, eye.nose).gaze

    found = jax.jit(lambda eyes: jax.lax.map(look, eyes, batch_size=89))(eyes)
    yield "gaze on SynthesEyes' test heads", f"{degrees_between(found, eyes.gaze).mean():.1f}°", ""
    found = gaze_vectors(predict_for_labels(model, detail_sets.muct()[1])[1].gaze)
    yield "gaze on MUCT, from zero", f"{degrees_between(found, [0, 0, 1]).mean():.1f}°", ""


def f1(clips):
    """A blink matches within 0.4 s, and an extra one in a clip's first or last 0.5 s does not count."""
    hits = wrong = 0
    for found, marked, seconds in clips:
        for time in marked:
            near = [own for own in found if abs(own - time) <= 0.4]
            found = [own for own in found if own not in near[:1]]
            hits, wrong = hits + bool(near), wrong + (not near)
        wrong += sum(0.5 < own < seconds - 0.5 for own in found)
    return f"{2 * hits / (2 * hits + wrong):.3f}"


def blinks(model):
    ours, theirs = [], []
    for path in sorted((sets.UNPACKED / "zju").glob("*.avi")):
        frames = list(jfc.read_video(path))
        tracker = jfc.Tracker(model, max_faces=1)
        found = jfc.Blinks()
        for frame in frames:
            found.add(tracker.update(frame.image, frame.time), frame.time)
        images, times = [own.image for own in frames], np.array([own.time for own in frames])
        shapes = kept_arrays(
            f"mediapipe-zju/{path.stem}",
            lambda images=images: peers.face_landmarker(images, video=True),
        )["shapes"]
        shut = np.nan_to_num(peers.blend_shape(shapes, "eyeBlink"))[:, None].repeat(2, 1)
        truth = json.loads(path.with_suffix(".json").read_text())["blinks"], times[-1]
        ours.append(([(own.start + own.end) / 2 for own in found], *truth))
        theirs.append(
            ([(start + end) / 2 for _, start, end in find_blinks(times, shut, shut >= 0)], *truth)
        )
    yield "blink F1 on ZJU", f1(ours), f1(theirs)


def shut_eyes(model):
    labels, faces = predict_for_labels(model, made_sets.cew()[1])
    theirs = peers.blend_shape(peers.landmarker_on("cew", labels.paths)["shapes"], "eyeBlink")
    shares = (np.mean(own > 0.5) for own in (expression(faces, "eyeBlink"), theirs))
    yield "`eyeBlink` over 0.5 on held-out CEW", *map(report.percent, shares)
    labels, faces = predict_for_labels(model, sets.labels("fairface-val"))
    theirs = peers.blend_shape(
        peers.landmarker_on("fairface-val", labels.paths)["shapes"], "eyeBlink"
    )
    races = np.array(
        [note["race"] for note in json.loads(labels.source.read_bytes())["annotations"]]
    )
    for name, chosen in ("all faces", np.ones(len(races), bool)), ("open eyes", theirs < 0.5):
        cells = []
        for own in expression(faces, "eyeBlink"), theirs:
            shares = [np.mean(own[chosen & (races == race)] > 0.5) for race in set(races)]
            cells.append(f"{report.percent(min(shares))} to {report.percent(max(shares))}")
        yield f"the same on FairFace by race, {name}", cells[0], cells[1] * (name == "all faces")


def covered(model):
    """300-W's faces with a patch of one shade over the mouth or over the eyes."""
    labels, rng = sets.full_300w(), np.random.default_rng(0)
    for part, members, own, other in (
        ("mouth", np.s_[48:], "mouthSmile_L", "eyeBlink_L"),
        ("eyes", np.s_[36:48], "eyeBlink_L", "mouthSmile_L"),
    ):
        images = [image.copy() for image in peers.images_of(labels)]
        for image, points, box in zip(images, labels.points, labels.boxes, strict=True):
            outline, shade = cv2.convexHull(np.int32(points[members])), [rng.uniform(0, 200)] * 3
            cv2.fillPoly(image, [outline], shade)
            cv2.polylines(image, [outline], True, shade, round(0.2 * box[2]))
        faces = jfc.predict(model, images, labels.boxes)
        unseen = dict(zip(faces.expression_names, (faces.expression_seen < 0.5).T, strict=True))
        shares = (report.percent(unseen[name].mean()) for name in (own, other))
        yield f"covered {part}: `{own}` not seen, and `{other}` not seen", ", ".join(shares), ""


def kdef(model):
    paths = np.array(sorted((sets.UNPACKED / "kdef").glob("A*.JPG")))
    paths = paths[[path.stem[6:] in ("S", "HL") for path in paths]]
    faces = jfc.predict(model, [jfc.read_image(path, grey=True) for path in paths])
    faces = faces[np.unique(faces.image_index, return_index=True)[1]]
    shapes = peers.landmarker_on("kdef", paths)["shapes"][faces.image_index]
    stems = [path.stem for path in paths[faces.image_index]]
    emotion = np.array([stem[4:6] for stem in stems])
    frontal = np.array([stem[6:] == "S" for stem in stems])
    pairs = np.array(
        [
            (n, stems.index(own))
            for n, stem in enumerate(stems)
            if frontal[n] and (own := stem[:6] + "HL") in stems
        ]
    )

    def both(stem):
        return expression(faces, stem), np.nan_to_num(peers.blend_shape(shapes, stem))

    grins = (
        frontal
        & (emotion == "HA")
        & (
            np.linalg.norm(faces.landmarks[:, 62] - faces.landmarks[:, 66], axis=1)
            > 5 * faces.scale
        )
    )
    yield "`jawOpen` in KDEF's grins", *(float(own[grins].mean()) for own in both("jawOpen"))
    areas, steady = [], []
    for name, groups in PROTOTYPES.items():
        has, lacks = (frontal & np.isin(emotion, group.split()) for group in groups)
        values = both(name.split()[1])
        areas.append(
            [
                mannwhitneyu(own[has], own[lacks]).statistic / has.sum() / lacks.sum()
                for own in values
            ]
        )
        steady.append([np.corrcoef(own[pairs.T])[0, 1] for own in values])
        yield f"AUROC for {name}", *map(float, areas[-1])
    yield "their mean", *map(float, np.mean(areas, 0))
    yield "their correlation between the front and 45°", *map(float, np.nanmean(steady, 0))


if __name__ == "__main__":
    model = jfc.load(report.checkpoint())
    parts = [globals()[name] for name in sys.argv[2:]] or (
        irises,
        gaze,
        blinks,
        shut_eyes,
        covered,
        kdef,
    )
    report.table(["", "ours", "MediaPipe"], (row for part in parts for row in part(model)))
