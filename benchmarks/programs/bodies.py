"""Particles, and differential equations with a small state."""

import numpy as np


def accelerations(position, mass):
    apart = position[None] - position[:, None]
    inverse = ((apart**2).sum(-1) + 0.01) ** -1.5
    return (apart * (inverse * mass)[..., None]).sum(1)


def leapfrog(position, velocity, mass, steps):
    for _ in range(steps):
        velocity += 0.005 * accelerations(position, mass)
        position += 0.005 * velocity
    return 0.5 * np.sum(mass[:, None] * velocity**2)


def gravity_by_columns(position, mass):
    x, y, z = position[:, 0:1], position[:, 1:2], position[:, 2:3]
    dx, dy, dz = x.T - x, y.T - y, z.T - z
    inverse = dx**2 + dy**2 + dz**2
    inverse[inverse > 0] = inverse[inverse > 0] ** -1.5
    return np.hstack([(d * inverse) @ mass for d in (dx, dy, dz)])


def lennard_jones(position, box):
    forces, energy = np.zeros_like(position), 0.0
    for i in range(len(position)):
        for j in range(i + 1, len(position)):
            apart = position[i] - position[j]
            apart -= box * np.round(apart / box)
            square = np.dot(apart, apart)
            if square < 9:
                sixth = 1 / square**3
                energy += 4 * sixth * (sixth - 1)
                push = 24 * sixth * (2 * sixth - 1) / square * apart
                forces[i] += push
                forces[j] -= push
    return forces, energy


def distances(points):
    return np.sqrt(((points[:, None, :] - points[None, :, :]) ** 2).sum(-1))


def slope(state):
    prey, hunters = state
    return np.array([prey * (1.1 - 0.4 * hunters), hunters * (0.1 * prey - 0.4)])


def runge_kutta(state, dt, steps):
    path = np.empty((steps, 2))
    for n in range(steps):
        k1 = slope(state)
        k2 = slope(state + dt / 2 * k1)
        k3 = slope(state + dt / 2 * k2)
        k4 = slope(state + dt * k3)
        state = state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        path[n] = state
    return path


def kalman(readings):
    move, noise = np.array([[1, 0.1], [0, 1]]), 0.01 * np.eye(2)
    state, spread, track = np.zeros(2), np.eye(2), []
    for reading in readings:
        state, spread = move @ state, move @ spread @ move.T + noise
        gain = spread[:, 0] / (spread[0, 0] + 0.5)
        state = state + gain * (reading - state[0])
        spread = spread - np.outer(gain, spread[0])
        track.append(state[0])
    return np.array(track)


def deposit(x, charge, cells):
    left = np.floor(x * cells).astype(int)
    share = x * cells - left
    density = np.bincount(left, charge * (1 - share), cells)
    return density + np.bincount((left + 1) % cells, charge * share, cells)


def _lattice(r):
    return np.indices((5, 5, 5)).reshape(3, -1).T * 1.2 + r.random((125, 3)) / 10, 6.0


PROGRAMS = {
    "leapfrog": (leapfrog, lambda r: (*r.standard_normal((2, 200, 3)), r.random(200) / 200, 15)),
    "gravity_by_columns": (gravity_by_columns, lambda r: (r.random((800, 3)), r.random((800, 1)))),
    "lennard_jones": (lennard_jones, _lattice),
    "distances": (distances, lambda r: (r.random((1000, 3)),)),
    "runge_kutta": (runge_kutta, lambda r: (np.array([10.0, 5.0]), 0.01, 2000)),
    "kalman": (kalman, lambda r: (r.standard_normal(2000).cumsum(),)),
    "deposit": (deposit, lambda r: (r.random(1_000_000), r.random(1_000_000), 512)),
}
