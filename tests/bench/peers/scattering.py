"""Scattering beside Kymatio's PyTorch core, on one core and the same boundary."""

import time

import numpy as np
import torch
from harness import run_benchmark
from kymatio.scattering2d.core.scattering2d import scattering2d
from kymatio.scattering2d.filter_bank import filter_bank
from kymatio.scattering2d.frontend.torch_frontend import ScatteringTorch2D

ORIENTATION_COUNT = 8
# Height, width, scales, order, reflect, and the ratio to reach.
WORKLOADS = [
    (64, 64, 6, 2, False, 10),
    (64, 64, 4, 1, False, 1),
    (64, 64, 6, 2, True, 1),
    (50, 50, 3, 2, True, 1),
    (100, 37, 3, 2, True, 1),
    (512, 512, 4, 2, True, 1),
]


def time_onset(height, width, scales, order, reflect):
    name = (
        f"^Scatter/height:{height}/width:{width}/scales:{scales}/order:{order}/reflect:{reflect:d}"
    )
    row = run_benchmark("scattering", name)
    return row["seconds"], row["sum"]


def make_kymatio_transform(height, width, scales, order, reflect):
    frontend = ScatteringTorch2D(scales, (height, width), ORIENTATION_COUNT, order)
    if reflect:
        return frontend
    bank = filter_bank(height, width, scales, ORIENTATION_COUNT)
    for wavelet in [bank["phi"], *bank["psi"]]:
        wavelet["levels"] = [torch.from_numpy(level)[..., None] for level in wavelet["levels"]]
    return lambda images: scattering2d(
        images,
        lambda x: x[..., None],
        lambda x: x[..., 0],
        frontend.backend,
        scales,
        ORIENTATION_COUNT,
        bank["phi"],
        bank["psi"],
        order,
    )


def time_kymatio(height, width, scales, order, reflect):
    """Seconds an image at the best batch size, and the sum of the wavelet coefficients."""
    transform = make_kymatio_transform(height, width, scales, order, reflect)
    image = (np.arange(height * width) ** 2 % 1009 / 1009).reshape(height, width)
    seconds = []
    for batch in (1, 16, 64, 256):
        if batch * height * width > 2**20 or (batch == 1 and height * width < 2**14):
            continue
        images = torch.tensor(image, dtype=torch.float32).repeat(batch, 1, 1)
        for _ in range(2):  # The first call warms up, and is the slower.
            start = time.process_time()
            maps = transform(images)
            seconds.append((time.process_time() - start) / batch)
    return min(seconds), maps[0, 1:].mean(dim=(1, 2)).sum().item()


def compare_timings() -> list[dict]:
    torch.set_num_threads(1)
    rows = []
    for *workload, target in WORKLOADS:
        height, width, scales, order, reflect = workload
        onset_seconds, onset_sum = time_onset(*workload)
        with torch.inference_mode():
            peer_seconds, peer_sum = time_kymatio(*workload)
        # On a periodic image Kymatio pools under a Gaussian window, and Onset over all pixels.
        np.testing.assert_allclose(onset_sum, peer_sum, rtol=1e-4 if reflect else 1e-2)
        boundary = "reflect" if reflect else "periodic"
        rows.append(
            {
                "work": f"Scattering, {height}x{width}, J={scales}, order {order}, {boundary}",
                "peer": "Kymatio (PyTorch)",
                "onset_seconds": onset_seconds,
                "peer_seconds": peer_seconds,
                "target": target,
            }
        )
    return rows
