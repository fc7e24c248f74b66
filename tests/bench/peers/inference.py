"""The paper's PINN beside JAX, and Gauss-Newton beside that PINN, on one core.

The peer carries Laplacians forward by hand, which is several times as fast as nested automatic
differentiation, and compiles a whole epoch as one scan.
"""

import os
import time

import jax
import jax.numpy as jnp
import numpy as np
from harness import run_benchmark

SIZES = [2, 64, 64, 64, 64, 2]
SIDE, STEP_COUNT, BATCH_SIZE, EDGE_BATCH_SIZE = 50, 100, 25, 2
D2, R1 = 2.0, 3.5
# The length of a training run with preset = "paper".
EPOCH_COUNT = 2000


def evaluate_network(layers, positions):
    seeds = jnp.broadcast_to(jnp.eye(3, 2)[:, None], (3, *positions.shape))
    jets = jnp.concatenate([positions[None], seeds])
    for weights, biases in layers[:-1]:
        z = jets @ weights
        a = jnp.tanh(z[0] + biases)
        derivative = 1 - a * a
        laplacian = derivative * (z[3] - 2 * a * (z[1] ** 2 + z[2] ** 2))
        jets = jnp.stack([a, derivative * z[1], derivative * z[2], laplacian])
    weights, biases = layers[-1]
    return jets[0] @ weights + biases, jets[3] @ weights


def compute_loss(model, positions, targets):
    """The first BATCH_SIZE positions are anywhere, and the rest on the edge."""
    layers, (d1, alpha, beta) = model
    values, laplacians = evaluate_network(layers, positions)
    u, v = values[:BATCH_SIZE].T
    cubic = alpha * R1 * u * v * v
    f_u = d1 * D2 * laplacians[:BATCH_SIZE, 0] + alpha * u + v - cubic
    f_v = D2 * laplacians[:BATCH_SIZE, 1] + beta * v - alpha * u + cubic
    squared_residuals = ((values - targets) ** 2).sum(axis=1)
    edge = squared_residuals[BATCH_SIZE:].sum() / EDGE_BATCH_SIZE
    return squared_residuals[:BATCH_SIZE].mean() + 10 * (f_u**2 + f_v**2).mean() + edge


@jax.jit
def run_epoch(state, positions, targets):
    def apply_adam_step(state, batch):
        model, mean, square, step = state
        gradient = jax.grad(compute_loss)(model, *batch)
        mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, gradient)
        square = jax.tree.map(lambda s, g: 0.999 * s + 0.001 * g * g, square, gradient)
        rate = 2.5e-4 * jnp.sqrt(1 - 0.999**step) / (1 - 0.9**step)
        model = jax.tree.map(
            lambda w, m, s: w - rate * m / (jnp.sqrt(s) + 1e-8), model, mean, square
        )
        return (model, mean, square, step + 1), None

    return jax.lax.scan(apply_adam_step, state, (positions, targets))[0]


def make_model():
    layers = []
    for layer, (inputs, outputs) in enumerate(zip(SIZES, SIZES[1:], strict=False)):
        i, j = np.indices((inputs + 1, outputs))
        matrix = jnp.asarray(0.2 * np.sin(layer + i * i + (i + 1) * j), jnp.float32)
        layers.append((matrix[1:], matrix[0]))
    return layers, jnp.array([0.5, 0.9, -0.9])


def compute_positions(pixels):
    return jnp.asarray(
        np.stack([pixels % SIDE, pixels // SIDE], axis=-1) - (SIDE - 1) / 2, jnp.float32
    )


def time_jax_epoch(onset_report):
    model = make_model()
    value, gradient = jax.value_and_grad(compute_loss)(
        model, compute_positions(np.arange(0, SIDE**2, 101)), 0.1
    )
    norm = np.sqrt(sum((part**2).sum() for part in jax.tree.leaves(gradient[0])))
    np.testing.assert_allclose(
        [onset_report["loss"], onset_report["gradient"]], [value, norm], rtol=1e-3
    )

    positions = compute_positions(
        np.random.default_rng(0).integers(0, SIDE**2, (STEP_COUNT, BATCH_SIZE + EDGE_BATCH_SIZE))
    )
    targets = 0.1 * jnp.sin(0.45 * positions)
    zeros = jax.tree.map(jnp.zeros_like, model)
    state = (model, zeros, zeros, jnp.float32(1))
    seconds = []
    for _ in range(20):  # The first call compiles, and is the slowest.
        start = time.process_time()
        state = jax.block_until_ready(run_epoch(state, positions, targets))
        seconds.append(time.process_time() - start)
    return min(seconds)


def compare_timings() -> list[dict]:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    onset_report = run_benchmark("inference", "TrainPaperPinn")
    peer_epoch = time_jax_epoch(onset_report)
    rows = [("The paper's PINN, one epoch", "JAX", onset_report["seconds"] / 100, peer_epoch, 2)]
    for name in ("clean", "noisy"):
        fit = run_benchmark("inference", f"RunGaussNewton/{name}_50$")
        np.testing.assert_allclose(fit["D1"], 0.516, rtol=0.02)
        work = f"Parameters from a {name} 50x50 pattern"
        peer = f"the paper's PINN in JAX, {EPOCH_COUNT} epochs"
        rows.append((work, peer, fit["seconds"], EPOCH_COUNT * peer_epoch, 100))
    keys = ("work", "peer", "onset_seconds", "peer_seconds", "target")
    return [dict(zip(keys, row, strict=True)) for row in rows]
