"""Prints a Markdown table for each section."""

import argparse
import importlib
import importlib.metadata
import os
import platform
from pathlib import Path

# By module. Each is imported when it is needed, since a bare GPU machine can run only the first.
SECTIONS = {
    "speed": ("paper", "shapes", "curved", "modules", "methods", "sweep", "overhead", "precision"),
    "latency": ("small", "resampling"),
    "searches": ("halving", "bayes", "paper_search"),
    "inverse": ("slab", "genetic"),
    "solving": ("cases", "scaling", "ranking", "polish", "finishes"),
    "trust": ("hard_problems", "unseen_problems", "general_problems", "estimates"),
    "records": ("records",),
    "race.running": ("race",),
}


def describe_machine(device):
    names = [
        line.split(":")[1].strip() for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line
    ]
    hardware = f"{names[0] if names else platform.machine()}, {len(os.sched_getaffinity(0))} cores"
    if device == "cuda":
        import torch

        hardware += f", {torch.cuda.get_device_name()}"
    installed = {each.name.lower(): each.version for each in importlib.metadata.distributions()}
    libraries = ("numba", "torch", "triton", "jax", "deepxde", "jinns", "scimba", "ray", "mlflow")
    versions = ", ".join(f"{name} {installed[name]}" for name in libraries if name in installed)
    print(f"{hardware}; Python {platform.python_version()}, {versions}")


def main():
    sections = {name: module for module, names in SECTIONS.items() for name in names}
    parser = argparse.ArgumentParser("scripts/bench")
    parser.add_argument("sections", nargs="*", help=", ".join(sections))
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="only these shapes, or these problems")
    parser.add_argument("--engine-only", action="store_true", help="do not run the shapes through the CLI and the API")
    parser.add_argument(
        "--keep", metavar="DIR", help="keep the stores of `sweep`, `overhead` and `polish`, and the runs of `records`"
    )
    parser.add_argument("--store", default="mlruns", help="where the sections on searches keep their sweeps")
    parser.add_argument("--files", type=Path, metavar="DIR", help="the folder of public files, for `records`")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(sections):
        parser.error(f"unknown sections: {', '.join(unknown)}")
    describe_machine(options.device)
    default = (
        ["paper", "shapes", "sweep", "overhead", "small", "resampling"]
        if options.device == "cpu"
        else ["paper", "precision", "shapes"]
    )
    for name in options.sections or default:
        section = getattr(importlib.import_module(f"benchmarks.{sections[name]}"), name)
        print(f"\n## {name}: {section.__doc__}")
        section(options)


if __name__ == "__main__":
    main()
