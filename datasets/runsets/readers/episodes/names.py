"""What recorders call the parts of an episode. RLDS's own name, if any, comes first."""

OBSERVATIONS = ("observation", "obs", "observations")
ACTIONS = ("action", "actions", "act", "acts")
REWARDS = ("reward", "rewards", "rew", "rews", "next/reward")
DISCOUNTS = ("discount", "discounts")
# The task ended the episode.
TERMINALS = ("is_terminal", "terminated", "terminations", "termination", "terminals", "terminal")
# Something else did, such as a time limit.
TRUNCATIONS = ("truncated", "truncations", "truncation", "timeouts", "timeout")
# Either of the two.
DONES = ("dones", "done", "is_done", "next/done")
# These say what came of an action, and so have as many rows as the actions.
OUTCOMES = (*REWARDS, *DISCOUNTS, *TERMINALS, *TRUNCATIONS, *DONES, "success", "fail")
# Our flag for the step that holds only the last observation.
PADDED = "is_padded"
INITIAL_STATES = ("initial_state", "init_state", "env_init_state")
INSTRUCTIONS = (
    "language_instruction",
    "natural_language_instruction",
    "instruction",
    "task_description",
    "language",
    "lang",
    "prompt",
    "task",
)


def is_in(path: str, names: tuple[str, ...]) -> bool:
    """Returns whether a path is one of the names, or lies in a group of that name."""
    return path in names or path.partition("/")[0] in names


def is_action(path: str) -> bool:
    """Also true inside another group, as for BridgeData's `policy_out/actions`."""
    if is_in(path, OBSERVATIONS):  # Isaac Lab observes the previous action.
        return False
    return is_in(path, ACTIONS) or path.rpartition("/")[2] in ACTIONS
