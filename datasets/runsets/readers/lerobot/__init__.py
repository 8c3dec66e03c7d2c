"""The `lerobot` kind. See docs/lerobot.md.

`division` lists the episodes, from `info` and `episode_list`, and gives each a `Location`.
`recording` loads one: its rows (`tables`, `table_columns`, `pictures`) and its `cameras`.
"""
