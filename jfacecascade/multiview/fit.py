"""The multi-view method of Čech, Franc, Uřičář and Matas 2016, for one face."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jfacecascade.descriptors import lbp
from jfacecascade.descriptors.features import FACE_UNIT_MM, State, head_frame
from jfacecascade.estimator import Estimator, Image
from jfacecascade.geometry.cameras import Camera, make_camera
from jfacecascade.geometry.frames import Frame, frame_from_box
from jfacecascade.geometry.layouts import Layout
from jfacecascade.head.perspective import Head, perspective_step, place_head
from jfacecascade.head.shape_model import GRAZING, ShapeModel, facing
from jfacecascade.head.weak_perspective import fit_pose_shape
from jfacecascade.image.crops import Crop, crop_face
from jfacecascade.multiview import part_model
from jfacecascade.multiview.part_model import PartModel, find_parts
from jfacecascade.multiview.views import Views, azimuth, reflected, relabelled
from jfacecascade.pytree import metadata, static

SIDES = (20, 10, 5)
VIEW_SIDE = 104
RESOLUTION = SIDES[0] / 0.3  # pixels per face unit: the patch is 0.3 units wide
PART_WEIGHT = 0.4  # the part model's points are this coarse beside a cascade's
DISTANT_MM = 2000.0


@metadata("multi-view search")
class Search:
    """How the fit climbs the scores. The defaults are those of format 1."""

    # Per pass, in the view's pixels: the scores' spacing, how many to each side, and the kernels' widths.
    passes: tuple[tuple[int, int, tuple[float, ...]], ...] = (
        (2, 4, (4, 3, 2, 2.0)),
        (2, 2, (2, 2, 1.5, 1.5)),
        (1, 2, (1.5, 1, 1, 0.8, 0.7)),
    )


class MultiView(Estimator, kind="multi-view"):
    """A scoring function per view and landmark, the part models that start the fit, and the 3D model."""

    scorers: Float[Array, "views D cells bins"]
    parts: PartModel
    shape_model: ShapeModel
    layout: Layout = static()
    self_occlusion: bool = static(default=True)  # whether hidden points are left out
    views: Views = static(default=Views())
    search: Search = static(default=Search())

    def observe(
        self,
        image: Image,
        box: Float[Array, "4"],
        camera: Camera | None,
        frame: Frame | None = None,
    ) -> tuple[State, None]:
        return run_multiview(self, image, box, camera), None


def run_multiview(
    model: MultiView,
    image: Image,
    box: Float[ArrayLike, "4"],
    camera: Camera | None = None,
    init: Float[ArrayLike, "D 2"] | None = None,
) -> State:
    """Maximise the summed scores at the projected points over pose and shape.

    Args:
        camera: without a known one the head is seen from afar, since a guess is wrong for crops.
        init: landmarks to start from, such as a cascade's, in place of the part model's.
    """
    box, shape_model = jnp.asarray(box, float), model.shape_model
    crop, frame = crop_face(image, box), frame_from_box(box)
    if init is None:
        init = _part_landmarks(model, crop, frame)
        fit = fit_pose_shape(shape_model, init, jnp.full(len(init), PART_WEIGHT), rounds=5)
    else:
        fit = fit_pose_shape(shape_model, init, rounds=5)
    distant = make_camera(1, (0, 0)).replace(
        focal=jnp.full(2, frame.size * DISTANT_MM / FACE_UNIT_MM), centre=frame.origin
    )
    if camera is not None:
        distant = jax.tree.map(lambda own, far: jnp.where(camera.known, own, far), camera, distant)  # type: ignore[union-attr]
    head = place_head(distant, fit)
    for spacing, reach, widths in model.search.passes:
        head = _climb(model, crop, distant, head, spacing * _window(reach), jnp.array(widths))

    landmarks = distant.project(head.camera_landmarks)
    visibility = jax.nn.sigmoid((facing(shape_model, head.seen_rotation) - GRAZING) / 0.05)
    start = fit.replace(rotation=head.seen_rotation, landmarks_3d=head.landmarks_3d)
    fit = fit_pose_shape(
        shape_model, landmarks, None, start.replace(coefficients=head.coefficients)
    )
    frame = head_frame(landmarks, fit.rotation, fit.scale)
    return State(box, frame, landmarks, visibility, fit, jnp.zeros(0))


def _part_landmarks(model: MultiView, crop: Crop, frame: Frame) -> Float[Array, "D 2"]:
    """The best tree's parts in image pixels, and NaN for the other landmarks."""
    tree = find_parts(model.parts, model.views, crop, frame)
    found = (tree.cells - part_model.GRID // 2) / part_model.RESOLUTION
    points = jnp.full((len(model.layout), 2), jnp.nan).at[np.array(model.parts.points)].set(found)
    return frame.to_pixels(reflected(model.layout, points, tree.side == 1))


def landmark_scores(
    model: MultiView,
    crop: Crop,
    frame: Frame,
    yaw: Float[ArrayLike, ""],
    positions: Int[Array, "D P 2"],
) -> Float[Array, "D P"]:
    """Eq. 1 by the view nearest to `yaw`, at x, y in whole pixels from the frame's origin."""
    side, view = model.views.nearest(yaw)
    picture = lbp.fine_view(crop, frame, VIEW_SIDE, RESOLUTION)
    codes = lbp.binned_codes(picture, len(SIDES), model.scorers.shape[-1], side == 1)
    positions = reflected(model.layout, positions, side == 1)
    scores = lbp.lbp_scores(model.scorers, view, codes, positions, SIDES)
    return relabelled(model.layout, scores, side == 1)


def _window(reach: int) -> np.ndarray:
    ticks = np.arange(-reach, reach + 1)
    return np.stack(np.meshgrid(ticks, ticks), -1).reshape(-1, 2)


def _counted(model: MultiView, head: Head) -> Bool[Array, "D"]:
    return (facing(model.shape_model, head.seen_rotation) >= GRAZING) | (not model.self_occlusion)


def _climb(
    model: MultiView, crop: Crop, camera: Camera, head: Head, window: np.ndarray, widths: Array
) -> Head:
    """Score a window around each point, then ascend those scores through ever narrower kernels.

    Each step is one of expectation maximisation on the scores smoothed by the kernel: every point
    is drawn to its kernel-weighted best position, and the head follows.
    """
    points = camera.project(head.camera_landmarks)
    scale = jnp.mean(camera.focal) / head.translation[2]
    frame = head_frame(points, head.seen_rotation, scale)
    positions = jnp.round(frame.from_pixels(points) * RESOLUTION).astype(int)[:, None] + window
    scores = landmark_scores(model, crop, frame, azimuth(head.seen_rotation), positions)

    def step(head: Head, width: Array) -> tuple[Head, None]:
        now = frame.from_pixels(camera.project(head.camera_landmarks)) * RESOLUTION
        apart = jnp.moveaxis(positions, -1, 0) - now.T[..., None]
        shares = jax.nn.softmax(scores - (apart[0] ** 2 + apart[1] ** 2) / (2 * width**2))
        moves = jnp.stack([jnp.sum(shares * along, 1) for along in apart], 1)
        targets = frame.to_pixels((now + moves) / RESOLUTION)
        trust = _counted(model, head) * (RESOLUTION / FACE_UNIT_MM / width) ** 2
        return perspective_step(model.shape_model, camera.rays(targets), trust, head), None

    return lax.scan(step, head, widths)[0]
