"""Python code in a new interpreter that can import `landgrain`."""

import subprocess
import sys

from tools.harness import plugin_path


def run_python(code):
    """Run `code`, and return its standard output."""
    prelude = f"import sys; sys.path.insert(0, {str(plugin_path())!r})\n"
    process = subprocess.run([sys.executable, "-c", prelude + code], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout
