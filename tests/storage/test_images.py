import io
import random

import pytest
from PIL import ExifTags, Image, ImageOps

from chat.storage import images
from chat.storage.errors import InvalidFileError
from tests.support.images import create_image, encode_image


def normalize_bytes(data):
    output = io.BytesIO()
    media_type = images.normalize_image(io.BytesIO(data), output)
    assert len(output.getvalue()) <= images.MAX_IMAGE_BYTES
    return media_type, media_type and Image.open(output)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "GIF", "WEBP"])
def test_image_within_limits_is_not_reencoded(format):
    assert normalize_bytes(create_image(format, (2000, 10))) == (None, None)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA"])
def test_png_in_any_mode_is_downscaled(mode):
    media_type, image = normalize_bytes(encode_image(Image.new("RGB", (9000, 450), "white").convert(mode)))
    assert (media_type, image.size) == ("image/png", (2000, 100))
    assert image.convert("RGB").getextrema() == ((255, 255),) * 3


def test_16_bit_samples_are_scaled():
    _, image = normalize_bytes(encode_image(Image.new("I;16", (4000, 10), 128 * 257)))
    assert image.getpixel((0, 0)) == (128, 128, 128)


def test_cmyk_jpeg_is_converted_to_rgb():
    assert normalize_bytes(encode_image(Image.new("CMYK", (8, 8)), "JPEG"))[1].mode == "RGB"


@pytest.mark.parametrize("orientation", range(2, 9))
def test_exif_orientation_is_applied(orientation):
    original = Image.new("RGB", (4000, 200), "black")
    original.paste("white", (0, 0, 2000, 100))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    data = encode_image(original, "JPEG", exif=exif)
    _, image = normalize_bytes(data)
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(data))).reduce(2)
    assert image.size == expected.size and not image.getexif()
    for corner in [(x, y) for x in (0, -1) for y in (0, -1)]:
        assert image.getpixel(corner) == pytest.approx(expected.getpixel(corner), abs=5)


def test_png_over_byte_limit_becomes_jpeg():
    noise = Image.frombytes("RGBA", (1200, 1000), random.Random(1).randbytes(4_800_000))
    media_type, image = normalize_bytes(encode_image(noise, compress_level=0))
    assert (media_type, image.size) == ("image/jpeg", (1200, 1000))


def test_pixel_limit_is_checked_before_decoding():
    header = encode_image(Image.new("1", (11_000, 10_000)), compress_level=1)[:100]
    with pytest.raises(InvalidFileError, match="too_many_pixels"):
        normalize_bytes(header)
