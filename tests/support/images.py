"""Real images for tests that upload them."""

import io

from PIL import Image


def encode_image(image, format="PNG", **options):
    output = io.BytesIO()
    image.save(output, format, **options)
    return output.getvalue()


def create_image(format="PNG", size=(8, 8), color="red"):
    return encode_image(Image.new("RGB", size, color), format)
