"""Cheap crossings between host and device: `Faces` as one matrix, since each array costs time."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt8

from jfacecascade.faces import Faces
from jfacecascade.geometry.cameras import Camera
from jfacecascade.geometry.layouts import Layout
from jfacecascade.pytree import Struct, static

ABSENT: dict[str, Any] = dict.fromkeys(field.name for field in dataclasses.fields(Faces))


class Packed(Struct):
    rows: Float[Array, "F N"]
    fields: tuple[str, ...] = static()  # each one's name, type and shape per face, as words
    expression_names: tuple[str, ...] = static()
    layout: Layout = static()


def pack(faces: Faces) -> Packed:
    """All but `image_index` and `camera`, which the host has."""
    own = vars(faces.replace(image_index=None, camera=None))
    arrays = {name: field for name, field in own.items() if isinstance(field, jax.Array)}
    return Packed(
        jnp.concatenate([field.reshape(len(faces), -1) for field in arrays.values()], 1),
        tuple(" ".join(map(str, (name, a.dtype, *a.shape[1:]))) for name, a in arrays.items()),
        faces.expression_names,
        faces.layout,
    )


@functools.cache
def _columns(fields: tuple[str, ...]) -> list[tuple[str, slice, np.dtype, tuple[int, ...]]]:
    columns, start = [], 0
    for name, kind, *sides in map(str.split, fields):
        shape = tuple(map(int, sides))
        columns.append(
            (name, slice(start, start := start + math.prod(shape)), np.dtype(kind), shape)
        )
    return columns


def unpack(
    like: Packed,
    rows: Float[np.ndarray, "F N"],
    image_index: Int[np.ndarray, "F"],
    camera: Camera,
) -> Faces:
    """Any rows that were packed as `like`'s were. Each field is an array of its own."""
    fields: dict[str, Any] = {
        name: rows[:, span].astype(kind).reshape(len(rows), *shape)
        for name, span, kind, shape in _columns(like.fields)
    }
    known: dict[str, Any] = {
        "image_index": image_index,
        "camera": camera,
        "expression_names": like.expression_names,
        "layout": like.layout,
    }
    return Faces(**ABSENT | fields | known)


def stack_cameras(cameras: Sequence[Camera], repeats: int = 1) -> Camera:
    """`repeats` rows for each camera."""
    fields = zip(*(vars(camera).values() for camera in cameras), strict=True)
    return Camera(*(np.array(field).repeat(repeats, 0) for field in fields))  # type: ignore[arg-type]


def aligned_pixels(*shape: int) -> UInt8[np.ndarray, "*shape"]:
    """Empty room that starts at a multiple of 64, which JAX on a CPU takes without copying it."""
    room = np.empty(math.prod(shape) + 64, np.uint8)
    return np.ndarray(shape, np.uint8, room, -room.ctypes.data % 64)
