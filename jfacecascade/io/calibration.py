"""Calibration files, as OpenCV and ROS write them."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import yaml
from jaxtyping import Float

from jfacecascade.errors import InputError, first_line
from jfacecascade.geometry.cameras import Camera, make_camera

MAX_BYTES = 64 * 2**20
# Names are compared in lower case, with nothing but their letters and digits.
MATRIX_NAMES = ("cameramatrix", "k", "mtx", "intrinsicmatrix")
DISTORTION_NAMES = ("distortioncoefficients", "distcoeffs", "distcoeff", "distortion", "d", "dist")
SIDE_NAMES = (("imagewidth", "imageheight"), ("width", "height"))
SIZE_NAMES = ("cameraresolution", "resolution", "imagesize")
MODEL_NAMES = ("distortionmodel", "cameramodel", "modeltype", "model")
FISHEYE_FLAGS = ("fisheyemodel", "fisheye", "isfisheye")
PINHOLE_MODELS = (
    r"plumb_?bob|rational(_polynomial)?|rad(ial[-_]?)?tan(gential)?|pinhole|opencv|none|"
)
LARGEST_TANGENTIAL = 0.01  # of a real lens's p1 and p2
MOST_OFF_CENTRE = 0.08  # of a real camera's principal point, as a share of the image's side


class Calibration(NamedTuple):
    camera: Camera
    size: tuple[float, float] | None  # the width and height it was made for, if the file says
    path: Path

    def for_image(self, width: int, height: int) -> Camera:
        """The camera, scaled to an image that was resized."""
        camera, sides = self.camera, np.array([width, height])
        if self.size is None:
            if (np.abs((camera.centre + 0.5) / sides - 0.5) > MOST_OFF_CENTRE).any():
                x, y = camera.centre
                raise InputError(
                    f"{self.path} gives no image size, and its principal point ({x:.0f}, {y:.0f}) is far "
                    f"from the middle of {width} x {height} pixels; add image_width and image_height to it"
                )
            return camera
        zoom = sides / self.size
        if abs(zoom[0] / zoom[1] - 1) > 0.01:
            raise InputError(
                f"{width} x {height} pixels is not the shape of the "
                f"{self.size[0]:.0f} x {self.size[1]:.0f} that {self.path} is for"
            )
        focal, centre = camera.focal * zoom, (camera.centre + 0.5) * zoom - 0.5
        return make_camera(focal, centre, camera.distortion, "calibration")


def read_calibration(path: Path) -> Calibration:
    """A YAML, XML or JSON file. One that cannot be used gets an error that says why."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"is over {MAX_BYTES >> 20} MB, which no calibration is")
        fields = _Fields(_parsed(path.read_text("utf-8-sig")))
        matrix, size = _matrix(fields), _size(fields)
        if size and not ((matrix[:2, 2] > 0) & (matrix[:2, 2] < size)).all():
            raise ValueError(
                f"its principal point lies outside its {size[0]:.0f} x {size[1]:.0f} image"
            )
        camera = make_camera(
            matrix.diagonal()[:2], matrix[:2, 2], _distortion(fields), "calibration"
        )
    except UnicodeDecodeError:
        raise InputError(f"{path}: is not UTF-8 text; a calibration is YAML, XML or JSON") from None
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: {first_line(error)}") from None
    return Calibration(camera, size, path)


def _parsed(text: str) -> Any:
    if not text.strip():
        raise ValueError("is empty")
    if text.lstrip()[0] not in "<{":
        try:  # OpenCV's first line is no YAML, and this loader builds nothing from its tags
            return next(
                yaml.load_all(re.sub(r"\A(\s*)%YAML.*", r"\1", text), yaml.BaseLoader), None
            )
        except yaml.YAMLError as error:
            mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
            raise ValueError(
                f"line {mark.line + 1 if mark else 1}: is not valid YAML ({problem})"
            ) from None
    try:
        storage = cv2.FileStorage(text.lstrip(), cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        return _plain(storage.root())
    except (cv2.error, SystemError) as error:
        found = re.findall(r"\((\d+)\): ([^'\n]+)", str(error.__cause__ or error))
        cause = " (line {}: {})".format(*found[-1]) if found else ""
        kind = "XML" if text.lstrip()[0] == "<" else "JSON"
        raise ValueError(f"is not {kind} that cv2.FileStorage can read{cause}") from None


def _plain(node: cv2.FileNode) -> Any:
    if node.isMap():
        return {key: _plain(node.getNode(key)) for key in node.keys()}  # noqa: SIM118
    if node.isSeq():
        return [_plain(node.at(index)) for index in range(node.size())]
    return node.real() if node.isInt() or node.isReal() else node.string()


class _Fields:
    """A file's top-level fields, under any spelling."""

    def __init__(self, document: Any) -> None:
        if not isinstance(document, dict):
            raise ValueError('is no calibration: it has no named fields, such as "camera_matrix"')
        self.values = document
        self.spelt = {re.sub(r"[^a-z0-9]", "", key.lower()): key for key in document}

    def key(self, *names: str) -> str | None:
        return next((self.spelt[name] for name in names if name in self.spelt), None)

    def numbers(self, key: str) -> Float[np.ndarray, "..."]:
        value, shape = self.values[key], None
        try:
            if isinstance(value, dict) and "data" in value:
                shape = [int(value[side]) for side in ("rows", "cols") if side in value]
                value = value["data"]
            elif isinstance(value, dict):
                value = [value["width"], value["height"]]
            numbers = np.array(value, float)
        except (ValueError, TypeError, KeyError):
            raise ValueError(f'"{key}" must hold numbers alone, with points for decimals') from None
        if shape and np.prod(shape) != numbers.size:
            raise ValueError(
                f'"{key}" has {numbers.size} numbers, but rows x cols is {np.prod(shape)}'
            )
        if not (np.abs(numbers) < 1e9).all():
            raise ValueError(f'"{key}" has a number that is not finite, or far too large')
        return numbers.reshape(shape) if shape else numbers


def _matrix(fields: _Fields) -> Float[np.ndarray, "3 3"]:
    if not (key := fields.key(*MATRIX_NAMES)):
        raise ValueError(
            f'has no "camera_matrix"; its fields are {", ".join(fields.values) or "none"}'
        )
    if (matrix := fields.numbers(key)).size != 9:
        raise ValueError(f'"{key}" must be 3 x 3, but has {matrix.size} numbers')
    matrix = matrix.reshape(3, 3)
    if not matrix[:2, 2].any():  # stored by columns, as MATLAB and Open3D do
        matrix = matrix.T
    if not np.allclose([matrix[1, 0], *matrix[2]], [0, 0, 0, 1]):
        raise ValueError(f'"{key}" must have the form fx 0 cx, 0 fy cy, 0 0 1')
    if (matrix.diagonal() <= 0).any():
        raise ValueError(f'the focal lengths in "{key}" must be positive')
    if (matrix[:2, 2] <= 1).all():
        raise ValueError(f'"{key}" must be in pixels, with the principal point in its last column')
    if abs(matrix[0, 1]) > 0.01 * matrix[0, 0]:
        raise ValueError(f'"{key}" has a skew, which OpenCV\'s model has not')
    return matrix


def _size(fields: _Fields) -> tuple[float, float] | None:
    for names in (*SIDE_NAMES, *((name,) for name in SIZE_NAMES)):
        if keys := [key for name in names if (key := fields.key(name))]:
            size = np.concatenate([fields.numbers(key).ravel() for key in keys])
            if size.size != 2 or (size.any() and size.min() < 1):
                raise ValueError(f'"{keys[0]}": the image size needs a positive width and height')
            return tuple(size.tolist()) if size.any() else None
    return None


def _distortion(fields: _Fields) -> Float[np.ndarray, "K"]:
    models = [str(fields.values[key]) for name in MODEL_NAMES if (key := fields.key(name))]
    flags = [str(fields.values[key]) for name in FISHEYE_FLAGS if (key := fields.key(name))]
    if any(flag.lower() not in ("0", "0.0", "false", "no") for flag in flags) or re.search(
        "fish|equi|kannala|omni|^mei$", " ".join(models), re.IGNORECASE
    ):
        raise ValueError(
            "is of a fisheye model, which is not supported; undistort the images, and give their new camera"
        )
    named = fields.key("distortionmodel")
    if named and not re.fullmatch(PINHOLE_MODELS, models[0], re.IGNORECASE):
        raise ValueError(f'the distortion model "{models[0]}" is not OpenCV\'s "plumb_bob"')
    if not (key := fields.key(*DISTORTION_NAMES)):
        for name, odd in fields.spelt.items():
            if re.search("dist(?!ance|ortionmodel)|^k1$", name):
                raise ValueError(f'put "{odd}" in "distortion_coefficients", as k1, k2, p1, p2, k3')
        return np.zeros(0)
    terms = fields.numbers(key)
    if terms.size not in (0, 4, 5, 8, 12, 14):
        raise ValueError(f'"{key}" has {terms.size} numbers; OpenCV\'s model has 4, 5, 8, 12 or 14')
    # cv2.fisheye gives a column of four, and cv2.calibrateCamera never fewer than five.
    unsaid = terms.size == 4 and terms.any() and not named and not flags
    if unsaid and (terms.shape == (4, 1) or np.abs(terms.flat[2:]).max() >= LARGEST_TANGENTIAL):
        raise ValueError(
            f'the 4 numbers of "{key}" look like a fisheye\'s, which is not supported; '
            'if they are k1, k2, p1, p2, add "distortion_model: plumb_bob"'
        )
    return terms.ravel()
