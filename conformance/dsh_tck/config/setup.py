"""What to test and how to judge it: a caller's options over the project's settings."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import dsh_spec
from dsh_spec import Spec
from dsh_tck.config.baseline_file import Baseline, baseline_to_update, load_baseline
from dsh_tck.config.settings import FILE_NAME, Settings, load_settings, parse_env
from dsh_tck.config.target import MAX_TIMEOUT, Target
from dsh_tck.core.errors import UsageError


@dataclass(frozen=True)
class Options:
    """As on the command line. What is None or empty comes from the settings."""

    command: Sequence[str] = ()
    env: Sequence[str] = ()
    """`NAME=VALUE`, or the name of a variable to pass on."""
    headless: bool = False
    revision: str | None = None
    spec_folder: Path | None = None
    keywords: Sequence[str] = ()
    scenario_paths: Sequence[Path] = ()
    with_suite: bool = False
    timeout: float | None = None
    jobs: int | None = None
    isolate: bool = False
    exit_first: bool = False
    strict: bool | None = None
    closed: bool = False
    update_spec: bool = False
    baseline: Path | None = None
    no_baseline: bool = False
    update_baseline: bool = False
    transcript: Path | None = None
    directory: Path | None = None
    """The folder that holds the settings."""


@dataclass(frozen=True)
class Setup:
    options: Options
    settings: Settings
    target: Target
    spec: Spec | None
    """None: the revision is detected."""
    strict: bool
    baseline: Baseline | None

    @property
    def party(self) -> str:
        return "headless" if self.options.headless else "server"

    def counts(self, level: str) -> bool:
        """Whether a finding of this level fails the run."""
        return self.strict or level == "MUST"

    def repeat(self, spec: Spec, selection: Sequence[str]) -> str:
        """A command that runs this selection against the same server, in the same way."""
        options, words = self.options, ["dsh-tck", "run", *selection]
        if options.headless:
            words.append("--headless")
        if options.jobs:
            words.append(f"-j{options.jobs}")
        words += ["--spec", str(spec.folder)] if spec.folder else ["--revision", spec.revision]
        if self.strict or self.settings.strict:
            words.append("--strict" if self.strict else "--no-strict")
        if self.settings.baseline:
            words.append("--no-baseline")
        if options.timeout:
            words.append(f"--timeout={options.timeout:g}")
        words += [word for pair in options.env for word in ("--env", pair)]
        if options.command:
            words += ["--", *options.command]
        return self.command_line(words)

    def command_line(self, words: Sequence[str]) -> str:
        return shlex.join(self.target.masker.words(words))


def set_up(options: Options, *, starts_a_server: bool = True) -> Setup:
    if options.timeout is not None and not 0 < options.timeout <= MAX_TIMEOUT:
        raise UsageError(f"the timeout must be a number of seconds above 0 and up to {MAX_TIMEOUT}")
    settings = load_settings(options.directory)
    baseline, spec = _baseline(options, settings), _spec(options, settings)
    if options.update_spec and not (spec and spec.folder):
        raise UsageError("--update-spec needs --spec DIR; `dsh-tck export REVISION DIR` makes such a folder")
    if options.update_spec and options.headless:
        raise UsageError("--update-spec cannot go with --headless, which shows no frames")
    if starts_a_server:
        target = settings.target(
            options.command, parse_env(options.env), options.timeout, headless=options.headless
        )
        target = replace(target, jobs=options.jobs or target.jobs)
    else:
        target = settings.recorded_target()
    is_whole = starts_a_server and not options.keywords and (options.with_suite or not options.scenario_paths)
    if baseline and (starts_a_server or spec):  # a recording may show too little to tell its revision
        spec = baseline.pinned_spec(spec, rewrites=options.update_baseline and is_whole)
    strict = settings.strict if options.strict is None else options.strict
    return Setup(options, settings, target, spec, strict, baseline)


def _spec(options: Options, settings: Settings) -> Spec | None:
    if options.revision and options.spec_folder:
        raise UsageError("give --revision or --spec, not both: a spec folder names its revision")
    choice = options.spec_folder or options.revision or settings.spec_folder or settings.revision
    try:
        return dsh_spec.load(choice) if choice else None
    except dsh_spec.SpecError as error:
        raise UsageError(str(error)) from None


def _baseline(options: Options, settings: Settings) -> Baseline | None:
    if options.no_baseline and (options.update_baseline or options.baseline):
        raise UsageError("--no-baseline cannot go with --baseline or --update-baseline")
    path = None if options.no_baseline else options.baseline or settings.baseline
    if not options.update_baseline:
        return load_baseline(path) if path else None
    if path is None:
        raise UsageError(f"--update-baseline needs --baseline FILE, or baseline in {FILE_NAME}")
    if not path.parent.is_dir():
        raise UsageError(f"the baseline {path} cannot be written: there is no folder {path.parent}")
    return baseline_to_update(path)
