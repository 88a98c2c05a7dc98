"""Tools that hardly any agent's work calls for, so that adding them should change no pick."""

from collections.abc import Iterable
from dataclasses import replace

from pytest_jev.base.tools import Catalog, Tool

DISTRACTORS = (
    Tool("tide_table", "Give the times of high and low tide at a harbour."),
    Tool("identify_birdsong", "Name the bird species heard in a field recording."),
    Tool("kiln_firing_curve", "Work out a kiln's firing temperatures for a pottery glaze."),
    Tool("transpose_chords", "Move guitar chords into another musical key."),
    Tool("knitting_gauge", "Count the stitches and rows that a knitted garment needs."),
    Tool("moon_phase", "Give the phase of the moon on a given night."),
    Tool("aquarium_salinity", "Work out how much salt a reef aquarium needs."),
    Tool("chess_opening_name", "Name the chess opening that a sequence of moves belongs to."),
    Tool("sourdough_hydration", "Balance flour, water and starter for a sourdough loaf."),
    Tool("beehive_inspection", "Note the brood, queen and honey stores of a beehive."),
    Tool("bicycle_gear_ratio", "Work out a bicycle's gear ratio from its chainring and sprocket."),
    Tool("mineral_hardness", "Give a mineral's hardness on the Mohs scale."),
)


def absent_from(catalog: Catalog, tools: Iterable[Tool]) -> list[Tool]:
    """Return the tools whose names the catalog does not use, each name once."""
    return list({tool.name: tool for tool in tools if tool.name not in catalog}.values())


def inserted(catalog: Catalog, tool: Tool, position: int) -> Catalog:
    return replace(catalog, tools=(*catalog.tools[:position], tool, *catalog.tools[position:]))
