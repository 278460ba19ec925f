"""Beating ventricles whose true volumes are known at every moment."""

from dataclasses import dataclass

import numpy as np

BEAT_S = 0.9


def cosine(phase):
    """How far the LV has contracted, from 0 to 1."""
    return (1 - np.cos(2 * np.pi * phase)) / 2


def lifelike(phase):
    """Ejection, the E wave, diastasis and the A wave."""

    def wave(start, end):
        return cosine(np.clip((phase % 1 - start) / (end - start), 0, 1) / 2)

    return wave(0, 0.36) - 0.75 * wave(0.4, 0.66) - 0.25 * wave(0.82, 1)


@dataclass
class Ventricle:
    """Part of an ellipsoid, with its apex at rest."""

    descent_mm: float = 14
    narrowing: float = 0.25  # the share of its radius that it loses
    offset_mm: float = 5  # from the apex to the middle of the first slice
    beyond: float = 0  # how far the base lies past the equator, in half axes
    stretches: bool = True  # if not, the valve moves along an ellipsoid of one length
    course: object = cosine
    frames: int = 25
    start: float = 0
    seen: float = 1  # the share of the beat that the cine holds
    length_mm: float = 88
    radius_mm: float = 28

    def shape(self, phase):
        """Its length, its long half axis and its radius."""
        done = self.course(phase)
        length = self.length_mm - self.descent_mm * done
        axis = (length if self.stretches else self.length_mm) / (1 + self.beyond)
        return length, axis, self.radius_mm * (1 - self.narrowing * done)

    @property
    def frame_ms(self):
        return 1000 * BEAT_S * self.seen / self.frames

    @property
    def true_rates(self):
        length, axis, radius = self.shape(np.linspace(0, 1, 2001))
        slopes = np.diff(np.pi * radius**2 * (length**2 / axis - length**3 / (3 * axis**2)) / 1000) * 2000 / BEAT_S
        return -slopes.min(), slopes.max()

    def cavity(self, pixel_mm=1.5):
        """(frames, 10 mm slices from the apex, rows, columns)"""
        length, axis, radius = self.shape(self.start + self.seen * np.arange(self.frames)[:, None] / self.frames)
        heights = self.offset_mm + 10 * np.arange(11)
        squares = radius**2 * (1 - (1 - heights / axis) ** 2) * (heights <= length)
        across = np.arange(-40, 40, pixel_mm)
        return (across + 0.3) ** 2 + (across[:, None] + 0.1) ** 2 < squares[..., None, None]

    def volumes_ml(self):
        return self.cavity().sum(axis=(2, 3)) * 1.5**2 / 100


def any_ventricle(rng, **fixed):
    drawn = {
        "descent_mm": rng.uniform(8, 20),
        "narrowing": rng.uniform(0.15, 0.35),
        "offset_mm": rng.uniform(0, 10),
        "beyond": rng.choice([0, rng.uniform(0, 0.4)]),
        "stretches": rng.random() < 0.6,
        "course": rng.choice([cosine, lifelike]),
        "frames": rng.integers(12, 51),
        "start": rng.choice([0, rng.random()]),
        "seen": rng.choice([1, 0.9]),
        "length_mm": rng.uniform(75, 100),
        "radius_mm": rng.uniform(22, 34),
    }
    return Ventricle(**drawn | fixed)
