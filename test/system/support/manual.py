"""The commands that the manual prints, so that tests can type them."""

import re
import textwrap

from lab.paths import ROOT


def blocks(page, heading, language):
    """Returns the blocks in that language between this heading and the next."""
    text = (ROOT / "doc" / page).read_text()
    section = re.search(rf"^#+ {heading}\n(.*?)(?=^##+ |\Z)", text, re.MULTILINE | re.DOTALL)
    return [textwrap.dedent(block)
            for block in re.findall(rf"```{language}\n(.*?) *```", section[1], re.S)]


def commands(page, heading):
    return blocks(page, heading, "sh")


def sections(language):
    """Yields each block in that language with its page and heading, for all that users read."""
    for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "doc").rglob("*.md"))]:
        heading = None
        for title, kind, block in re.findall(r"^#+ ([^\n]*)|```(\w*)\n(.*?) *```", path.read_text(),
                                             re.MULTILINE | re.DOTALL):
            heading = title or heading
            if kind == language:
                yield str(path.relative_to(ROOT)), heading, textwrap.dedent(block)
