"""The joint cascade of Wu, Gou and Ji 2017 for one face. Equation numbers are the paper's."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jfacecascade._xla import matmul
from jfacecascade.cascade.mirror import mean_of_both_looks
from jfacecascade.descriptors.features import Descriptor, Features, State, upright_frame
from jfacecascade.estimator import Assessment, Estimator, Image
from jfacecascade.geometry.cameras import Camera
from jfacecascade.geometry.frames import Frame, box_of, frame_from_box, roll_of
from jfacecascade.geometry.layouts import Layout
from jfacecascade.geometry.rotations import compose
from jfacecascade.head.gauss_newton import at_rest
from jfacecascade.head.shape_model import ShapeModel
from jfacecascade.head.weak_perspective import fit_pose_shape, frontal_fit, quick_fit
from jfacecascade.image.crops import Cropping, crop_face
from jfacecascade.pytree import Struct, static

POSE_INPUTS = 9
UPDATE_UNIT = 0.02  # in face units; keeps a landmark map's outputs near 1


class Stage(Struct, kind="stage"):
    """A descriptor and the two linear maps that follow it."""

    descriptor: Descriptor
    visibility_map: Float[Array, "_ D"]  # rows: features, pose, 1
    landmark_map: Float[Array, "_ 2*D"]  # rows: weighted features, pose, deformation, 1
    log_odds: bool = static(default=False)  # whether visibility is updated in log odds
    use_visibility: bool = static(default=True)
    use_fit: bool = static(default=True)
    cropping: Cropping = static(default=Cropping())  # the same in all of a model's stages
    fit_rounds: int = static(default=1)  # of `fit_pose_shape`; 0 takes `quick_fit`


class Model(Estimator, kind="cascade"):
    """A trained cascade."""

    stages: tuple[Stage, ...]
    shape_model: ShapeModel
    mean_shape: Float[Array, "D 2"]  # in units of the box's side, from its centre
    # From the last stage's visibility inputs to the columns of `Assessment`.
    assessment_map: Float[Array, "_ 2*D+1"] | None
    layout: Layout = static()
    # Whether `observe` averages with a look at the mirror image, at twice the cost.
    mirrored_look: bool = static(default=False)

    @property
    def cropping(self) -> Cropping:
        return self.stages[0].cropping

    @property
    def has_score(self) -> bool:
        return self.assessment_map is not None

    def observe(
        self,
        image: Image,
        box: Float[Array, "4"],
        camera: Camera | None,
        frame: Frame | None = None,
    ) -> tuple[State, Assessment | None]:
        def look(image: Image, frame: Frame | None) -> tuple[State, Assessment | None]:
            states, assessment = run_stages(self, image, box, frame)
            return states[-1], assessment

        if not self.mirrored_look:
            return look(image, frame)
        crop, frame = crop_face(image, box, self.cropping), frame or frame_from_box(box)
        return mean_of_both_looks(look, self.shape_model, self.layout, crop, frame)

    @property
    def starts_coarsely(self) -> bool:
        return len(self.stages) > 1 and self.stages[0].descriptor.whole_face

    def coarse(self, image: Image, frame: Frame) -> State:
        state = init_state(self, box_of(frame), frame)
        return run_stage(self, 0, image, state)[0].replace(views=())

    def refine(
        self, image: Image, box: Float[Array, "4"], coarse: State
    ) -> tuple[State, Assessment | None]:
        states, assessment = run_stages(self.replace(stages=self.stages[1:]), image, box, coarse)
        return states[-1], assessment

    def frame_of(self, points: Float[Array, "D 2"]) -> Frame:
        """The frame that fits the mean shape to the points. The jaw, which wanders, hardly counts."""
        share = (self.shape_model.precision / self.shape_model.precision.sum())[:, None]
        outward = self.mean_shape - jnp.sum(share * self.mean_shape, 0)
        around = outward[:, ::-1] * jnp.array([-1.0, 1.0])
        axis = jnp.sum(jnp.stack([outward, around]) * share * points, (1, 2))
        return Frame(jnp.sum(share * points, 0), axis / jnp.sum(share * outward**2))


def init_state(model: Model, box: Float[ArrayLike, "4"], frame: Frame | None = None) -> State:
    """The mean shape in the box (or in `frame`): frontal, undeformed and all visible."""
    box = jnp.asarray(box, float)
    chex.assert_shape(box, (4,))
    frame = frame_from_box(box) if frame is None else frame
    landmarks = frame.to_pixels(model.mean_shape)
    fit = frontal_fit(model.shape_model, landmarks)
    fit = fit.replace(rotation=roll_of(frame).T)
    return State(box, frame, landmarks, jnp.ones(len(landmarks)), fit, jnp.zeros(0))


def describe(stage: Stage, image: Image, state: State) -> Features:
    """Φ(x, I). The image is grey or RGB, uint8 or float, or a `Crop` made once."""
    return stage.descriptor(crop_face(image, state.box, stage.cropping), state)


def _pose_inputs(features: Features, state: State) -> Float[Array, "9"]:
    """The paper's h. The matrix stands in for its angles, which are singular in profile."""
    return (compose(roll_of(features.frame), state.fit.rotation) - jnp.eye(3)).ravel()


def visibility_inputs(stage: Stage, features: Features, state: State) -> Float[Array, "_"]:
    """What eq. 2 is linear in."""
    pose = _pose_inputs(features, state) * stage.use_fit
    return jnp.concatenate([features.local.ravel(), features.context, pose, jnp.ones(1)])


def landmark_inputs(stage: Stage, features: Features, state: State) -> Float[Array, "_"]:
    """What eq. 5 is linear in."""
    # The floor keeps the root's gradient finite at visibility 0.
    weights = jnp.sqrt(state.visibility[:, None] + 1e-2) if stage.use_visibility else 1.0
    fit = (
        jnp.concatenate([_pose_inputs(features, state), at_rest(state.fit.coefficients)])
        * stage.use_fit
    )
    return jnp.concatenate([(weights * features.local).ravel(), features.context, fit, jnp.ones(1)])


def zero_maps(feature_count: int, shape_model: ShapeModel) -> tuple[np.ndarray, np.ndarray]:
    """A visibility map and a landmark map that change nothing, for this many features in all."""
    rows, count = feature_count + POSE_INPUTS + 1, len(shape_model.mean)
    shapes = (rows, count), (rows + len(shape_model.spread), 2 * count)
    return np.zeros(shapes[0], np.float32), np.zeros(shapes[1], np.float32)


def update_visibility(stage: Stage, features: Features, state: State) -> State:
    """c ← c + T_a Φ + T_h h, kept in [0, 1] (eq. 2-3)."""
    chex.assert_equal_shape_prefix([features.local, state.visibility], 1)
    change = matmul(visibility_inputs(stage, features, state), stage.visibility_map)
    if stage.log_odds:
        before = jax.scipy.special.logit(0.05 + 0.9 * state.visibility)
        return state.replace(visibility=jax.nn.sigmoid(before + change))
    return state.replace(visibility=jnp.clip(state.visibility + change, 0, 1))


def update_landmarks(stage: Stage, features: Features, state: State) -> State:
    """x ← x + R_a [√c ∘ Φ] + R_h h + R_d α, in the features' face units (eq. 5-6)."""
    chex.assert_equal_shape_prefix([features.local, state.landmarks], 1)
    change = matmul(landmark_inputs(stage, features, state), stage.landmark_map)
    landmarks = state.landmarks + features.frame.vectors_to_pixels(
        UPDATE_UNIT * change.reshape(-1, 2)
    )
    return state.replace(
        landmarks=landmarks,
        frame=features.frame,
        context=features.context,
        views=features.views,
        memory=features.memory,
    )


def update(shape_model: ShapeModel, stage: Stage, features: Features, state: State) -> State:
    """A stage's three steps: visibility, landmarks, then pose and deformation."""
    state = update_landmarks(stage, features, update_visibility(stage, features, state))
    fit, step = state.fit, fit_pose_shape if stage.fit_rounds else quick_fit
    for _ in range(stage.fit_rounds or 1):
        fit = step(shape_model, state.landmarks, state.visibility, fit)
    return state.replace(fit=fit)


def run_stage(
    model: Model, number: int, image: Image, state: State
) -> tuple[State, Features, Assessment | None]:
    """One turn of Algorithm 1. The last stage of a learned model also gives its assessment."""
    stage = model.stages[number]
    features, assessment = describe(stage, image, state), None
    if model.assessment_map is not None and number == len(model.stages) - 1:
        values = matmul(visibility_inputs(stage, features, state), model.assessment_map)
        log_error, self_occlusion = values[:-1].reshape(2, -1)
        assessment = Assessment(
            log_error + jnp.log(UPDATE_UNIT * features.frame.size), self_occlusion, values[-1]
        )
    return update(model.shape_model, stage, features, state), features, assessment


def run_stages(
    model: Model,
    image: Image,
    box: Float[ArrayLike, "4"],
    init: State | Frame | None = None,
    tolerance: float = 0.0,
) -> tuple[list[State], Assessment | None]:
    """`run_cascade`, giving the state at the start and after every stage, and the assessment."""
    if isinstance(init, State) and model.stages[0].descriptor.whole_face:
        init = upright_frame(init)
    if isinstance(init, State):
        state = init.replace(box=jnp.asarray(box, float), memory=None)
    else:
        state = init_state(model, box, init)
    crop = crop_face(image, state.box, model.cropping)
    states, assessment, moving = [state], None, jnp.array(True)
    for number in range(len(model.stages)):
        after, _, assessment = run_stage(model, number, crop, state)
        if isinstance(tolerance, jax.Array) or tolerance:
            # A mask stops the face, since a loop of variable length has no reverse-mode gradient.
            held = state.replace(context=after.context, views=after.views, memory=after.memory)
            after = jax.tree.map(lambda new, old, go=moving: jnp.where(go, new, old), after, held)
            moved = jnp.mean(jnp.sum((after.landmarks - state.landmarks) ** 2, -1))
            moving &= moved > (tolerance * after.frame.size) ** 2
        states.append(state := after)
    return states, assessment


def run_cascade(
    model: Model,
    image: Image,
    box: Float[ArrayLike, "4"],
    init: State | None = None,
    tolerance: float = 0.0,
) -> State:
    """Algorithm 1: landmarks, visibility, pose and shape of the face in a box.

    Args:
        box: x, y, width, height in pixels.
        init: a state to start from, in place of the mean shape. A model with a whole-face first
            stage takes its place, size and roll, and finds the points afresh.
        tolerance: stop once a stage moves the points by less than this share of the face's side
            (root mean square). It holds the answer and saves no time.

    Example:
        state = jax.jit(jfc.run_cascade)(jfc.load("default"), image, box)
    """
    return run_stages(model, image, box, init, tolerance)[0][-1]
