"""Runs dlib or MediaPipe in the peer's own environment: peer_worker.py TASK JOB.npz ANSWER.npz"""

import os
import sys
import time

import numpy as np

task, job = sys.argv[1], np.load(sys.argv[2])
boxes = job["boxes"]
images = [job[f"image{index}"] for index in range(len(boxes))]

if task.startswith("mediapipe-landmarker"):
    import mediapipe

    vision = mediapipe.tasks.vision
    is_video = task.endswith("video")
    clock = iter(range(0, 10**9, 33))
    options = vision.FaceLandmarkerOptions(
        mediapipe.tasks.BaseOptions(os.environ["MEDIAPIPE_MODEL"]),
        vision.RunningMode.VIDEO if is_video else vision.RunningMode.IMAGE,
        output_face_blendshapes=True,
    )
    landmarker = vision.FaceLandmarker.create_from_options(options)

    def run(image, box):
        frame = mediapipe.Image(mediapipe.ImageFormat.SRGB, image)
        return (
            landmarker.detect_for_video(frame, next(clock))
            if is_video
            else landmarker.detect(frame)
        )

    def read(found, image, box):
        """The 478 points with their depths, in pixels; then the 52 blend shapes."""
        if not found.face_landmarks:
            return np.full(3 * 478 + 52, np.nan)
        points = np.array([(point.x, point.y, point.z) for point in found.face_landmarks[0]])
        return np.append(
            points * np.take(image.shape, (1, 0, 1)) - 0.5,
            [own.score for own in found.face_blendshapes[0]],
        )
elif task.startswith("mediapipe"):
    import mediapipe

    mesh = mediapipe.solutions.face_mesh.FaceMesh(
        static_image_mode=task == "mediapipe", max_num_faces=1
    )

    def run(image, box):
        return mesh.process(image).multi_face_landmarks

    def read(faces, image, box):
        if not faces:
            return np.full((468, 2), np.nan)
        return (
            np.array([(point.x, point.y) for point in faces[0].landmark]) * image.shape[1::-1] - 0.5
        )
else:
    import dlib

    predictor = dlib.shape_predictor(
        os.environ.get("DLIB_MODEL", "/usr/share/dlib/shape_predictor_68_face_landmarks.dat")
    )
    detector = dlib.get_frontal_face_detector()

    def run(image, box):
        if task == "dlib-frames":  # small frames are doubled, since it finds no face under 80 px
            return [predictor(image, found) for found in detector(image, int(len(image) < 200))]
        if task == "dlib-detect":
            return [predictor(image, found) for found in detector(image)]
        return predictor(
            image, dlib.rectangle(*(round(v) for v in (*box[:2], *(box[:2] + box[2:]))))
        )

    def read(shapes, image, box):
        if task == "dlib-frames" and not shapes:
            return np.full((68, 2), np.nan)
        if task != "dlib-detect":
            parts = (shapes if task == "dlib" else shapes[0]).parts()
            return np.array([(point.x, point.y) for point in parts])
        found = [
            np.array([s.rect.left(), s.rect.top(), s.rect.width(), s.rect.height()]) for s in shapes
        ]
        return min(found, key=lambda other: np.abs(other - box).sum(), default=np.full(4, np.nan))


run(images[0], boxes[0])
seconds = []
for _ in range(int(job["repeats"])):
    start = time.perf_counter()
    answers = [run(image, box) for image, box in zip(images, boxes, strict=True)]
    seconds.append((time.perf_counter() - start) / len(images))
np.savez(
    sys.argv[3],
    seconds=min(seconds),
    answers=[read(*each) for each in zip(answers, images, boxes, strict=True)],
)
