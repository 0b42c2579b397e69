"""Stencils and time stepping."""

import numpy as np


def jacobi_1d(a, b, steps):
    for _ in range(steps):
        b[1:-1] = 0.33333 * (a[:-2] + a[1:-1] + a[2:])
        a[1:-1] = 0.33333 * (b[:-2] + b[1:-1] + b[2:])


def heat_3d(a, b, steps):
    inner = (slice(1, -1),) * 3
    for _ in range(steps):
        for source, target in ((a, b), (b, a)):
            twice = 2 * source[inner]
            target[inner] = source[inner] + 0.125 * (
                (source[2:, 1:-1, 1:-1] - twice + source[:-2, 1:-1, 1:-1])
                + (source[1:-1, 2:, 1:-1] - twice + source[1:-1, :-2, 1:-1])
                + (source[1:-1, 1:-1, 2:] - twice + source[1:-1, 1:-1, :-2])
            )


def gauss_seidel(a, steps):
    n = len(a)
    for _ in range(steps):
        for i in range(1, n - 1):
            a[i, 1:-1] += a[i - 1, 1:-1] + a[i + 1, 1:-1] + a[i, 2:]
            for j in range(1, n - 1):
                a[i, j] += a[i, j - 1]
                a[i, j] /= 5.0


def maxwell(ex, ey, hz, source):
    for t in range(len(source)):
        ey[0, :] = source[t]
        ey[1:, :] -= 0.5 * (hz[1:, :] - hz[:-1, :])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])


def life(board, generations):
    for _ in range(generations):
        shifts = [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]
        near = sum(np.roll(np.roll(board, i, 0), j, 1) for i, j in shifts)
        board = ((near == 3) | ((board == 1) & (near == 2))).astype(np.uint8)
    return board


def laplacian(z):
    return np.roll(z, 1, 0) + np.roll(z, -1, 0) + np.roll(z, 1, 1) + np.roll(z, -1, 1) - 4 * z


def gray_scott(u, v, steps):
    for _ in range(steps):
        reaction = u * v * v
        u += 0.16 * laplacian(u) - reaction + 0.035 * (1 - u)
        v += 0.08 * laplacian(v) + reaction - 0.1 * v
    return u, v


def pressure(p, b, dx, dy, tolerance):
    error = 1.0
    while error > tolerance:
        old = p.copy()
        p[1:-1, 1:-1] = (
            (old[1:-1, 2:] + old[1:-1, :-2]) * dy**2
            + (old[2:, 1:-1] + old[:-2, 1:-1]) * dx**2
            - b[1:-1, 1:-1] * dx**2 * dy**2
        ) / (2 * (dx**2 + dy**2))
        p[:, -1] = p[:, -2]
        p[0, :] = p[1, :]
        p[-1, :] = 0
        error = np.sum(np.abs(p - old)) / np.sum(np.abs(old))
    return p


def wave(u, steps):
    before, after = u.copy(), np.zeros_like(u)
    for _ in range(steps):
        after[1:-1] = 2 * u[1:-1] - before[1:-1] + 0.25 * (u[2:] - 2 * u[1:-1] + u[:-2])
        before, u, after = u, after, before
    return u


def lattice_boltzmann(f, steps):
    cx, cy = np.array([0, 0, 1, 1, 1, 0, -1, -1, -1]), np.array([0, 1, 1, 0, -1, -1, -1, 0, 1])
    weights = np.array([16, 4, 1, 4, 1, 4, 1, 4, 1]) / 36
    for _ in range(steps):
        for i in range(9):
            f[:, :, i] = np.roll(f[:, :, i], (cy[i], cx[i]), axis=(0, 1))
        rho = f.sum(2)
        ux, uy = (f * cx).sum(2) / rho, (f * cy).sum(2) / rho
        along = ux[..., None] * cx + uy[..., None] * cy
        speed = (ux**2 + uy**2)[..., None]
        f += (rho[..., None] * weights * (1 + 3 * along + 4.5 * along**2 - 1.5 * speed) - f) / 0.9
    return f


def escape_times(width, height, limit):
    x, y = np.meshgrid(np.linspace(-2, 0.6, width), np.linspace(-1.2, 1.2, height))
    c = x + 1j * y
    z, counts = np.zeros_like(c), np.zeros(c.shape, int)
    for n in range(limit):
        inside = np.abs(z) < 2
        counts[inside] = n
        z[inside] = z[inside] ** 2 + c[inside]
    return counts


def _grids(count, *shape):
    return lambda r: tuple(r.random(shape) for _ in range(count))


PROGRAMS = {
    "jacobi_1d": (jacobi_1d, lambda r: (*_grids(2, 3000)(r), 2000)),
    "heat_3d": (heat_3d, lambda r: (*_grids(2, 40, 40, 40)(r), 25)),
    "gauss_seidel": (gauss_seidel, lambda r: (r.random((80, 80)), 10)),
    "maxwell": (maxwell, lambda r: (*_grids(3, 200, 220)(r), r.random(60))),
    "life": (life, lambda r: (r.integers(0, 2, (400, 400), np.uint8), 50)),
    "gray_scott": (gray_scott, lambda r: (r.random((200, 200)), r.random((200, 200)) / 4, 50)),
    "pressure": (pressure, lambda r: (*_grids(2, 80, 80)(r), 0.02, 0.02, 3e-4)),
    "wave": (wave, lambda r: (np.sin(np.linspace(0, np.pi, 2000)), 3000)),
    "lattice_boltzmann": (lattice_boltzmann, lambda r: (1 + r.random((60, 120, 9)) / 100, 15)),
    "escape_times": (escape_times, lambda r: (300, 200, 40)),
}
