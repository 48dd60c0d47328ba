"""Reduces a skinned mesh to our skeleton, in hand space, with a linear shape basis."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from handforge.errors import HandforgeError
from handforge.paths import ASSETS
from synth import skeleton as sk
from synth.gltf import SkinnedMesh, read_glb, vertex_normals
from synth.shapes import built_in_shapes, point_displacements

REFERENCE_LENGTH_MM = 190.0
_MAKEHUMAN = {
    "palm": "wrist.R",
    "forearm": "lowerarm01.R",
    **{
        f"{digit}_{n}": f"finger{number}-{n}.R"
        for number, digit in enumerate(sk.DIGITS, 1)
        for n in (1, 2, 3)
    },
}


class Rig(NamedTuple):
    """A right hand at the reference length, in mm. Row 0 of each basis is the unchanged hand."""

    vertex_basis: np.ndarray  # (1 + shapes, V * 3) float32
    point_basis: np.ndarray  # (1 + shapes, 22, 3)
    faces: np.ndarray  # (F, 3) int32, anticlockwise from outside
    uvs: np.ndarray  # (F, 3, 2)
    bones: np.ndarray  # (V, 4) int32, strongest first
    weights: np.ndarray  # (V, 4) float32
    rest_axes: np.ndarray  # (17, 3, 3), each bone's axes as columns
    radii: np.ndarray  # (17,) of a capsule that fits each bone


def load_rig(shapes: Sequence[str], path: Path = ASSETS / "hand.glb") -> Rig:
    """The hand in `path`, with the named shapes as its basis."""
    mesh = read_glb(path)
    source_bones = [mesh.bones.index(_MAKEHUMAN[name]) for name in sk.BONE_NAMES]
    _, kept, welded = np.unique(mesh.vertices, axis=0, return_index=True, return_inverse=True)
    faces = welded.ravel()[mesh.faces]
    weights = _merged_weights(mesh, source_bones)[kept]
    points = _points(mesh.heads[source_bones], mesh.vertices[kept], weights)

    to_hand = palm_axes(points[sk.WRIST], points[sk.KNUCKLES])
    middle_finger = points[[sk.WRIST, *range(sk.MIDDLE_MCP, sk.MIDDLE_MCP + 4)]]
    to_hand *= REFERENCE_LENGTH_MM / np.linalg.norm(np.diff(middle_finger, axis=0), axis=1).sum()
    vertices = (mesh.vertices[kept] - points[sk.WRIST]) @ to_hand
    points = (points - points[sk.WRIST]) @ to_hand

    known = built_in_shapes(vertices, vertex_normals(vertices, faces), points, weights)
    for name, target in mesh.targets.items():
        moved = target[kept] @ to_hand
        known[name] = moved, point_displacements(vertices, points, moved)
    if unknown := [name for name in shapes if name not in known]:
        raise HandforgeError(
            f"the profile's [shape] names {', '.join(unknown)}, which the hand lacks. "
            f"It has {', '.join(known)}."
        )
    basis = [(vertices, points), *(known[name] for name in shapes)]
    strongest = np.argsort(-weights, axis=1, kind="stable")[:, :4]
    strengths = np.take_along_axis(weights, strongest, 1)
    return Rig(
        vertex_basis=np.array([moved.ravel() for moved, _ in basis], np.float32),
        point_basis=np.array([moved for _, moved in basis]),
        faces=faces.astype(np.int32),
        uvs=mesh.uvs[mesh.faces],
        bones=strongest.astype(np.int32),
        weights=(strengths / strengths.sum(1, keepdims=True)).astype(np.float32),
        rest_axes=_rest_axes(points),
        radii=_radii(vertices[faces], points, strongest[faces, 0]),
    )


def palm_axes(wrist: np.ndarray, knuckles: np.ndarray) -> np.ndarray:
    """Hand space's axes as columns, from a right hand's knuckles (4, 3), index finger first."""
    along = _unit(knuckles[1] - wrist)
    out = _unit(np.cross(knuckles[0] - knuckles[3], along))
    return np.stack([np.cross(along, out), along, out], 1)


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / np.linalg.norm(vector)


def _merged_weights(mesh: SkinnedMesh, source_bones: list[int]) -> np.ndarray:
    """Weights (V, 17). A bone that we do not pose hands its weight to its parent."""
    weights = np.zeros((len(mesh.vertices), sk.BONES))
    for bone in range(len(mesh.bones)):
        owner = bone
        while owner >= 0 and owner not in source_bones:
            owner = mesh.parents[owner]
        weights[:, source_bones.index(owner) if owner >= 0 else sk.PALM] += mesh.weights[:, bone]
    return weights / weights.sum(1, keepdims=True)


def _points(heads: np.ndarray, vertices: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Joints (22, 3). Few rigs have bones at the fingertips, so the mesh gives those."""
    points = np.zeros((sk.POINTS, 3))
    points[sk.HEAD[: sk.FOREARM]] = heads[: sk.FOREARM]
    points[sk.ELBOW] = heads[sk.FOREARM]
    for bone in range(3, sk.FOREARM, 3):
        flesh = vertices[weights[:, bone] > 0.5]
        reach = np.linalg.norm(flesh - heads[bone], axis=1)
        along = _unit(flesh[reach > 0.85 * reach.max()].mean(0) - heads[bone])
        points[sk.TAIL[bone]] = heads[bone] + along * ((flesh - heads[bone]) @ along).max()
    return points


def _rest_axes(points: np.ndarray) -> np.ndarray:
    """Each bone's axes in the rig's rest pose: its parent's, swung the shortest way onto it."""
    axes = np.tile(np.eye(3), (sk.BONES, 1, 1))
    for bone in range(1, sk.BONES):
        start = sk.THUMB_AXES if bone == sk.THUMB_BASE else axes[sk.PARENT[bone]]
        along = _unit(points[sk.TAIL[bone]] - points[sk.HEAD[bone]])
        along *= -1 if bone == sk.FOREARM else 1
        skew = np.outer(along, start[:, 1]) - np.outer(start[:, 1], along)
        axes[bone] = (np.eye(3) + skew + skew @ skew / (1 + along @ start[:, 1])) @ start
    return axes


def _radii(corners: np.ndarray, points: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """Half the narrower width of each bone's flesh, from its faces' corners (F, 3, 3)."""
    radii = np.zeros(sk.BONES)
    for bone, axes in enumerate(_rest_axes(points)):
        flesh = corners[(owner == bone).all(1)].reshape(-1, 3) @ axes
        along = (flesh[:, 1] - points[sk.HEAD[bone]] @ axes[:, 1]) / np.linalg.norm(
            points[sk.TAIL[bone]] - points[sk.HEAD[bone]]
        )
        middle = flesh[np.abs(np.abs(along) - 0.5) <= np.median(np.abs(np.abs(along) - 0.5))]
        radii[bone] = np.ptp(middle[:, [0, 2]], axis=0).min() / 2
    return radii
