"""Drawing a head with OpenGL. Without a GPU, Mesa's software renderer does it."""

import itertools
from pathlib import Path

import moderngl
import numpy as np

from rendering.head import EYEBALL

SIDE = 448
DEPTH_MM = 400.0  # the range that alpha spans, about the head's origin


class Raster:
    def __init__(self, head):
        self._gl = gl = moderngl.create_standalone_context(backend="egl")
        vertex, fragment = (
            Path(__file__).with_name(f"head.{k}").read_text() for k in ("vert", "frag")
        )
        self._moving = gl.buffer(reserve=32 * len(head.neutral))
        inputs = [
            (gl.buffer(head.neutral.astype("f4")), "3f", "neutral"),
            (self._moving, "3f 3f 2f", "vertex", "normal", "uv"),
        ]
        # A program for each case, since a software renderer pays for every branch. The skin comes
        # first, and spares the work on what it hides.
        self._meshes = {False: [], True: []}
        for made_up, material in itertools.product(self._meshes, range(EYEBALL + 1)):
            own = head.triangles[head.materials[head.triangles[:, 0]] == material]
            constants = f"const int material = {material}, made_up = {made_up:d};"
            if len(own):
                program = gl.program(vertex, f"#version 330\n{constants}\n{fragment}")
                mesh = gl.vertex_array(
                    program, inputs, gl.buffer(own.astype("i4")), skip_errors=True
                )
                self._meshes[made_up].append(mesh)
        self._frame = gl.simple_framebuffer((SIDE, SIDE))
        self._frame.use()
        gl.enable(gl.DEPTH_TEST | gl.CULL_FACE)
        gl.front_face = "cw"  # since y is turned over

    def draw(self, vertices, normals, photo, pixels, made_up, **uniforms):
        """RGB, and each pixel's distance toward the camera in millimetres, -inf off the head.

        The alpha of `photo` says where it shows the face, and `pixels` where each vertex lies in it.
        `made_up` paints the rest of the head.
        """
        size = photo.shape[1::-1]
        texture = self._gl.texture(size, 4, photo)
        texture.repeat_x = texture.repeat_y = False
        texture.use()
        self._moving.write(np.hstack([vertices, normals, (pixels + 0.5) / size], dtype="f4"))
        self._frame.clear()
        for mesh in self._meshes[made_up]:
            for name, value in (uniforms | {"depth_range": DEPTH_MM}).items():
                if (uniform := mesh.program.get(name, None)) is not None:
                    uniform.write(
                        np.asarray(value, "f4").tobytes()[
                            : 4 * uniform.dimension * uniform.array_length
                        ]
                    )
            mesh.render()
        texture.release()
        picture = np.frombuffer(self._frame.read(components=4), np.uint8).reshape(SIDE, SIDE, 4)
        depths = np.append(-np.inf, (np.arange(1, 256) / 255 - 0.5) * DEPTH_MM).astype("f4")
        return picture[..., :3], depths[picture[..., 3]]
