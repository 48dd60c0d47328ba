"""Checks that labels belong to the mesh and to the picture. The first uses trimesh alone."""

import numpy as np
import trimesh
from scipy import ndimage

from handforge import crop

# The most that a marker may lie outside the skin, and in front of the rendered surface.
TOLERANCE_MM = 4.0


def markers_off_mesh_mm(vertices, faces, markers):
    """How far each marker (M, 3) lies outside one closed mesh; 0 inside."""
    corners = vertices[faces].astype(float)
    # A winding number, unlike ray parity, is right where a bent joint folds the skin into itself.
    a, b, c = np.moveaxis(corners[None] - markers[:, None, None], 2, 0)
    la, lb, lc = (np.sqrt(np.einsum("mfk,mfk->mf", v, v)) for v in (a, b, c))
    volume = np.einsum("mfk,mfk->mf", a, np.cross(b, c))
    ab, bc, ca = (np.einsum("mfk,mfk->mf", *pair) for pair in ((a, b), (b, c), (c, a)))
    winding = np.arctan2(volume, la * lb * lc + ab * lc + bc * la + ca * lb).sum(1) / (2 * np.pi)
    off = np.zeros(len(markers))
    for index in np.flatnonzero(np.abs(winding) < 0.5):
        point = np.tile(markers[index], (len(corners), 1))
        nearest = trimesh.triangles.closest_point(corners, point)
        off[index] = np.linalg.norm(nearest - point, axis=1).min()
    return off


def labels_on_silhouette(images, labels):
    """(N, 14): whether a label has a surface at or in front of it, within one crop pixel.

    `images` (N, 128, 128, 1) are clean crops of hands that lie wholly within the frame.
    """
    nearest = ndimage.minimum_filter(images[..., 0], (1, 3, 3))
    u, v, depth = np.moveaxis(labels.reshape(len(labels), -1, 3), -1, 0)
    columns, rows = (np.rint(x).astype(int).clip(0, crop.SIZE - 1) for x in (u, v))
    surface = nearest[np.arange(len(images))[:, None], rows, columns]
    return (surface < 1) & (surface <= depth + TOLERANCE_MM / crop.DEPTH_REACH_MM)
