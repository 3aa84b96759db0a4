"""Printing that outlives its reader."""

import os
import sys

import click


def say(text: str) -> None:
    """After `| head`, the run still has reports to write and an exit code to give."""
    try:
        click.echo(text)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
