"""Validates an image by decoding it, and re-encodes one that providers would reject or misread."""

import io
import math
from typing import IO, Any

from PIL import ExifTags, Image, ImageOps

from chat.storage.errors import InvalidFileError

# Anthropic's limits are the strictest: 2,000 pixels in a request with over 20 images, and 5 MB after base64.
MAX_SIDE_PIXELS = 2000
MAX_IMAGE_BYTES = 3_750_000
MAX_DECODED_PIXELS = 100_000_000
STRIP_PIXELS = 1_000_000
JPEG_QUALITIES = (90, 75, 50)

Image.MAX_IMAGE_PIXELS = None  # MAX_DECODED_PIXELS applies instead, after a JPEG's scaled decoding is configured


def normalize_image(source: IO[bytes], output: IO[bytes]) -> str | None:
    """Write an upright, downscaled copy to `output` and return its media type, or None if `source` needs no copy."""
    byte_count = source.seek(0, io.SEEK_END)
    image: Image.Image = Image.open(source, formats=("JPEG", "PNG", "GIF", "WEBP"))
    is_jpeg = image.format in ("JPEG", "MPO")
    width, height = image.size
    scale = min(1, MAX_SIDE_PIXELS / max(width, height))
    image.draft(None, (math.ceil(width * scale), math.ceil(height * scale)))
    if image.width * image.height > MAX_DECODED_PIXELS:
        raise InvalidFileError("too_many_pixels", {"width": width, "height": height})
    image.load()
    # Models ignore the EXIF orientation.
    is_upright = image.getexif().get(ExifTags.Base.Orientation) not in range(2, 9)
    if scale == 1 and byte_count <= MAX_IMAGE_BYTES and is_upright and image.mode != "CMYK":
        return None

    icc_profile = image.info.get("icc_profile") if image.mode in ("RGB", "RGBA", "P") else None
    exif = image.getexif()
    image = _reduce_image(image)
    image.thumbnail((MAX_SIDE_PIXELS, MAX_SIDE_PIXELS), Image.Resampling.LANCZOS)
    image.getexif()[ExifTags.Base.Orientation] = exif.get(ExifTags.Base.Orientation, 1)
    ImageOps.exif_transpose(image, in_place=True)
    if not is_jpeg and _save_image(image, output, format="PNG", icc_profile=icc_profile):
        return "image/png"
    if image.mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    for quality in JPEG_QUALITIES:
        if _save_image(image, output, format="JPEG", quality=quality, icc_profile=icc_profile):
            return "image/jpeg"
    raise InvalidFileError("too_many_pixels", {"width": width, "height": height})


def _reduce_image(image: Image.Image) -> Image.Image:
    """Return an RGB or RGBA copy, reduced by a whole factor. It works in strips to avoid a second full-size buffer."""
    factor = max(1, max(image.size) // MAX_SIDE_PIXELS)
    mode = "RGBA" if image.has_transparency_data else "RGB"
    reduced = Image.new(mode, (math.ceil(image.width / factor), math.ceil(image.height / factor)))
    strip_height = factor * max(1, STRIP_PIXELS // (image.width * factor))
    for top in range(0, image.height, strip_height):
        strip = image.crop((0, top, image.width, min(top + strip_height, image.height)))
        if strip.mode == "I;16":  # `convert` would clip 16-bit samples instead of scaling them
            strip = strip.point(lambda sample: sample / 257)
        reduced.paste(strip.convert(mode).reduce(factor), (0, top // factor))
    return reduced


def _save_image(image: Image.Image, output: IO[bytes], **options: Any) -> bool:
    """Replace the content of `output`, and return whether it is within MAX_IMAGE_BYTES."""
    output.seek(0)
    output.truncate()
    image.save(output, **options)
    return output.tell() <= MAX_IMAGE_BYTES
