"""Model-label the faces in the scenes and the training photos with YuNet, for the detectors."""

import json

import cv2
import numpy as np

from jfacecascade.io.atomic import replacing

from support import scenes, sets

# YuNet misses faces that are very large, or that fill the picture.
ZOOMS, RIM = {"animals": 0.5, "fairface": 0.5}, {"fairface": 16}

weights = sets.SHARED / "yunet/face_detection_yunet_2023mar.onnx"
teacher = cv2.FaceDetectorYN.create(str(weights), "", (320, 320), 0.3)


def label(path, zoom, rim):
    image = cv2.resize(cv2.imread(str(path)), None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    image = cv2.copyMakeBorder(image, rim, rim, rim, rim, cv2.BORDER_CONSTANT)
    teacher.setInputSize(image.shape[1::-1])
    if (found := teacher.detect(image)[1]) is None:
        return []
    points = found[:, 4:14].reshape(-1, 5, 2)
    rolls = scenes.rolls_of(points[:, :2], points[:, 3:])
    rows = np.column_stack([(found[:, :4] - [rim, rim, 0, 0]) / zoom, found[:, 14], rolls])
    return rows.round(2).tolist()


for name, folder in scenes.FOLDERS.items():
    if not (file := sets.UNPACKED / f"{name}-yunet.json").exists():
        labels = {
            str(path.relative_to(folder)): label(path, ZOOMS.get(name, 1), RIM.get(name, 0))
            for path in sorted(folder.rglob("*.jpg"))
        }
        with replacing(file) as draft:
            draft.write_text(json.dumps(labels))
