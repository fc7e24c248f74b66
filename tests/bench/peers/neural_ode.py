"""A neural ODE's gradient, beside JAX on one core. neural_ode_bench.cc states the work."""

import os
import time

import jax
import jax.numpy as jnp
import numpy as np
from harness import run_benchmark

RUN_COUNT, BATCH_SIZE, STEP_COUNT, INPUT_COUNT, STATE_COUNT = 1024, 64, 100, 12, 10
ACTIVATIONS = {"relu": jax.nn.relu, "tanh": jnp.tanh}


def time_onset(activation, width):
    row = run_benchmark("neural_ode", f"/{activation}/{width}$")
    return row["seconds"], (row["loss"], row["norm"])


def make_problem(width):
    """The layers, and each batch's initial states and targets."""
    count = 0

    def make_array(shape, size=1.0):
        nonlocal count
        index = np.arange(count, count + np.prod(shape), dtype=np.int64)
        count += index.size
        return (size * np.sin(index**2 % 100003)).astype(np.float32).reshape(shape)

    widths = [INPUT_COUNT, *[width] * 4, STATE_COUNT]
    matrices = [
        make_array((1 + a, b), np.sqrt(3 / width)) for a, b in zip(widths, widths[1:], strict=False)
    ]
    batches = [
        (
            make_array((BATCH_SIZE, INPUT_COUNT)),
            make_array((1 + STEP_COUNT, BATCH_SIZE, STATE_COUNT))[1:],
        )
        for _ in range(RUN_COUNT // BATCH_SIZE)
    ]
    return jax.device_put(([(matrix[1:], matrix[0]) for matrix in matrices], batches))


def time_jax(activation, width):
    """The best time of a compiled scan, with and without recomputing each step backwards."""

    def compute_loss(layers, initial_states, targets, wrap):
        def advance_state(state, _):
            hidden = jnp.concatenate([state, initial_states[:, STATE_COUNT:]], axis=1)
            for weights, bias in layers[:-1]:
                hidden = ACTIVATIONS[activation](hidden @ weights + bias)
            state = state + 0.01 * (hidden @ layers[-1][0] + layers[-1][1])
            return state, state

        _, states = jax.lax.scan(
            wrap(advance_state), initial_states[:, :STATE_COUNT], length=STEP_COUNT
        )
        return jnp.sqrt(jnp.sum((states - targets) ** 2, axis=2) + 1e-4).mean()

    layers, batches = make_problem(width)
    compute_gradient = jax.jit(jax.value_and_grad(compute_loss), static_argnums=3)
    seconds = []
    for wrap in (lambda step: step, jax.checkpoint):
        jax.block_until_ready(compute_gradient(layers, *batches[0], wrap))
        for _ in range(3 if width <= 64 else 1):
            start = time.process_time()
            results = jax.block_until_ready([compute_gradient(layers, *b, wrap) for b in batches])
            seconds.append(time.process_time() - start)
    value, gradient = results[-1]
    return min(seconds), (value, np.sqrt(sum(np.sum(g**2) for g in jax.tree.leaves(gradient))))


def compare_timings() -> list[dict]:
    # XLA sizes its thread pool by the cores that it may use when it first computes.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    rows = []
    for width in (64, 16, 32, 128, 256):
        for activation in ACTIVATIONS:
            onset_seconds, onset_values = time_onset(activation, width)
            peer_seconds, peer_values = time_jax(activation, width)
            np.testing.assert_allclose(onset_values, peer_values, rtol=1e-3)
            rows.append(
                {
                    "work": f"Neural ODE gradient, 4 layers of {width}, {activation}",
                    "peer": "JAX",
                    "onset_seconds": onset_seconds,
                    "peer_seconds": peer_seconds,
                    "target": 2 if width == 64 else 1,
                }
            )
    return rows
