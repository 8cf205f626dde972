"""Pose, expression and position from another tool's 68 landmarks.

Run it as: python pose_from_landmarks.py POINTS.txt WIDTH HEIGHT FOCAL (x and y on each line)
"""

import sys

import jax
import numpy as np

import jfacecascade as jfc

points = np.loadtxt(sys.argv[1])  # NaN for a point that the tool does not give
width, height, focal = map(float, sys.argv[2:])
shape_model = jfc.load("default").shape_model

fit = jax.jit(jfc.fit_pose_shape)(shape_model, points)
weights = fit.coefficients[shape_model.identity_count :].tolist()
expression = dict(zip(shape_model.expression_names, weights, strict=True))
print("pitch {:.1f}, yaw {:.1f}, roll {:.1f}".format(*fit.pose))
print(f"jawOpen {expression['jawOpen']:.2f}")

camera = jfc.make_camera(focal, ((width - 1) / 2, (height - 1) / 2))
head = jax.jit(jfc.fit_perspective)(shape_model, camera, points)
print("at {:.0f}, {:.0f}, {:.0f} mm".format(*head.translation))
