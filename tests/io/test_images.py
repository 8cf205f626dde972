import struct
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image

import jfacecascade as jfc
from jfacecascade.io.images import files_in, has_size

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
    assert (has_size(path, (100, 120)), has_size(path, (120, 100))) == (True, False)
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
    image = Image.fromarray(picture)
    image = image.quantize() if mode == "P" else image.convert(mode)
    # Not registered with Pillow, or it would do the reading too.
    (pillow_heif.from_pillow(image) if name == "a.heic" else image).save(
        tmp_path / name, **({} if name == "a.tif" else {"quality": 95})
    )
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    assert np.abs(jfc.read_image(tmp_path / name, grey=True).astype(int) - grey).mean() < 3


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.pnm"])
@pytest.mark.parametrize("grey", [False, True])
@pytest.mark.parametrize("gain", [1, 4, 16, 64, 257])
def test_8_to_16_bits_stored_in_16(tmp_path, picture, name, grey, gain):
    expected = picture[..., 1] if grey else picture
    stored = (expected if grey else expected[..., ::-1]).astype(np.uint16) * gain
    stored[0, 0] = 65535  # a hot pixel
    cv2.imwrite(str(tmp_path / name), stored)
    np.testing.assert_array_equal(jfc.read_image(tmp_path / name, grey=grey)[1:], expected[1:])


@pytest.mark.parametrize(
    ("dtype", "gain", "offset"),
    [
        (np.int32, 1, 0),
        (np.int32, 257, 0),
        (np.int16, 8, -1024),
        (np.uint16, 2, 30000),
        (np.float32, 1 / 255, 0),
        (np.float32, 2 / 255, -1),
        (np.float32, 1, 0),
    ],
)
def test_signed_and_floating_pixels(tmp_path, picture, dtype, gain, offset):
    expected = picture[..., 1].copy()
    expected[:3], expected[-3:] = 0, 255
    cv2.imwrite(str(tmp_path / "a.tif"), (expected * float(gain) + offset).astype(dtype))
    np.testing.assert_allclose(jfc.read_image(tmp_path / "a.tif", grey=True), expected, atol=1)


@pytest.mark.parametrize("orientation", STORED)
def test_16_bit_colour_is_turned_once(tmp_path, picture, orientation):
    stored = STORED[orientation](picture)[..., ::-1].astype(np.uint16) * 4
    png, exif = cv2.imencode(".png", stored)[1].tobytes(), Image.Exif()
    exif[274] = orientation
    chunk = b"eXIf" + exif.tobytes()[6:]
    chunk = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    (tmp_path / "a.png").write_bytes(png[:33] + chunk + png[33:])
    np.testing.assert_array_equal(jfc.read_image(tmp_path / "a.png"), picture)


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
