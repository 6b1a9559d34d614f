"""Writes the image files that the replicas are shown.

They are committed, because a JPEG's pixels depend on the encoder's version, and large images are slow to make.
After running this, record the answers again with `tox -e update`.
"""

import io

import numpy as np
from PIL import ExifTags, Image
from systemone_fixtures.models.file import chance
from systemone_fixtures.models.replicas.pictures import FOLDER, pixels


def encoded(content, file_format="JPEG", **options):
    file = io.BytesIO()
    Image.fromarray(content).save(file, file_format, **options)
    return file.getvalue()


def enlarged(content, times):
    return content.repeat(times, axis=0).repeat(times, axis=1)


def small(word, width, height, grey=False, **options):
    name = f"{word}-{width}x{height}"
    content = pixels(name, width, height, 1)[..., 0] if grey else pixels(name, width, height)
    return f"{name}.jpg", encoded(content, quality=75, **options)


def turned():
    """It is the same after a quarter turn, so a server is right whether or not it heeds the orientation.

    Its blocks are flat, which keeps that true to the last bit. As in a camera's files, its EXIF holds a thumbnail.
    """
    corner = pixels("turned", 8, 8)
    blocks = np.vstack([np.hstack([corner, np.rot90(corner, 3)]), np.hstack([np.rot90(corner), np.rot90(corner, 2)])])
    notes = Image.Exif()
    notes[ExifTags.Base.Orientation] = 6
    exif = notes.tobytes() + encoded(pixels("thumbnail", 16, 16))
    return "jpeg-turned-128x128.jpg", encoded(enlarged(blocks, 8), quality=90, subsampling="4:4:4", exif=exif)


def photo():
    """Flat squares keep the file small. Some have a finer pattern, which aliases if it is not filtered."""
    content = enlarged(pixels("photo", 42, 32), 96)[:3024].astype(np.int16)
    pattern = enlarged(chance("photo pattern").randint(-70, 71, (378, 504, 1)), 8)
    has_pattern = enlarged(chance("photo places").randint(6, size=(32, 42, 1)) == 0, 96)[:3024]
    content = (content + pattern * has_pattern).clip(0, 255).astype(np.uint8)
    return "photo-4032x3024.jpg", encoded(content, quality=50, subsampling="4:2:0", optimize=True)


def screenshot():
    """Panels, each with lines of glyphs whose strokes are one pixel wide."""
    draw = chance("screenshot")
    glyphs = np.pad(draw.randint(3, size=(8, 9, 6)) == 0, ((0, 0), (5, 6), (1, 1)))
    words = np.hstack([glyphs[draw.randint(8, size=(12, 5))], np.zeros((12, 1, 20, 8), bool)])
    ink = words[draw.randint(12, size=(54, 40))].transpose(0, 3, 1, 2, 4).reshape(1080, 1920, 1)
    panels = enlarged(pixels("screenshot", 8, 5), 240)[:1080]
    return "screenshot-1920x1080.png", encoded(np.where(ink, panels ^ 128, panels), "PNG", optimize=True)


def main():
    FOLDER.mkdir(exist_ok=True)
    for name, data in (
        small("jpeg-444", 128, 96, subsampling="4:4:4"),
        small("jpeg-420", 128, 96, subsampling="4:2:0"),
        small("jpeg-uneven", 131, 93, subsampling="4:2:0", restart_marker_rows=1),
        small("jpeg-progressive", 123, 99, subsampling="4:2:0", progressive=True),
        small("jpeg-grey", 123, 101, grey=True),
        turned(),
        photo(),
        screenshot(),
    ):
        (FOLDER / name).write_bytes(data)


if __name__ == "__main__":
    main()
