"""The pages of the manual, and their code examples."""

import re

from tools.harness import CHECKOUT

PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]


def extract_examples(page, language):
    """Return the text of each fenced code block of `language` in the Markdown file `page`."""
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
