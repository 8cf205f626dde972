"""The optax loop behind every learned model: seeded, spread over devices, and resumable."""

import dataclasses
import functools
import hashlib
import json
import math
import zlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, UInt8

from jfacecascade.errors import InputError
from jfacecascade.io.checkpoints.store import load, save
from jfacecascade.pytree import to_plain
from jfacecascade.runtime.devices import mesh_of, own_share
from jfacecascade.runtime.processes import batches_ahead
from jfacecascade.runtime.progress import Progress

BatchMaker = Callable[[np.random.Generator, int], Any]
BY_SAMPLE = jax.P(None, "faces")  # of arrays whose first axis is the chunk


@dataclasses.dataclass(frozen=True)
class Schedule:
    steps: int
    batch_size: int = 128
    learning_rate: float = 2e-3
    weight_decay: float = 0.05
    warm_up: int = 100
    decay_share: float = 0.6  # the rate falls linearly to zero over this last share of the steps
    chunk_size: int = 32  # samples per CPU core at a time; few enough to stay in its cache
    part_size: int = 8  # samples made from one seed
    save_every: int = 500
    seed: int = 0
    stop: int | None = None  # pause here, to go on with other samples
    workers: int = 0  # processes that make the batches; the result is the same

    def rate(self, step: Array) -> Array:
        falling = (self.steps - step) / (self.decay_share * self.steps)
        return self.learning_rate * jnp.minimum(jnp.minimum((step + 1) / self.warm_up, falling), 1)


def optimiser_for(
    schedule: Schedule, is_hidden_matrix: Callable[[str], bool]
) -> optax.GradientTransformation:
    """Muon for the hidden layers' matrices, named by their path in the pytree, and AdamW for the rest."""

    def layouts(weights: Any) -> Any:
        def layout(path: Any, leaf: Array) -> Any:
            if is_hidden_matrix(jax.tree_util.keystr(path)):
                # A convolution's kernel is one matrix, and a stack of three axes is several.
                inputs = (1,) if leaf.ndim == 3 else tuple(range(leaf.ndim - 1))
                return optax.contrib.MuonDimensionNumbers(inputs, leaf.ndim - 1)
            return None

        return jax.tree.map_with_path(layout, weights)

    muon = optax.contrib.muon(
        schedule.rate,  # type: ignore[arg-type]
        ns_steps=4,
        weight_decay=schedule.weight_decay,
        adam_weight_decay=schedule.weight_decay,
        adam_b2=0.99,
        muon_weight_dimension_numbers=layouts,
        consistent_rms=0.4,
    )
    return optax.chain(optax.clip_by_global_norm(5.0), muon)


def _digest(tree: Any, values: bool = True) -> UInt8[np.ndarray, "32"]:
    def summary(_: Any, array: Any) -> Any:
        return array.shape, values and zlib.crc32(np.ascontiguousarray(array).tobytes())

    return np.frombuffer(
        hashlib.sha256(json.dumps(to_plain(tree, summary)).encode()).digest(), np.uint8
    )


def _batch_of(
    makers: Sequence[Callable], schedule: Schedule, parts: Iterable[int], chunks: int, step: int
) -> Any:
    make_batch = makers[step * len(makers) // schedule.steps]
    made = [
        make_batch(np.random.default_rng([schedule.seed, step, part]), schedule.part_size)
        for part in parts
    ]
    return jax.tree.map(
        lambda *fields: np.concatenate(fields).reshape(chunks, -1, *fields[0].shape[1:]), *made
    )


def descend[Weights](
    loss: Callable[[Weights, Any], Float[Array, ""]],
    weights: Weights,
    make_batch: BatchMaker | Sequence[BatchMaker],
    optimiser: optax.GradientTransformation,
    schedule: Schedule,
    resume_from: Path | None = None,
    report: Callable[[int, Weights], None] | None = None,
    *,
    describe: Callable[[], dict[str, Any]] | None = None,
    go_on_from: Path | None = None,
) -> Weights:
    """Minimise a mean loss over batches. A run that is killed continues from `resume_from` exactly.

    A batch is made in parts, each from its own seed, so it is the same however many share the work.

    Args:
        make_batch: or several, which follow each other for equal shares of the steps.
        describe: gives, by name, trees of all else that decides the result, such as the data. A run
            refuses to resume if they, the schedule or the weights' shapes have changed.
        go_on_from: the state of another run, whose step and moments this one starts from.
    """
    mesh = mesh_of(jax.devices())
    everywhere = jax.NamedSharding(mesh, jax.P())
    # The batch grows to the next size that the devices and the processes can share evenly.
    chunks = max(schedule.batch_size // (schedule.chunk_size * mesh.size), 1)
    chunks = chunks if jax.default_backend() == "cpu" else 1
    grain = math.lcm(chunks * mesh.size, schedule.part_size * jax.process_count())
    part_count = -(-schedule.batch_size // grain) * grain // schedule.part_size

    def own_gradient(weights: Weights, batch: Any) -> tuple[Weights, Array]:
        def add_chunk(total: Any, chunk: Any) -> tuple[Any, Array]:
            with jax.default_matmul_precision("highest"):  # losses multiply pixel coordinates
                value, gradient = jax.value_and_grad(loss)(weights, chunk)
            return optax.tree.add_scale(total, 1 / chunks, gradient), value

        total = optax.tree.zeros_like(weights)
        if chunks == 1:  # a convolution's gradient is ten times slower inside a loop on a CPU
            gradient, values = add_chunk(total, jax.tree.map(lambda part: part[0], batch))
        else:
            gradient, values = jax.lax.scan(add_chunk, total, batch)
        return jax.lax.pmean((gradient, values.mean()), "faces")

    # The devices meet once per step, and not after every chunk.
    specs = {"in_specs": (jax.P(), BY_SAMPLE), "out_specs": jax.P(), "check_vma": False}
    mean_gradient = jax.shard_map(own_gradient, mesh=mesh, **specs)  # type: ignore[call-overload]

    def update(carry: Any, batch: Any) -> tuple[Any, Array]:
        weights, moments = carry
        gradient, value = mean_gradient(weights, batch)
        # One broken sample must not end a run of hours.
        gradient = jax.tree.map(lambda part: jnp.where(jnp.isfinite(part), part, 0), gradient)
        change, moments = optimiser.update(gradient, moments, weights)
        return (optax.apply_updates(weights, change), moments), value

    leaves, structure = jax.tree.flatten((weights, jax.jit(optimiser.init)(weights)))
    first, run = 0, {}
    if resume_from:
        pace = dataclasses.replace(schedule, stop=None, workers=0, save_every=0, chunk_size=0)
        run = {"settings": _digest(pace), "weights": _digest(weights, values=False)}
        run |= {name: _digest(part) for name, part in (describe() if describe else {}).items()}
    if resume_from and resume_from.exists():
        saved = load(resume_from)
        if other := [
            name for name in run if not np.array_equal(saved.get("run", {}).get(name), run[name])
        ]:
            raise InputError(
                f"{resume_from}: was begun with other {' and '.join(other)}; delete it to start afresh"
            )
        first, leaves = int(saved["step"]), list(saved["leaves"])
    elif go_on_from:
        saved = load(go_on_from)
        first, leaves = int(saved["step"]), list(saved["leaves"])
    carry = jax.device_put(
        jax.tree.unflatten(structure, [np.array(leaf) for leaf in leaves]), everywhere
    )
    step_once = jax.jit(update, donate_argnums=0, out_shardings=everywhere)
    steps = range(first, schedule.stop or schedule.steps)
    own_parts = own_share(range(part_count))
    makers = [make_batch] if callable(make_batch) else make_batch
    batch_of = functools.partial(_batch_of, makers, schedule, own_parts, chunks)
    progress = Progress(steps, "training", schedule.steps, initial=first, unit="step", leave=True)
    by_sample = jax.NamedSharding(mesh, BY_SAMPLE)
    for step, batch in zip(progress, batches_ahead(batch_of, steps, schedule.workers), strict=True):
        batch = jax.make_array_from_process_local_data(by_sample, batch)
        jax.block_until_ready(carry)  # the next batch is made meanwhile, but no more than that
        carry, value = step_once(carry, batch)
        if (step + 1) % schedule.save_every == 0 or step + 1 in (schedule.stop, schedule.steps):
            progress.set_postfix(loss=float(value))
            if resume_from and jax.process_index() == 0:
                save({"step": step + 1, "run": run, "leaves": jax.tree.leaves(carry)}, resume_from)
            if report:
                report(step + 1, jax.tree.map(np.array, carry[0]))
    return jax.device_put(jax.tree.map(np.array, carry[0]))
