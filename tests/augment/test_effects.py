import numpy as np
import pytest

from making import texture
from mdata.augment.effects import EFFECTS, apply_effects
from mdata.augment.noise import MAX_SHOT, read_noise
from mdata.augment.recipe import PRESETS, make_recipe
from mdata.augment.visibility import hidden
from mdata.core.errors import UsageError

PICTURE = texture(1, 240, 180)


def light(pixels):
    return np.square(pixels / 255)


@pytest.mark.parametrize("name", EFFECTS)
def test_severity_zero_changes_nothing_and_a_seed_repeats(name):
    before = PICTURE.copy()
    assert (apply_effects(PICTURE, {name: 0}, 1) == before).all()
    assert np.abs(apply_effects(PICTURE, {name: 1e-4}, 1).astype(int) - before).mean() < 0.5
    degraded = apply_effects(PICTURE, {name: 0.6}, 1)
    assert (degraded == apply_effects(PICTURE, {name: 0.6}, 1)).all()
    assert np.abs(degraded.astype(int) - before).mean() > 2
    assert (before == PICTURE).all()


@pytest.mark.parametrize("size", [(1, 1), (3, 500), (1700, 7), (31, 1603)])
def test_any_shape_of_image(size):
    assert apply_effects(texture(0, *size), dict.fromkeys(EFFECTS, 0.7), 0).shape == (*size[::-1], 3)


@pytest.mark.parametrize(("name", "depth"), [("coal-dust", 2.2), ("rock-dust", 2.2), ("mist", 2.0)])
def test_contrast_falls_exponentially_with_optical_depth(name, depth):
    stripes = np.tile(np.array([80, 170], np.uint8)[None, :, None], (300, 200, 3))
    severities = [0, 0.25, 0.5, 0.75, 1]
    contrasts = [
        np.mean(
            [
                np.log(np.abs(np.diff(light(apply_effects(stripes, {name: s}, seed)), axis=1)) + 1e-3).mean()
                for seed in range(8)
            ]
        )
        for s in severities
    ]
    assert (np.diff(contrasts) < 0).all()
    assert np.polyfit(severities, contrasts, 1)[0] == pytest.approx(-depth, rel=0.2)


def test_coal_darkens_and_rock_greys():
    red = np.full((120, 160, 3), (160, 60, 50), np.uint8)
    assert apply_effects(red, {"coal-dust": 0.7}, 0).mean() < 0.85 * red.mean()
    assert np.ptp(apply_effects(red, {"rock-dust": 0.7}, 0).mean(axis=(0, 1))) < 0.5 * 110


def test_airlight_follows_the_lamps():
    lit_on_the_left = np.zeros((120, 240, 3), np.uint8)
    lit_on_the_left[:, :60] = 200
    dusty = np.mean([apply_effects(lit_on_the_left, {"rock-dust": 0.8}, seed) for seed in range(5)], axis=0)
    assert dusty[:, 65:90].mean() > 1.15 * dusty[:, 200:].mean()


@pytest.mark.parametrize("severity", [0.4, 0.8])
def test_noise_variance_is_a_times_light_plus_b(severity):
    levels = [60, 100, 140, 180]
    variances = [
        light(apply_effects(np.full((300, 300, 3), level, np.uint8), {"noise": severity}, 0)).var() for level in levels
    ]
    slope, intercept = np.polyfit(light(np.array(levels)), variances, 1)
    shot = MAX_SHOT * severity**2
    assert slope == pytest.approx(shot, rel=0.03)
    assert intercept == pytest.approx(read_noise(shot), abs=1.5e-5)


def test_low_light_is_darker_and_noisier_and_sometimes_infrared():
    grey = np.full((120, 160, 3), 150, np.uint8)
    mild, deep = (apply_effects(grey, {"low-light": severity}, 0).astype(float) for severity in (0.3, 0.9))
    assert deep.mean() < mild.mean() < 150
    assert np.diff(deep, axis=1).std() > np.diff(mild, axis=1).std() > 0
    assert (
        0 < sum(np.ptp(apply_effects(PICTURE, {"low-light": 0.8}, seed), axis=2).max() == 0 for seed in range(30)) < 12
    )


def test_glare_clips_and_motion_blur_keeps_the_light_centred():
    assert (apply_effects(PICTURE // 4, {"glare": 0.8}, 0) == 255).all(axis=2).any()
    dot = np.zeros((201, 201, 3), np.uint8)
    dot[98:103, 98:103] = 255
    smeared = light(apply_effects(dot, {"motion-blur": 1}, 0))
    assert smeared.sum() == pytest.approx(light(dot).sum(), rel=0.02)
    assert (smeared == smeared[::-1, ::-1]).all()


def test_only_what_an_effect_hides_is_hidden():
    pixels = np.full((200, 300, 3), 60, np.uint8)
    pixels[40:60, 40:60], pixels[40:60, 140:160] = 64, 250
    boxes = np.array([[40.0, 40, 60, 60], [140, 40, 160, 60], [220, 120, 260, 160]])
    assert hidden(pixels, apply_effects(pixels, {"coal-dust": 1, "low-light": 1}, 0), boxes).tolist() == [
        True,
        False,
        False,
    ]
    assert not hidden(pixels, apply_effects(pixels, {"brightness": 0.1}, 0), boxes).any()


def test_recipes():
    assert make_recipe({"low_light": 0.5, "mirror": None}) == {"low-light": (0.5, 0.5), "mirror": (1, 1)}
    assert all(make_recipe([], name) == dict(PRESETS[name]) for name in PRESETS)
    for wrong in ({"fog": 0.5}, {"dust": 1.5}, {"dust": (0.8, 0.2)}):
        with pytest.raises(UsageError):
            make_recipe(wrong)
