import pytest
import torch
from monai.transforms import ScaleIntensityRangePercentiles

from scripts.inference.boxes import Box, Crop
from scripts.scans.preparing import resize_slices, scale_intensity


@pytest.mark.parametrize("percentiles", [(0.5, 99.5), (0, 100)])
def test_intensities_are_scaled_as_monai_scales_them(percentiles):
    image = 300 * torch.randn(3, 4, 20, 30).exp()
    image[2] = 7
    expected = ScaleIntensityRangePercentiles(*percentiles, 0, 1, clip=True, channel_wise=True)(image[:2])
    scaled = scale_intensity(image, percentiles)
    torch.testing.assert_close(scaled[:2], expected.as_tensor())
    assert not scaled[2].any()


@pytest.mark.parametrize("size", [(25, 31), (70, 90), (40, 50)])
def test_resizing_a_crop_is_resizing_its_slices(size):
    crop = Crop(torch.rand(3, 2, 2, 12, 16).softmax(0), Box(28, 9, 12, 16), (40, 50))
    torch.testing.assert_close(crop.resized(size).whole(), resize_slices(crop.whole(), size))
