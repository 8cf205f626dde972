"""Landmark and pose error by yaw, as in the paper's Tables 3 and 4. Takes a checkpoint."""

import numpy as np

import jfacecascade as jfc

from support import report, sets

YAWS = np.arange(-90, 91, 15)


def show(model):
    """MERL-RAV has no pose labels, so its faces are grouped by the yaw that `default` finds."""
    merl, aflw, pointing = (
        jfc.evaluate(model, sets.labels(name), normaliser="box")
        for name in ("merl-rav-test", "aflw2000", "pointing04")
    )
    merl_yaw = jfc.evaluate(jfc.load("default"), sets.labels("merl-rav-test")).faces.pose[:, 1]
    columns = [(merl_yaw, merl.errors)]
    for posed in (aflw, pointing):
        errors = jfc.angle_errors(posed.faces.pose, posed.labels.poses)[:, 1]
        columns += [
            (posed.labels.poses[:, 1], values) for values in (errors, 100.0 * (errors < 7.5))
        ]
    rows = [
        [yaw]
        + [
            float(values[np.abs(np.clip(yaws, -90, 90) - yaw) <= 7.5].mean())
            for yaws, values in columns
        ]
        for yaw in YAWS
    ]
    rows.append(["all"] + [float(values.mean()) for _, values in columns])
    report.table(
        [
            "yaw",
            "MERL-RAV NME",
            "AFLW2000 yaw error",
            "% within 7.5°",
            "Pointing'04 yaw error",
            "% within 7.5°",
        ],
        rows,
    )
    print(
        f"MERL-RAV NME within 22.5° of frontal: {merl.errors[np.abs(merl_yaw) < 22.5].mean():.2f}"
    )
    turned = np.abs(aflw.labels.poses[:, 1]) > 45
    misses = jfc.angle_errors(aflw.faces.pose, aflw.labels.poses)[turned, 1]
    print(
        f"AFLW2000 beyond 45° ({turned.sum()}): {report.percent(np.mean(misses < 15))} within 15°"
    )
    print("AFLW2000:", {name: round(value, 2) for name, value in aflw.figures.items()})


if __name__ == "__main__":
    show(jfc.load(report.checkpoint()))
