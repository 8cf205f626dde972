"""Model-label the faces in the WIDER scenes and the training photos with YuNet, for the detector."""

import json

import cv2

from support import scenes, sets

weights = sets.SHARED / "yunet/face_detection_yunet_2023mar.onnx"
teacher = cv2.FaceDetectorYN.create(str(weights), "", (320, 320), 0.3)


def label(path):
    image = cv2.imread(str(path))
    teacher.setInputSize(image.shape[1::-1])
    found = teacher.detect(image)[1]
    return [] if found is None else found[:, [0, 1, 2, 3, 14]].astype(float).round(2).tolist()


for name, folder in scenes.FOLDERS.items():
    labels = {str(path.relative_to(folder)): label(path) for path in sorted(folder.rglob("*.jpg"))}
    (sets.UNPACKED / f"{name}-yunet.json").write_text(json.dumps(labels))
