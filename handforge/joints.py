"""NYU's label convention: 36 markers, of which 14 are scored."""

import numpy as np

MARKER_NAMES = (
    *(
        f"{finger}_KNU{knuckle}_{end}"
        for finger in ("F1", "F2", "F3", "F4", "TH")
        for knuckle in (3, 2, 1)
        for end in "AB"
    ),
    *(f"PALM_{number}" for number in range(1, 7)),
)
SCORED_MARKERS = np.array([0, 3, 6, 9, 12, 15, 18, 21, 24, 25, 27, 30, 31, 32])
CENTER_MARKER = 17

JOINT_NAMES = (
    "little_tip",
    "little_pip",
    "ring_tip",
    "ring_pip",
    "middle_tip",
    "middle_pip",
    "index_tip",
    "index_pip",
    "thumb_tip",
    "thumb_ip",
    "thumb_mcp",
    "wrist_ulnar",
    "wrist_radial",
    "palm",
)
JOINTS = len(JOINT_NAMES)
PALM = JOINT_NAMES.index("palm")
# Chains of joints to draw: little, ring, middle and index finger, thumb, wrist.
SKELETON = ((0, 1, 13), (2, 3, 13), (4, 5, 13), (6, 7, 13), (8, 9, 10, 13), (11, 13, 12))
