"""A textured mesh as a binary glTF file."""

from pathlib import Path

import numpy as np
from jaxtyping import Float, Int, UInt8
from PIL import Image

from jfacecascade.io.atomic import replacing

LARGEST_TEXTURE = 2048


def write_mesh(
    path: Path,
    millimetres: Float[np.ndarray, "V 3"],
    triangles: Int[np.ndarray, "T 3"],
    pixels: Float[np.ndarray, "V 2"],
    image: UInt8[np.ndarray, "H W 3"],
) -> None:
    """The texture is the part of the image in which the vertices are seen."""
    import trimesh  # slow to import

    bounds = np.array(image.shape[1::-1])
    low = np.clip(pixels.min(0) - 2, 0, bounds - 1).astype(int)
    high = np.clip(pixels.max(0) + 3, low + 1, bounds).astype(int)
    texture = Image.fromarray(image[low[1] : high[1], low[0] : high[0]])
    texture.thumbnail((LARGEST_TEXTURE, LARGEST_TEXTURE))
    # trimesh's v runs up, and glTF repeats a texture beyond its edges.
    uv = (np.clip(pixels, low, high - 1) - low + 0.5) / (high - low) * (1, -1) + (0, 1)
    skin = trimesh.visual.material.PBRMaterial(
        baseColorTexture=texture, metallicFactor=0, roughnessFactor=1, doubleSided=True
    )
    visual = trimesh.visual.TextureVisuals(uv, skin)
    shape = trimesh.Trimesh(millimetres / 1000, triangles, visual=visual, process=False)
    with replacing(path) as draft:
        draft.write_bytes(trimesh.exchange.gltf.export_glb(shape.scene()))
