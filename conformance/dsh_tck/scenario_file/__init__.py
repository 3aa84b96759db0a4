"""Scenarios written as YAML. docs/scenario-files.md describes the format."""

from dsh_tck.scenario_file.loading import load_scenarios, scenario_of, scenario_schema
from dsh_tck.scenario_file.requirements import REQUIREMENTS

__all__ = ["REQUIREMENTS", "load_scenarios", "scenario_of", "scenario_schema"]
