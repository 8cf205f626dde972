"""`train`: from label files to a checkpoint."""

import contextlib
import dataclasses
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, cast

import jax
import numpy as np

import jfacecascade
from jfacecascade.cascade.config import config_of, init_learned_model
from jfacecascade.cascade.stages import Model
from jfacecascade.cascade.transfer import TransferDescriptor
from jfacecascade.descriptors.features import Descriptor
from jfacecascade.descriptors.learned import LearnedDescriptor
from jfacecascade.errors import InputError
from jfacecascade.estimator import Estimator
from jfacecascade.evaluation.evaluate import Evaluation, evaluate
from jfacecascade.evaluation.point_order import check_same_points
from jfacecascade.geometry.layouts import IBUG68
from jfacecascade.inference.checks import checked_model
from jfacecascade.io.checkpoints.store import SHIPPED, check_replaceable, load, save
from jfacecascade.io.images import write_figure
from jfacecascade.provenance import Provenance
from jfacecascade.runtime.interrupts import ending_on_signals
from jfacecascade.training import fine_tuning as tuning
from jfacecascade.training import multiview
from jfacecascade.training.batches import Sampler, Source, mean_shape
from jfacecascade.training.descent import Schedule
from jfacecascade.training.label_sets import LabelFile, label_sets
from jfacecascade.training.learned import calibrate_error
from jfacecascade.training.linear import (
    SIFT_AUGMENTATION,
    SIFT_SOLVING,
    Solving,
    solve_stages,
    train_linear,
)
from jfacecascade.training.transfer import place_points, placed_shape_model

STEPS_FROM_SCRATCH, FURTHER_STEPS = 4000, 500
STATES = ("descriptors", "parts", "scorers")  # what a folder of progress may hold


@dataclasses.dataclass(frozen=True)
class Training:
    model: Estimator
    validation: Evaluation | None  # none without a validation file, under 20 images
    problems: Sequence[InputError]  # inputs that were left out
    curve: tuple[tuple[int, float], ...] = ()  # optax steps, and the validation NME after them

    def plot(self, path: str | Path) -> None:
        """Draw the learning curve, and the finished model's error."""
        from matplotlib.figure import Figure  # slow to import

        axes = Figure((5, 3.6), layout="constrained").subplots()
        axes.plot(*np.reshape(self.curve, (-1, 2)).T, "o-", label="during the steps")
        if self.validation and "nme" in self.validation.figures:
            axes.axhline(self.validation.figures["nme"], color="C1", label="with its maps solved")
        axes.set(xlabel="step", ylabel="validation NME (%)")
        axes.legend()
        write_figure(Path(path), axes.figure)  # type: ignore[arg-type]


@dataclasses.dataclass(frozen=True)
class _Run:
    """The settings that were given, and what the optax steps keep and tell."""

    starts: int | None
    steps: int | None
    rate: float | None
    batch_size: int | None
    seed: int
    progress: Path | None
    watch: Callable[[int, Estimator], None]

    def schedule(self, usual: Schedule) -> Schedule:
        return dataclasses.replace(
            usual,
            learning_rate=self.rate or usual.learning_rate,
            batch_size=self.batch_size or usual.batch_size,
            save_every=min(-(-usual.steps // 10), usual.save_every),
            seed=self.seed,
        )

    def solving(self, usual: Solving) -> Solving:
        return dataclasses.replace(usual, starts=self.starts or usual.starts, seed=self.seed)

    def tuned(
        self, model: Model, source: Source, schedule: Schedule, shown: Callable[[Model], Model]
    ) -> Model:
        state = self.progress and self.progress / STATES[0]
        if not (state and state.exists()):
            self.watch(0, shown(model))
        return tuning.fine_tuned(
            model,
            source,
            schedule,
            resume_from=state,
            report=lambda n, now: self.watch(n, shown(now)),
        )


def _solved_samples(model: Model, source: Source, solving: Solving) -> int:
    return len(model.stages) * len(source.labels) * (solving.starts + solving.visibility_starts)


def _on_top_of(guide: Model, source: Source, run: _Run) -> tuple[Estimator, int]:
    samples, solving = 0, run.solving(tuning.TRANSFER_SOLVING)
    if run.steps:
        schedule, before = run.schedule(tuning.fine_tuning(run.steps)), source
        guide = run.tuned(
            guide, source, schedule, lambda now: tuning.untrained_transfer(now, before)
        )
        source, samples = tuning.guided_by(guide, source), schedule.steps * schedule.batch_size
    model = tuning.train_transfer(guide, source, solving=solving)
    return model, samples + _solved_samples(model, source, solving)


def _learned(model: Model, source: Source, usual: Schedule, run: _Run) -> tuple[Estimator, int]:
    schedule, solving = run.schedule(usual), run.solving(tuning.LAST_SOLVING)
    model = run.tuned(model, source, schedule, lambda now: now)
    model = solve_stages(model, tuning.sampler_for(model, source, tuning.MILD), solving)
    return model, schedule.steps * schedule.batch_size + _solved_samples(model, source, solving)


def _further(model: Estimator, source: Source, run: _Run) -> tuple[Estimator, int]:
    """Go on with a model of the same points, by the method that made it."""
    if source.labels.flags.shape[1] != len(model.layout):
        raise InputError(
            f"{source.labels.source}: its {source.labels.flags.shape[1]} points are not the checkpoint's "
            f"{len(model.layout)}; only a learned checkpoint of 68 points, or one built on that, takes others"
        )
    check_same_points(model, source.labels)
    source = dataclasses.replace(source, labels=source.labels.replace(layout=model.layout))
    if _is_learned(model):
        return _learned(
            cast(Model, model), source, tuning.fine_tuning(run.steps or FURTHER_STEPS), run
        )
    if isinstance(model, Model):
        solving = run.solving(SIFT_SOLVING)
        sampler = tuning.sampler_for(model, source, SIFT_AUGMENTATION)
        return solve_stages(model, sampler, solving), _solved_samples(model, source, solving)
    sampler, steps = Sampler([source], multiview.AUGMENTATION), run.steps or FURTHER_STEPS
    model = multiview.train_further(model, sampler, steps, run.seed, run.progress)  # type: ignore[arg-type]
    return model, 2 * steps * multiview.BATCH_SIZE


def _from_scratch(
    guide: Model, source: Source, descriptor: str | Sequence[Descriptor], run: _Run
) -> tuple[Estimator, int]:
    """Of the guide only the 3D model remains, and for "learned" its shape."""
    layout = source.labels.layout
    assert layout is not None
    places = place_points(layout, source.extents, source.labels.points)
    head = placed_shape_model(guide.shape_model, places, layout.place_matrix())
    if descriptor == "learned":
        model = init_learned_model(config_of(guide), layout, head, mean_shape(source), run.seed)
        steps = run.steps or STEPS_FROM_SCRATCH
        return _learned(model, source, Schedule(steps, 64, warm_up=min(100, steps)), run)
    if descriptor == "lbp":
        sampler, steps = Sampler([source], multiview.AUGMENTATION), run.steps or multiview.STEPS
        trained = multiview.train_multiview(sampler, head, steps, run.seed, run.progress)
        return trained, 2 * steps * multiview.BATCH_SIZE
    solving, stages = run.solving(SIFT_SOLVING), () if isinstance(descriptor, str) else descriptor
    model = train_linear(source, head, solving=solving, descriptors=stages)
    return model, _solved_samples(model, source, solving)


def _is_learned(model: Estimator) -> bool:
    return isinstance(model, Model) and isinstance(model.stages[-1].descriptor, LearnedDescriptor)


def _guide_in(model: Estimator) -> Model | None:
    """The learned cascade of iBUG's points that a model is, or is built on."""
    if isinstance(model, Model) and isinstance(
        top := model.stages[0].descriptor, TransferDescriptor
    ):
        return top.guide
    return cast(Model, model) if _is_learned(model) and model.layout == IBUG68 else None


def _check(run: _Run, method: str, steps_anyway: bool) -> None:
    counts = run.starts, run.steps, run.batch_size
    if any(count is not None and count < 1 for count in counts) or run.seed < 0:
        raise InputError(
            "starts, steps and the batch size must be at least 1, and the seed at least 0"
        )
    if run.rate is not None and not 0 < run.rate < 1:
        raise InputError("the rate must lie between 0 and 1")
    if (run.steps and method == "sift") or (run.starts and method == "lbp"):
        raise InputError('steps are for "learned" and "lbp" alone, and "lbp" takes no starts')
    if (run.rate or run.batch_size) and not (method == "learned" and (run.steps or steps_anyway)):
        raise InputError(
            'the rate and the batch size are for the steps of "learned"; give steps too'
        )


def progress_folder(out: Path) -> Path:
    return (whole := out.resolve()).with_name(whole.name + ".progress")


def _forget(progress: Path) -> None:
    for state in STATES:
        check_replaceable(progress / state)
        shutil.rmtree(progress / state, ignore_errors=True)
    with contextlib.suppress(OSError):
        progress.rmdir()


@ending_on_signals()
def train(
    labels: LabelFile | Sequence[LabelFile],
    out: str | Path | None = None,
    *,
    checkpoint: str | Path | Estimator = SHIPPED / "default",
    from_scratch: bool = False,
    descriptor: Literal["learned", "sift", "lbp"] | Sequence[Descriptor] = "learned",
    validation: LabelFile | None = None,
    starts: int | None = None,
    steps: int | None = None,
    rate: float | None = None,
    batch_size: int | None = None,
    seed: int = 0,
    resume: bool = False,
    report: Callable[[int, float], None] | None = None,
) -> Training:
    """Train a model for the points of some label files.

    Args:
        out: where to save the checkpoint. Until then, optax's progress is kept beside it.
        checkpoint: what to start from. A learned one of 68 points, or one built on that, takes any
            points. Any other is trained further on its own.
        from_scratch: random weights, in a cascade of the checkpoint's shape.
        descriptor: "sift" is Wu, Gou and Ji's method, and "lbp" the multi-view method. A list of
            your own descriptors makes a stage of each. All three start from scratch.
        validation: faces to report on. By default a tenth of the images is held out.
        starts: random starts per face for the linear maps.
        steps: of optax, with `rate` and `batch_size`. On top of a checkpoint there are none by default.
        resume: continue the interrupted run that had the same `out`.
        report: is given each point of the learning curve as it is reached.
    """
    name = descriptor if isinstance(descriptor, str) else "custom"
    if name not in ("learned", "sift", "lbp") and (isinstance(descriptor, str) or not descriptor):
        raise InputError('the descriptor must be "learned", "sift", "lbp" or a list of your own')
    if resume and out is None:
        raise InputError("to resume, give the out of the interrupted run")
    start = checked_model(load(checkpoint) if isinstance(checkpoint, str | Path) else checkpoint)
    own_guide, anew = _guide_in(start), from_scratch or name != "learned"
    further, curve = not (own_guide or anew), list[tuple[int, float]]()
    method = "sift" if name == "custom" else name
    if further and not _is_learned(start):
        method = "sift" if isinstance(start, Model) else "lbp"

    def watch(step: int, now: Estimator) -> None:
        if len(faces.validation):
            curve.append((step, evaluate(now, faces.validation).figures["nme"]))
            if report:
                report(*curve[-1])

    progress = None if out is None else progress_folder(Path(out))
    run = _Run(starts, steps, rate, batch_size, seed, progress, watch)
    _check(run, method, anew or further)
    if out is not None:
        check_replaceable(Path(out))
    guide = own_guide or load(SHIPPED / "default")
    faces = label_sets(guide, labels, validation, seed)
    if progress and not resume and jax.process_index() == 0:
        _forget(progress)

    if anew:
        model, samples = _from_scratch(guide, faces.source, descriptor, run)
    elif further:
        model, samples = _further(start, faces.source, run)
    else:
        model, samples = _on_top_of(guide, faces.source, run)
    given = {"starts": starts, "steps": steps, "rate": rate, "batch_size": batch_size}
    recipe = f"train, descriptor={name}" + ", from scratch" * from_scratch
    recipe += "".join(f", {key}={value}" for key, value in given.items() if value)
    record = Provenance(
        recipe, f"jfacecascade {jfacecascade.__version__}", faces.names, seed, samples
    )
    # Every kind takes its boxes from the guide, and most their 3D model, and so its terms.
    parents = [start] * (bool(own_guide) or further) + [guide] * (not own_guide)
    record = record.inheriting(*(parent.provenance for parent in parents))
    model = model.replace(provenance=record, detector=parents[0].detector)
    result = evaluate(model, faces.validation) if len(faces.validation) else None
    if result and model.has_score:
        model = calibrate_error(cast(Model, model), [result])
    if progress and out is not None and jax.process_index() == 0:
        save(model, out)
        _forget(progress)
    return Training(model, result, faces.problems, tuple(curve))
