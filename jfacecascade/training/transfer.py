"""A model for any set of points, built on a trained one."""

import dataclasses
import itertools

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from jfacecascade.cascade.stages import Model, Stage, zero_maps
from jfacecascade.cascade.transfer import TransferDescriptor
from jfacecascade.descriptors.learned import LearnedDescriptor
from jfacecascade.geometry.layouts import IBUG68, Layout
from jfacecascade.head.shape_model import ShapeModel

# Points show an expression if they remove this share of the doubt about it.
LEAST_SHOWN = 0.3


def infer_layout(
    guide_points: Float[np.ndarray, "N 68 2"], points: Float[np.ndarray, "N D 2"]
) -> Layout:
    """Places and mirror pairs for unknown points, from where they lie among the 68 on the same faces.

    Each place is the best spot on a line between two of the 68. If some point has no mirror
    partner, the layout gets no mirror and its faces are never mirrored.
    """
    size = np.ptp(guide_points, axis=1).max(1)[:, None, None]
    places = []
    for own in points.swapaxes(0, 1):
        offsets = np.nan_to_num((guide_points - own[:, None]) / size).swapaxes(0, 1).reshape(68, -1)
        products = offsets.astype(float) @ offsets.T
        square = np.diag(products)
        length = square[:, None] + square - 2 * products
        share = np.clip((square[:, None] - products) / (length + 1e-9), 0, 1)
        miss = square[:, None] - 2 * share * (square[:, None] - products) + share**2 * length
        # Among lines that pass about equally close, the shortest is the point's own neighbourhood.
        first, second = divmod(int(np.argmin(miss + 0.02 * share * (1 - share) * length)), 68)
        places.append(
            ((first, 1 - float(share[first, second])), (second, float(share[first, second])))
        )
    count = len(places)
    # Errors are measured against the outer eye corners if the layout has them.
    misses = np.nanmedian(
        np.linalg.norm(points[:, None] - guide_points[:, IBUG68.normalising_pair, None], axis=-1)
        / size,
        0,
    )
    corners = tuple(misses.argmin(1).tolist()) if misses.min(1).max() < 0.025 else ()
    layout = Layout(
        "custom",
        tuple(map(str, range(count))),
        (),
        corners,
        (),
        tuple(places),
        ((0.0, 0.0, 0.0),) * count,
    )

    weights, some = place_points(layout, guide_points, points), (guide_points / size)[:200]
    mirrored, plain = weights[:, list(IBUG68.mirror)] @ some, weights @ some
    apart = np.linalg.norm(mirrored[:, :, None] - plain[:, None], axis=-1).mean(0)
    mirror = apart.argmin(1)
    symmetric = (mirror[mirror] == np.arange(count)).all() and apart.min(1).max() < 0.03
    return dataclasses.replace(layout, mirror=tuple(mirror.tolist())) if symmetric else layout


def place_points(
    layout: Layout, guide_points: Float[np.ndarray, "N G 2"], points: Float[np.ndarray, "N D 2"]
) -> Float[np.ndarray, "D G"]:
    """Each labelled point as a sum of the guide's points, with weights that add up to 1.

    A ridge regression over the faces, which pulls toward the point's place in the layout.
    """
    size = np.ptp(guide_points, axis=1).max(1)
    prior, places = layout.place_matrix(), []
    for point, start in enumerate(prior):
        known = np.isfinite(points[:, point, 0])
        anchor = start @ guide_points[known]
        offsets = (guide_points[known] - anchor[:, None]) / size[known, None, None]
        wanted = ((points[known, point] - anchor) / size[known, None]).ravel()
        design = offsets.swapaxes(1, 2).reshape(-1, len(start))
        # Far points cost more, so that a point moves with its own part of the face.
        penalty = (len(design) + 1) * (1e-4 + 0.05 * np.sum(design**2, 0) / (len(design) + 1))
        weights = np.linalg.solve(design.T @ design + np.diag(penalty), design.T @ wanted)
        places.append(weights + (1 - weights.sum()) * start)
    return np.array(places, np.float32)


def init_transfer_model(
    guide: Model,
    layout: Layout,
    places: Float[np.ndarray, "D G"],
) -> Model:
    """One stage that, until its maps are solved, gives the guide's answer at the points' places."""
    neighbours, count = layout.place_matrix(), len(layout)
    last = guide.stages[-1].descriptor
    assert isinstance(last, LearnedDescriptor)
    local = 0 if last.whole_face else count * last.specialise.shape[-1]
    context = 5 * count + 1 + 2 * len(guide.layout) + len(last.gather_bias)
    shape_model = placed_shape_model(guide.shape_model, places, neighbours)
    visibility_map, landmark_map = zero_maps(local + context, shape_model)
    assessment_map = np.zeros((len(visibility_map), 2 * count + 1), np.float32)
    # Each map passes on its own guesses, with which the context begins.
    first = local
    for passing_on in (landmark_map, visibility_map, assessment_map):
        np.fill_diagonal(passing_on[first : first + passing_on.shape[1]], 1)
        first += passing_on.shape[1]
    visibility_map[-1] = -np.log(19)  # the log odds that the stage starts from
    descriptor = TransferDescriptor(
        guide.replace(detail_model=None), jnp.asarray(places), jnp.asarray(neighbours)
    )
    stage = Stage(
        descriptor,
        jnp.asarray(visibility_map),
        jnp.asarray(landmark_map),
        log_odds=True,
        cropping=guide.cropping,
    )
    return Model(
        (stage,),
        shape_model,
        jnp.asarray(places @ np.asarray(guide.mean_shape)),
        jnp.asarray(assessment_map),
        layout,
    )


def placed_shape_model(
    model: ShapeModel, places: Float[np.ndarray, "D G"], neighbours: Float[np.ndarray, "D G"]
) -> ShapeModel:
    """The 3D model of points that are weighted sums of another model's, with the expressions that they show."""
    normals = neighbours @ np.asarray(model.normals)
    moved = {
        name: jnp.asarray(places @ np.asarray(getattr(model, name)))
        for name in ("mean", "basis", "slide")
    }
    placed = dataclasses.replace(
        model,
        normals=jnp.asarray(normals / np.linalg.norm(normals, axis=1, keepdims=True)),
        precision=jnp.asarray(neighbours @ np.asarray(model.precision)),
        **moved,  # type: ignore[arg-type]
    )
    kept = ~np.asarray(placed.is_expression) | _shown(placed)
    names = itertools.compress(model.expression_names, kept[model.identity_count :])
    return placed.replace(
        basis=placed.basis[kept], spread=placed.spread[kept], expression_names=tuple(names)
    )


def _shown(model: ShapeModel) -> Bool[np.ndarray, "K"]:
    """Which modes the points tell from pose and from the other modes, seen from the front."""
    mean, axes = np.asarray(model.mean, float), np.eye(3)[:, None]
    motions = np.concatenate([axes[:2] + 0 * mean, np.cross(axes, mean), mean[None], model.modes])
    jacobian = (motions[..., :2] * np.sqrt(model.precision)[:, None]).reshape(len(motions), -1)
    prior = np.append(np.full(6, 1e-6), model.stiffness)
    doubt_left = np.diag(np.linalg.inv(jacobian @ jacobian.T + np.diag(prior))) * prior
    # Pose and identity alone can explain any place of a handful of points.
    return (doubt_left[6:] < 1 - LEAST_SHOWN) & (2 * len(mean) > 6 + model.identity_count)
