"""Reads and writes a skinned mesh as binary glTF."""

import json
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

_DTYPES = {5120: "i1", 5121: "u1", 5122: "i2", 5123: "u2", 5125: "u4", 5126: "f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}


@dataclass(frozen=True)
class SkinnedMesh:
    """A mesh in its bind pose, in the file's own units and axes."""

    vertices: np.ndarray  # (V, 3)
    faces: np.ndarray  # (F, 3)
    uvs: np.ndarray  # (V, 2)
    weights: np.ndarray  # (V, B)
    bones: list[str]
    parents: list[int]  # -1 for a root
    heads: np.ndarray  # (B, 3)
    targets: dict[str, np.ndarray]  # (V, 3) displacements


def read_glb(path: Path) -> SkinnedMesh:
    data = path.read_bytes()
    (length,) = struct.unpack_from("<I", data, 12)
    tree, binary = json.loads(data[20 : 20 + length]), data[28 + length :]

    def read(index: int) -> np.ndarray:
        accessor = tree["accessors"][index]
        view = tree["bufferViews"][accessor["bufferView"]]
        shape = accessor["count"], _WIDTHS[accessor["type"]]
        start = view.get("byteOffset", 0) + accessor.get("byteOffset", 0)
        return np.ndarray(shape, _DTYPES[accessor["componentType"]], binary, start)

    mesh, skin = tree["meshes"][0], tree["skins"][0]
    primitive = mesh["primitives"][0]
    attributes = {name: read(index) for name, index in primitive["attributes"].items()}
    joints = skin["joints"]
    weights = np.zeros((len(attributes["POSITION"]), len(joints)))
    rows = np.arange(len(weights))[:, None]
    np.add.at(weights, (rows, attributes["JOINTS_0"]), attributes["WEIGHTS_0"])
    parent = {c: i for i, node in enumerate(tree["nodes"]) for c in node.get("children", [])}
    binds = np.linalg.inv(read(skin["inverseBindMatrices"]).reshape(-1, 4, 4))
    targets = zip(mesh["extras"]["targetNames"], primitive["targets"], strict=True)
    return SkinnedMesh(
        vertices=attributes["POSITION"].astype(float),
        faces=read(primitive["indices"]).reshape(-1, 3).astype(int),
        uvs=attributes["TEXCOORD_0"].astype(float),
        weights=weights,
        bones=[tree["nodes"][joint]["name"] for joint in joints],
        parents=[joints.index(parent[j]) if parent.get(j) in joints else -1 for j in joints],
        heads=binds[:, 3, :3].astype(float),
        targets={name: read(target["POSITION"]).astype(float) for name, target in targets},
    )


def write_glb(mesh: SkinnedMesh, copyright_notice: str) -> bytes:
    binary = bytearray()
    views: list[dict[str, Any]] = []
    accessors: list[dict[str, Any]] = []

    def add(values: np.ndarray, dtype: str = "f4") -> int:
        # Rounding hides the last bits that differ between processors.
        values = (np.round(values, 6) + 0).astype(dtype)
        views.append({"buffer": 0, "byteOffset": len(binary), "byteLength": values.nbytes})
        binary.extend(values.tobytes() + bytes(-values.nbytes % 4))
        accessors.append(
            {
                "bufferView": len(views) - 1,
                "componentType": next(code for code, d in _DTYPES.items() if d == dtype),
                "type": next(name for name, w in _WIDTHS.items() if w == values.shape[1]),
                "count": len(values),
                "min": values.min(0).tolist(),
                "max": values.max(0).tolist(),
            }
        )
        return len(accessors) - 1

    strongest = np.argsort(-mesh.weights, axis=1, kind="stable")[:, :4]
    weights = np.take_along_axis(mesh.weights, strongest, 1)
    weights = np.round(weights / weights.sum(1, keepdims=True), 5)
    weights[:, 0] += 1 - weights.sum(1)
    _, welded = np.unique(mesh.vertices, axis=0, return_inverse=True)
    welded = welded.ravel()
    normals = vertex_normals(mesh.vertices[np.unique(welded, True)[1]], welded[mesh.faces])
    primitive = {
        "attributes": {
            "POSITION": add(mesh.vertices),
            "NORMAL": add(normals[welded]),
            "TEXCOORD_0": add(mesh.uvs),
            "JOINTS_0": add(strongest * (weights > 0), "u1"),
            "WEIGHTS_0": add(weights),
        },
        "indices": add(mesh.faces.reshape(-1, 1), "u2"),
        "targets": [{"POSITION": add(target)} for target in mesh.targets.values()],
        "material": 0,
    }
    inverse_binds = np.tile(np.eye(4), (len(mesh.bones), 1, 1))
    inverse_binds[:, 3, :3] = -mesh.heads
    nodes: list[dict[str, Any]] = []
    for bone, (name, parent) in enumerate(zip(mesh.bones, mesh.parents, strict=True)):
        offset = mesh.heads[bone] - (mesh.heads[parent] if parent >= 0 else 0)
        nodes.append({"name": name, "translation": (offset.round(7) + 0).tolist()})
        if parent >= 0:
            nodes[parent].setdefault("children", []).append(bone)
    skin = {
        "joints": list(range(len(nodes))),
        "inverseBindMatrices": add(inverse_binds.reshape(-1, 16)),
    }
    skin_colour = {"baseColorFactor": [0.6, 0.38, 0.28, 1], "metallicFactor": 0}
    tree = {
        "asset": {"version": "2.0", "generator": "Handforge", "copyright": copyright_notice},
        "scene": 0,
        "scenes": [{"nodes": [mesh.parents.index(-1), len(nodes)]}],
        "nodes": [*nodes, {"name": "hand", "mesh": 0, "skin": 0}],
        "meshes": [{"primitives": [primitive], "extras": {"targetNames": list(mesh.targets)}}],
        "skins": [skin],
        "materials": [{"name": "skin", "pbrMetallicRoughness": skin_colour}],
        "accessors": accessors,
        "bufferViews": views,
        "buffers": [{"byteLength": len(binary)}],
    }
    text = json.dumps(tree, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 4)
    chunks = struct.pack("<I4s", len(text), b"JSON") + text
    chunks += struct.pack("<I4s", len(binary), b"BIN\0") + binary
    return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks


def vertex_normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Unit normals (V, 3), weighted by the area of the faces around each vertex."""
    a, b, c = vertices[faces.T]
    normals = np.zeros_like(vertices)
    np.add.at(normals, faces, np.cross(b - a, c - a)[:, None])
    return normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-12)
