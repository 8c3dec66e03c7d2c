"""Kubric's first layout: folders of pickled frames."""
