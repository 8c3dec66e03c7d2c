"""The lines that tell OpenVLA, OpenVLA-OFT and Octo of a dataset, made from its features."""

import json
import re
import shlex

from runsets import schema
from runsets.edits.vla.rules import ACTION, OBSERVATION

_NO_COLOUR = re.compile(r"depth|seg|mask", re.IGNORECASE)
_ON_THE_ARM = re.compile(r"wrist|hand|gripper|eye", re.IGNORECASE)
# The first pattern that some observations' names match gives the state.
_STATES = (
    r"state|proprio",
    r"ee_states|gripper_states",
    r"(robot0_)?(eef_pos|eef_quat|gripper_qpos|gripper_pos)",
    r"(.*/)?(qpos|joint_pos|joint_positions?)",
    r".*",
)
_EEF_ENCODINGS = {7: "EEF_POS", 10: "EEF_R6"}
_TWO_ARMS = 14


def text(name: str, data_root: str, features: schema.Features) -> str:
    """Returns the data root, the name and the entries to paste, with a line on each."""
    fields = schema.fields(features)
    observed = {
        path.removeprefix(f"{OBSERVATION}/"): field
        for path, field in fields.items()
        if path.startswith(f"{OBSERVATION}/") and not path.startswith(f"{OBSERVATION}/next_")
    }
    cameras, state = _cameras(observed), _state(observed)
    size = fields[ACTION].leaf.shape[0] or 0
    return "\n".join(
        [
            "For OpenVLA and OpenVLA-OFT, pass",
            "",
            f"  --data_root_dir {shlex.quote(data_root)} --dataset_name {name}",
            "",
            "and add to the end of prismatic/vla/datasets/rlds/oxe/configs.py:",
            "",
            *_config(name, cameras, state, size),
            "",
            "and to the end of transforms.py beside it:",
            "",
            *_transform(name, state),
            "",
            "For Octo, these are the dataset's arguments in its config:",
            "",
            *_octo(name, data_root, cameras, state, size),
            "",
            *_cautions(size),
        ]
    )


def _cameras(observed: dict[str, schema.Field]) -> dict[str, str | None]:
    """Returns a camera for each of the trainers' roles."""
    names = [
        name
        for name, field in observed.items()
        if isinstance(field.leaf, schema.Image)
        and (field.leaf.dtype, field.leaf.shape[2]) == ("uint8", 3)
        and "/" not in name
        and not _NO_COLOUR.search(name)
    ]
    on_arm = [name for name in names if _ON_THE_ARM.search(name)]
    fixed = sorted(set(names) - set(on_arm), key=lambda name: (name != "image", name))
    if not fixed and on_arm:
        fixed = [on_arm.pop(0)]
    roles = {
        "primary": next(iter(fixed), None),
        "secondary": next(iter(fixed[1:]), None),
        "wrist": next(iter(on_arm), None),
    }
    for side in ("left", "right"):  # OpenVLA-OFT asks for these of two arms.
        roles.update({f"{side}_wrist": name for name in on_arm if side in name.lower()})
    return roles


def _state(observed: dict[str, schema.Field]) -> list[str]:
    vectors = [
        name
        for name, field in observed.items()
        if field.leaf.dtype == "float32" and len(field.shape) == 2 and field.shape[1]
    ]
    for pattern in _STATES:
        matching = [name for name in vectors if re.fullmatch(pattern, name)]
        if matching:
            return matching
    return []


def _config(name: str, cameras: dict[str, str | None], state: list[str], size: int) -> list[str]:
    action = "JOINT_POS_BIMANUAL" if size == _TWO_ARMS else _EEF_ENCODINGS.get(size, "EEF_POS")
    state_encoding = "JOINT_BIMANUAL" if size == _TWO_ARMS else "POS_EULER"
    keys = [key.replace("/", "_") for key in state]
    return [
        f"OXE_DATASET_CONFIGS[{_python(name)}] = {{",
        f'    "image_obs_keys": {_python(cameras)},',
        f'    "depth_obs_keys": {_python(dict.fromkeys(cameras))},',
        f'    "state_obs_keys": {_python(keys or [None])},',
        f'    "state_encoding": StateEncoding.{state_encoding if state else "NONE"},',
        f'    "action_encoding": ActionEncoding.{action},',
        "}",
    ]


def _transform(name: str, state: list[str]) -> list[str]:
    lines = [f"def {name}_transform(trajectory):"]
    for key in state:
        if "/" in key:  # The config can name only what lies directly in the observation.
            flat = _python(key.replace("/", "_"))
            nested = "".join(f"[{_python(part)}]" for part in key.split("/"))
            lines.append(
                f'    trajectory["observation"][{flat}] = trajectory["observation"]{nested}'
            )
    entry = f"OXE_STANDARDIZATION_TRANSFORMS[{_python(name)}] = {name}_transform"
    return [*lines, "    return trajectory", "", entry]


def _octo(
    name: str, data_root: str, cameras: dict[str, str | None], state: list[str], size: int
) -> list[str]:
    flat = [key for key in state if "/" not in key]
    is_normalized = [True] * size
    if size in _EEF_ENCODINGS:
        is_normalized[-1] = False  # The gripper.
    arguments = {
        "name": name,
        "data_dir": data_root,
        "image_obs_keys": {role: cameras[role] for role in ("primary", "wrist")},
        "proprio_obs_key": next(iter(flat), None),
        "language_key": "language_instruction",
        "action_proprio_normalization_type": "normal",
        "action_normalization_mask": is_normalized,
        "standardize_fn": None,
    }
    return [
        "{",
        *(f"    {_python(key)}: {_python(value)}," for key, value in arguments.items()),
        "}",
    ]


def _cautions(size: int) -> list[str]:
    lines = ["The cameras' roles and the state are guessed from their names."]
    if size in _EEF_ENCODINGS:
        lines.append("The action is taken for an end effector's motion, by its size alone.")
        lines.append("Its last number is taken for the gripper: 1 open, 0 closed.")
    elif size == _TWO_ARMS:
        lines.append("The action is taken for two arms' joints, which OFT reads, but not OpenVLA.")
    else:
        lines.append(
            f"The action has {size} numbers. Octo takes any, but OpenVLA needs 7 or 10 and OFT "
            "also 14: change it with --map."
        )
    return lines


def _python(value: object) -> str:
    """Returns a value as Python, in which any name is safely quoted."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_python(k)}: {_python(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_python, value)) + "]"
    if isinstance(value, str) and value.isascii():
        return json.dumps(value)
    return repr(value)
