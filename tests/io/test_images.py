import struct
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image

import jfacecascade as jfc
from jfacecascade.io.images import files_in

# How the stored pixels differ from the upright picture, for each EXIF orientation.
STORED = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: np.rot90,
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


@pytest.fixture
def picture(portrait):
    return np.ascontiguousarray(portrait[100:340:2, 160:360:2])


@pytest.mark.parametrize("suffix", [".JPG", ".png", ".webp", ".tiff"])
@pytest.mark.parametrize("orientation", STORED)
def test_exif_orientations(tmp_path, picture, suffix, orientation):
    exif, path = Image.Exif(), tmp_path / f"фото é{suffix}"
    exif[274] = orientation
    Image.fromarray(STORED[orientation](picture)).save(
        path, exif=exif, **({} if suffix == ".tiff" else {"quality": 98})
    )
    assert np.abs(jfc.read_image(path).astype(int) - picture).mean() < 3
    Image.fromarray(STORED[orientation](picture[..., 1])).save(path, exif=exif)
    assert np.abs(jfc.read_image(path, grey=True).astype(int) - picture[..., 1]).mean() < 6


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("a.bmp", "RGB"),
        ("a.png", "RGBA"),
        ("a.png", "LA"),
        ("a.png", "P"),
        ("a.jpg", "CMYK"),
        ("a.tif", "CMYK"),
        ("a.jpg", "L"),
        ("a.heic", "RGB"),
    ],
)
def test_colour_modes(tmp_path, picture, name, mode):
    pillow_heif.register_heif_opener()
    image = Image.fromarray(picture)
    (image.quantize() if mode == "P" else image.convert(mode)).save(
        tmp_path / name, **({} if name == "a.tif" else {"quality": 95})
    )
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    assert np.abs(jfc.read_image(tmp_path / name, grey=True).astype(int) - grey).mean() < 3


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("grey", [False, True])
def test_16_bits(tmp_path, picture, name, grey):
    expected = picture[..., 1] if grey else picture
    cv2.imwrite(
        str(tmp_path / name), (expected if grey else expected[..., ::-1]).astype(np.uint16) * 257
    )
    np.testing.assert_array_equal(jfc.read_image(tmp_path / name, grey=grey), expected)


def png_header(width, height):
    chunks = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0), b"IDAT"
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks
    )


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_bad_images_are_named(tmp_path, picture):
    jpeg = cv2.imencode(".jpg", picture)[1].tobytes()
    cases = {b"": "empty", b"text": "not an image", jpeg[: len(jpeg) // 2]: "truncated"}
    cases |= {png_header(side, side): "megapixels" for side in (13_300, 90_000)}
    for content, cause in cases.items():
        (tmp_path / "bad.jpg").write_bytes(content)
        with pytest.raises(jfc.InputError, match=f"bad.jpg: .*{cause}"):
            jfc.read_image(tmp_path / "bad.jpg")
    with pytest.raises(jfc.InputError, match="absent.png: .*No such file"):
        jfc.read_image(tmp_path / "absent.png")


def test_folders_are_walked_in_a_stable_order(tmp_path):
    for name in ("b/z.PNG", "b.jpg", "a.jpeg", "a/c.tif", "._a.jpg", "notes.txt", ".cache/d.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert [path.relative_to(tmp_path).as_posix() for path in files_in(tmp_path)[0]] == [
        "a.jpeg",
        "b.jpg",
        "a/c.tif",
        "b/z.PNG",
    ]
