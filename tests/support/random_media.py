"""A projector for the random models, and pictures and clips of any shape."""

import base64
import io
import wave

from PIL import ExifTags, Image
from random_models import WIDTH, fill, linear, norm
from systemone_fixtures.models.file import chance
from systemone_fixtures.models.probes.projector import FRAME, INNER, projector

SIDE, PATCH, POOL = 18, 3, 2  # an image is 6 by 6 patches, pooled to 9 positions


def random_projector():
    file = projector()
    file.set({"vision.projection_dim": WIDTH, "audio.projection_dim": WIDTH})
    file.set({"vision.image_size": SIDE, "vision.patch_size": PATCH, "vision.projector.scale_factor": POOL})
    file.set({"vision.attention.layer_norm_epsilon": 0.02})
    # llama.cpp rounds pixels and patch weights to float16. These lose nothing by it, so the bound can be tight.
    file.set({"vision.image_mean": [100 / 255, 128 / 255, 150 / 255]})
    file.set({"vision.image_std": [64 / 255, 32 / 255, 128 / 255]})
    file.put("v.patch_embd.weight", chance("patches").randint(-64, 64, (INNER, 3, PATCH, PATCH)) / 256)
    fill(file, "v.patch_embd.bias", INNER, scale=0.3)
    fill(file, "v.position_embd.weight", (SIDE // PATCH) ** 2, INNER, scale=0.5)
    norm(file, "v.pre_ln", INNER, bias=True)
    norm(file, "v.post_ln", INNER, bias=True)
    norm(file, "mm.soft_emb_norm", INNER)
    linear(file, "mm.input_projection", INNER, WIDTH)
    linear(file, "mm.a.input_projection", WIDTH, FRAME)
    return file


def picture(width, height, mode="RGB", kind="PNG"):
    noise = chance(f"{width} by {height}").bytes(4 * width * height)
    image = Image.frombytes("RGB" if mode == "P" else mode, (width, height), noise)
    file = io.BytesIO()
    (image.quantize() if mode == "P" else image).save(file, kind)
    return file.getvalue()


def on_its_side(file):
    """The same pixels, with a camera's note that they are to be turned by a quarter."""
    notes, turned = Image.Exif(), io.BytesIO()
    notes[ExifTags.Base.Orientation] = 6
    Image.open(io.BytesIO(file)).save(turned, "PNG", exif=notes)
    return turned.getvalue()


def clip(samples, width=2, channels=1, rate=16_000):
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((channels, width, rate, 0, "NONE", ""))
        writer.writeframes(chance("clip").bytes(samples * width * channels))
    return file.getvalue()


def data_url(file):
    """Also for a clip: the content says what a file is, and the type in its URL is only checked."""
    return "data:image/png;base64," + base64.b64encode(file).decode()
