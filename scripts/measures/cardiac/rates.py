"""The LV's smooth volume curve and its peak rates, from its volume in each slice and frame.

A slice of a mask is in or out whole, so the sum has a step where the valve passes through one. The slope of that step
is the frame rate's and not the heart's. Here the valve moves evenly with the slices that stay through the beat.
"""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial
from scipy import ndimage, special

from ..cycles import without_strays

STAYS = np.linspace(0.6, 0.8, 21)  # a slice stays if its least volume is such a share of the largest such volume
STILL = 0.004  # slices whose radii vary by this share of their size say little about time
CROSSING = 0.13  # of a beat: the standard deviation that a step is spread over if nothing else moves
STEP_ERROR = 0.2  # slices: about the error of a descent that is fitted to steps
AREA_ERROR = 0.002  # of the widest slice: the least error of an area
LEAST_DESCENT = 0.4  # slices: an ellipsoid that shortens by less may be cut by a valve that moves on its own
# The smooth curves that are weighed against each other.
PERIODS = (1.0, 1.04, 1.08, 1.12, 1.2, 2.0)  # in lengths of the cine, which may miss the end of its beat
BANDWIDTHS = (1, 2, 3, 4, 6)  # harmonics of the beat
NOISE = np.geomspace(0.07, 0.6, 10)  # over the curve's standard deviation; the least is that of counting pixels
TEMPER = 0.5  # the errors of neighbouring frames are alike, so each frame counts as this much evidence
UNSEEN = 0.75  # of the stroke volume: if so much of a phase falls after the last frame, its peak may too


def _unit_range(curve: np.ndarray) -> np.ndarray:
    return (curve - curve.min()) / (np.ptp(curve) or 1.0)


def _time_course(body: np.ndarray, base: np.ndarray) -> np.ndarray:
    """By frame, from 0 when the LV is emptiest to 1 when it is fullest: the first principal component of the radii."""
    radii = np.sqrt(body[:, body.min(axis=0) > 0.2 * body.min(axis=0).max()])
    courses, strengths, _ = np.linalg.svd(radii - radii.mean(axis=0), full_matrices=False)
    course = courses[:, 0] if courses[:, 0] @ (base - base.mean()) >= 0 else -courses[:, 0]
    # Noise differs from one frame to the next, and a beat hardly does.
    noise = np.mean(np.diff(course, 2) ** 2) / 6 / np.mean(course**2)
    trust = 1 / (1 + (noise / 0.15) ** 4 + (STILL * np.linalg.norm(radii) / max(strengths[0], 1e-9)) ** 4)
    blurred = ndimage.gaussian_filter1d(base, CROSSING * len(base), mode="wrap")
    return _unit_range(trust * _unit_range(course) + (1 - trust) * _unit_range(blurred))


def _ellipsoid_descent(ends: np.ndarray, valve: float) -> tuple[float, float]:
    """How far the level `valve` descends if the LV is part of an ellipsoid, and the standard error of that, in slices.

    `ends` is (ES and ED, slices that stay). An ellipsoid's areas lie on a parabola, whose roots are its tips. The
    descent is scaled to sweep the same volume with the section of the last slice but one.
    """
    [places] = np.nonzero(ends.min(axis=0) > 0.1 * ends.max(axis=1).min())
    if len(places) < 4:
        return 0.0, np.inf
    areas = ends[:, places] / ends.max(axis=1, keepdims=True)
    parabolas = [Polynomial.fit(places, profile, 2) for profile in areas]
    if any(parabola.coef[2] > -0.01 for parabola in parabolas):
        return 0.0, np.inf
    (apex_es, top_es), (apex_ed, top_ed) = (parabola.roots().astype(float) for parabola in parabolas)
    descent = valve - apex_es - (valve - apex_ed) * (top_es - apex_es) / (top_ed - apex_ed)
    misfit = np.sqrt(np.sum((areas - [parabola(places) for parabola in parabolas]) ** 2) / (2 * (len(places) - 3)))
    widening = np.mean([parabola(valve - descent / 2) / parabola(places[-2]) for parabola in parabolas])
    # The far tip is extrapolated: an error of 1% in the areas moves the valve by about 4% of the LV's length.
    return float(descent * widening), 4 * (valve - apex_ed) * max(misfit, AREA_ERROR)


def _with_even_descent(volumes: np.ndarray, top: int) -> np.ndarray:
    """The sum of `volumes` (frames, slices from the apex), of which those up to `top` stay through the beat."""
    least, total = volumes.min(axis=0), volumes.sum(axis=1)
    if top < 2 or not least[top - 1]:  # too few slices stay to tell the time by
        return total
    # The top slice that stays may yet be grazed by the valve, so it counts with the base.
    body, base, section = volumes[:, :top], volumes[:, top:].sum(axis=1), volumes[:, top - 1]
    course = _time_course(body, base)
    height = base / section  # of the base above the body, in slices of that section
    descent, lowest = np.polyfit(course, height, 1) if np.ptp(course) else (0.0, height.mean())

    # Steps give the descent to within a part of a slice. The change in the LV's shape may give it more closely.
    ends = np.linalg.lstsq(np.column_stack([1 - course, course]), volumes[:, : top + 1])[0]
    by_shape, error = _ellipsoid_descent(ends, valve=top - 0.5 + lowest + descent)
    is_cut_off = not least[top + 1 :].any()  # and does not taper to a second tip
    if is_cut_off and by_shape > LEAST_DESCENT and abs(by_shape - descent) < 1:
        descent += (by_shape - descent) / (1 + (error / STEP_ERROR) ** 4)
    return body.sum(axis=1) + section * (height.mean() + descent * (course - course.mean()))


def stepless_curve(volumes: np.ndarray) -> np.ndarray:
    """The LV's volume by frame, from (frames, slices from the apex). It is a mean over `STAYS`."""
    volumes = volumes[:, volumes.any(axis=0)]
    least = volumes.min(axis=0)
    tops, counts = np.unique([np.flatnonzero(least >= share * least.max())[-1] for share in STAYS], return_counts=True)
    return np.average([_with_even_descent(volumes, top) for top in tops], axis=0, weights=counts)


def _smoothed(curve: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Its value in each frame, and its slope per frame at quarters of a frame.

    A clean curve is followed closely, and a noisy one is smoothed. This is Gaussian process regression, averaged over
    periods, bandwidths and levels of noise by their likelihoods.
    """
    count, centred = len(curve), curve - curve.mean()
    if not centred.any():
        return curve, centred
    frames, times, harmonics = np.arange(count), np.arange(-0.5, count - 0.4, 0.25), np.arange(1, count + 1)
    values, slopes, likelihoods = [], [], []
    for period, bandwidth in itertools.product(PERIODS, BANDWIDTHS):
        cycles = harmonics / period  # in the cine's length
        amplitudes = np.exp(-((cycles / bandwidth) ** 2) / 2) / np.maximum(cycles, 1)
        speeds = 2j * np.pi * cycles / count
        waves, rates = (amplitudes * np.exp(np.outer(at, speeds)) for at in (frames, times))
        variances, modes = np.linalg.eigh((waves @ waves.conj().T).real + 1)
        parts, spreads = centred @ modes, variances + NOISE[:, None] ** 2  # (levels of noise, modes)
        likelihoods.append(-(parts**2 / spreads / centred.var() + np.log(spreads)).sum(axis=1) / 2)
        values.append(parts / spreads * variances @ modes.T)
        slopes.append(parts / spreads @ modes.T @ ((rates * speeds) @ waves.conj().T).real.T)
    weights = special.softmax(TEMPER * np.concatenate(likelihoods))
    return curve.mean() + weights @ np.concatenate(values), weights @ np.concatenate(slopes)


class SmoothCurve(NamedTuple):
    volumes: np.ndarray  # by frame
    ejection: float | None  # the steepest fall, per frame; None if the cine misses most of that phase
    filling: float | None


def smooth_curve(volumes: np.ndarray, ed: int, es: int) -> SmoothCurve:
    """Through `volumes` (frames, slices from the apex), in which `ed` and `es` are the frames that are measured.

    A reader may correct those two alone. They then stand out as spikes, and the curve is stretched to meet them.
    """
    steady = np.column_stack([without_strays(one_slice) for one_slice in volumes.T])
    stepless = stepless_curve(steady)
    smooth, slopes = _smoothed(stepless)
    at_ed, at_es = (volumes - steady).sum(axis=1)[[ed, es]]
    stroke = np.ptp(smooth) or 1.0
    slopes = slopes * (1 + (at_ed - at_es) / stroke)
    unseen_filling = (stepless[0] - stepless[-1]) / (np.ptp(stepless) or 1.0)
    return SmoothCurve(
        volumes=smooth + at_es + (at_ed - at_es) * _unit_range(smooth),
        ejection=None if -unseen_filling > UNSEEN else float(-slopes.min()),
        filling=None if unseen_filling > UNSEEN else float(slopes.max()),
    )
