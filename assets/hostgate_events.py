"""An Ansible callback plugin that tells hostgate what a playbook did on its one machine.

It folds Ansible's events into one JSON file, which it replaces after each change. So the file is always whole, and it
stays small however many tasks run. src/backends/local/events.rs reads it. What the playbook gives to `set_stats` goes
into a second file, which src/backends/local/artifacts.rs reads.
"""

from __future__ import annotations

import importlib
import json
import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    CallbackBase = object
else:
    from ansible.plugins.callback import CallbackBase

DOCUMENTATION = """
name: hostgate_events
type: aggregate
short_description: Tells hostgate what a playbook did
description: Loaded by hostgate for its own jobs. It prints nothing.
"""

LONGEST_NAME = 200
LONGEST_TEXT = 2000
LONGEST_REPORT = 4000
MOST_SKIPPED_PLAYS = 10
LOCALHOST = {"localhost", "127.0.0.1", "::1"}


def find_masker() -> Callable[[str], str]:
    """From 2.22 on, Ansible masks secrets in the results that it hands us, but not in names."""
    try:
        return cast("Callable[[str], str]", importlib.import_module("ansible.module_utils.secrets").mask_secrets)
    except ImportError:
        return str


masked = find_masker()


def valid_text(value: object) -> str:
    """Bytes that were not UTF-8 come as lone surrogates, which JSON readers refuse."""
    return str(value).encode("utf-8", "replace").decode("utf-8")


def short_name(name: object) -> str:
    return masked(valid_text(name))[:LONGEST_NAME]


def part_of(result: Any, name: str) -> Any:
    """Before 2.19 the host, task and result had only names that start with an underscore."""
    return getattr(result, name) if hasattr(result, name) else getattr(result, f"_{name}")


def cause_in(result: Mapping[str, Any]) -> dict[str, object]:
    """The parts of a result that say why it failed. Ansible has already censored it if the task has `no_log`."""
    cause: dict[str, object] = {}
    for key, source in (("msg", "reason"), ("msg", "msg"), ("censored", "censored")):
        if result.get(source):
            cause[key] = valid_text(result[source])[:LONGEST_TEXT]
    for key in ("stderr", "module_stderr", "stdout"):
        if result.get(key):
            cause[key] = valid_text(result[key])[-LONGEST_TEXT:]
    if isinstance(result.get("rc"), int):
        cause["rc"] = int(result["rc"])
    return cause


def action_of(task: Any) -> str:
    return str(task.action).rpartition(".")[2]


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "hostgate_events"
    # So the site's own `callbacks_enabled` can stay as it is.
    CALLBACK_NEEDS_ENABLED = False

    def __init__(self) -> None:
        super().__init__()
        # Taken out of the environment, so that a playbook which a task starts does not write to our file.
        self.path = os.environ.pop("HOSTGATE_EVENTS", "")
        self.artifacts_path = os.environ.pop("HOSTGATE_ARTIFACTS", "")
        self.disabled = not self.path
        self.host = os.environ.get("HOSTGATE_HOST", "")
        # These succeed without a connection, so they do not show that the machine can be reached.
        self.controller_modules = os.environ.pop("HOSTGATE_CONTROLLER_MODULES", "").split()
        self.play: dict[str, object] = {}
        self.failed_item: dict[str, object] | None = None
        self.skipped_plays: list[dict[str, object]] = []
        self.task_runs_here = False
        self.ignored_unreachable = 0
        # Ansible counts an unreachable task that is ignored as `ok`, also one that was delegated.
        self.wrongly_ok = 0
        self.events: dict[str, object] = {"skipped_plays": self.skipped_plays}

    def save(self, **changes: object) -> None:
        self.events.update(changes)
        draft = f"{self.path}.draft"
        with open(draft, "w", encoding="utf-8") as file:
            json.dump(self.events, file, ensure_ascii=False)
        os.replace(draft, self.path)

    def save_artifacts(self, given: Mapping[str, object]) -> None:
        artifacts = {name: value for name, value in given.items() if name != "hostgate_report"}
        if not artifacts or not self.artifacts_path:
            return
        # The file is opened first, so that values which JSON cannot hold leave it broken, and hostgate says so.
        with open(self.artifacts_path, "w", encoding="utf-8", errors="replace") as file:
            json.dump(artifacts, file, ensure_ascii=False, separators=(",", ":"), default=str)

    def is_aimed_at_machine(self, result: Any) -> bool:
        task = part_of(result, "task")
        return part_of(result, "host").get_name() == self.host and task.delegate_to in (None, "", self.host)

    def note_if_reached(self, result: Any) -> None:
        if self.is_aimed_at_machine(result) and not self.task_runs_here and "reached" not in self.events:
            self.save(reached=True)

    def failure_in(self, result: Any) -> dict[str, object]:
        cause = self.failed_item or cause_in(part_of(result, "result"))
        return {"task": short_name(part_of(result, "task").get_name()), "result": cause}

    def note_ignored_unreachable(self, result: Any) -> None:
        if part_of(result, "host").get_name() == self.host:
            self.wrongly_ok += 1
        if self.is_aimed_at_machine(result):
            self.ignored_unreachable += 1
            self.save(ignored_unreachable=self.ignored_unreachable, last_ignored_unreachable=self.failure_in(result))

    def v2_playbook_on_start(self, playbook: Any) -> None:
        self.save()

    def v2_playbook_on_play_start(self, play: Any) -> None:
        patterns = [play.hosts] if isinstance(play.hosts, str) else play.hosts
        hosts = ",".join(str(pattern) for pattern in patterns)
        on_localhost = any(pattern.strip() in LOCALHOST for pattern in hosts.split(","))
        self.play = {"name": short_name(play.get_name()), "hosts": short_name(hosts), "on_localhost": on_localhost}

    def v2_playbook_on_no_hosts_matched(self) -> None:
        self.skipped_plays.append(self.play)
        # Those on localhost are the ones to keep: the others are usually meant for other machines.
        self.skipped_plays.sort(key=lambda play: not play.get("on_localhost"))
        del self.skipped_plays[MOST_SKIPPED_PLAYS:]
        self.save()

    def v2_playbook_on_task_start(self, task: Any, is_conditional: bool) -> None:
        self.failed_item = None
        self.task_runs_here = action_of(task) in self.controller_modules or str(task.connection).endswith("local")
        self.save(task=short_name(task.get_name()))

    def v2_playbook_on_handler_task_start(self, task: Any) -> None:
        self.v2_playbook_on_task_start(task, False)

    def v2_runner_item_on_failed(self, result: Any) -> None:
        self.failed_item = self.failed_item or cause_in(part_of(result, "result"))

    def v2_runner_on_ok(self, result: Any) -> None:
        self.note_if_reached(result)

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        if not ignore_errors:
            self.save(failure=self.failure_in(result))
        elif action_of(part_of(result, "task")) == "wait_for_connection":
            self.note_ignored_unreachable(result)

        # An exit code can only have come from a command that ran.
        if "rc" in part_of(result, "result"):
            self.note_if_reached(result)

    def v2_runner_on_unreachable(self, result: Any) -> None:
        if part_of(result, "task").ignore_unreachable:
            self.note_ignored_unreachable(result)
        else:
            self.save(failure=self.failure_in(result))

    def v2_playbook_on_stats(self, stats: Any) -> None:
        # What `set_stats` gives is not masked, as a task's result would be.
        given = stats.custom.get("_run", {})
        report = json.dumps(given.get("hostgate_report"), default=str)
        counts = stats.summarize(self.host)
        counts["ok"] = max(0, counts["ok"] - self.wrongly_ok)
        self.save(counts=counts, report=report if len(report) <= LONGEST_REPORT else None)
        self.save_artifacts(given)
