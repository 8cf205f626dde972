import numpy as np

from jfacecascade.geometry.boxes import iou


def test_iou_equals_the_count_of_pixels(rng):
    for boxes in rng.integers(1, 12, (50, 2, 4)):
        masks = np.zeros((2, 24, 24), bool)
        for mask, (x, y, width, height) in zip(masks, boxes, strict=True):
            mask[y : y + height, x : x + width] = True
        assert iou(*boxes) == masks.all(0).sum() / masks.any(0).sum()
