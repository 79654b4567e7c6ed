"""`tff-health report`."""

from pathlib import Path

from tff_health import plugins


def main(folder: str, *, trust: list[str] | None = None) -> None:
    from tff_health.report import write_report

    for name in trust or ():  # a task that is loaded may add its sections
        plugins.find("task", name, plugins.TASKS)
    print(f"The report is {write_report(Path(folder))}")
