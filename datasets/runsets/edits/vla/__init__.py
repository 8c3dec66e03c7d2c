"""`--preset vla`: episodes as OpenVLA, OpenVLA-OFT and Octo read them. See docs/fine-tuning.md.

`naming` comes before the user's edits and `forms` after them. `trainer_lines` is what to paste.
"""
