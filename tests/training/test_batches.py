import numpy as np
from PIL import Image

import jfacecascade as jfc
from jfacecascade.runtime.processes import batches_ahead
from jfacecascade.training.augment import Augmentation
from jfacecascade.training.batches import Sampler, Source
from jfacecascade.training.occluders import Occluders

from conftest import BOX, warped_portraits, write_coco


def test_augmented_labels_stay_on_their_pixels(tmp_path, face, rng):
    y, x = np.mgrid[:600, :512]
    spot = 255 * np.exp(-((x - face.landmarks[36, 0]) ** 2 + (y - face.landmarks[36, 1]) ** 2) / 60)
    Image.fromarray(spot.astype(np.uint8)).save(tmp_path / "spot.png")
    keypoints = np.column_stack([face.landmarks, np.full(68, 2)])
    labels = jfc.read_labels(write_coco(tmp_path / "a.json", ["spot.png"], [BOX], [keypoints]))
    batch = Sampler(
        [Source(labels)], Augmentation(occluded_share=0, cut_share=0, degraded_share=0.5)
    ).random_batch(rng, 60)
    y, x = np.mgrid[: batch.crop.pixels.shape[1], : batch.crop.pixels.shape[2]]
    centres = np.array(
        [[np.average(axis, weights=pixels) for axis in (x, y)] for pixels in batch.crop.pixels]
    )
    misses = np.linalg.norm(batch.points[:, [36, 45]] - centres[:, None], axis=-1)
    assert np.median(misses.min(1)) < 0.25
    assert 15 < misses.argmin(1).sum() < 45  # mirrored samples swap the two eye corners


def test_colour_samples_keep_their_colour_and_workers_make_the_same(tmp_path, portrait, face):
    reddish = (portrait * [1, 0.3, 0.3]).astype(np.uint8)
    labels = jfc.read_labels(warped_portraits(tmp_path, reddish, face.landmarks, 2))
    sampler = Sampler([Source(labels, 1, 0.5)], Augmentation(), colour=True)
    sampler.read_all()

    def pixels(step):
        return sampler.random_batch(np.random.default_rng(step), 16).crop.pixels

    for step, batch in enumerate(batches_ahead(pixels, range(9), 1)):
        np.testing.assert_array_equal(batch, pixels(step))
        red, green, _ = batch.mean((0, 1, 2))
        assert red > 1.5 * green
    assert step == 8


def test_a_mirrored_point_takes_its_flag_along(tmp_path, portrait, face, rng):
    labels = jfc.read_labels(warped_portraits(tmp_path, portrait, face.landmarks, 1))
    labels.flags[:, 36], labels.points[:, 36] = 0, np.nan
    batch = Sampler([Source(labels)], Augmentation(occluded_share=0, cut_share=0)).random_batch(
        rng, 20
    )
    assert 3 < batch.has_position[:, 36].sum() < 17
    np.testing.assert_array_equal(batch.visible, batch.has_position)


def test_gear_hides_the_points_that_it_covers(tmp_path, face, rng):
    Image.fromarray(np.full((600, 512), 255, np.uint8)).save(tmp_path / "white.png")
    keypoints = np.column_stack([face.landmarks, np.full(68, 2)])
    labels = jfc.read_labels(write_coco(tmp_path / "a.json", ["white.png"], [BOX], [keypoints]))
    black = Occluders(textures=[np.zeros((50, 50), np.uint8)])
    settings = Augmentation(
        side=192, gear_share=1, occluded_share=0, cut_share=0, degraded_share=0, occluders=black
    )
    batch = Sampler([Source(labels)], settings).random_batch(rng, 60)
    columns, rows = np.moveaxis(batch.points.round().astype(int), -1, 0)
    levels = batch.crop.pixels[np.arange(60)[:, None], rows, columns]
    assert np.median(levels[batch.visible == 0]) < 30 < 150 < np.median(levels[batch.visible == 1])
    np.testing.assert_array_equal(batch.visibility_known, batch.visible == 0)
    assert not batch.self_occluded.any()


def test_a_teachers_doubt_goes_with_its_point(tmp_path, portrait, face, rng):
    labels = jfc.read_labels(warped_portraits(tmp_path, portrait, face.landmarks, 1))
    visibility = np.where(np.arange(68) == 36, 0.3, 1)[None]
    source = Source(labels, visibility=visibility, self_occlusion=1 - visibility)
    batch = Sampler([source], Augmentation(occluded_share=0, cut_share=0)).random_batch(rng, 20)
    assert set(batch.visible.argmin(1)) == {36, 45}
    np.testing.assert_allclose(batch.visible.min(1), 0.3, atol=1e-6)
    np.testing.assert_allclose(batch.visible + batch.self_occluded, 1, atol=1e-6)
    assert (batch.has_position & batch.visibility_known).all()
