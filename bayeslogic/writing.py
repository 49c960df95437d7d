"""Files are written whole or not at all, whatever happens to the disk or the process."""

import os
import secrets
from collections.abc import Mapping
from pathlib import Path

from bayeslogic import interrupts


@interrupts.held
def write_whole(contents: Mapping[Path, bytes]) -> None:
    """Write each file aside, and then move them all in. After an OSError none has changed."""
    drafts = {path: path.with_name(f".draft-{secrets.token_hex(8)}") for path in contents}
    try:
        for path, draft in drafts.items():
            with draft.open("xb") as file:
                file.write(contents[path])
                file.flush()
                os.fsync(file.fileno())
        interrupts.check()
        for path, draft in drafts.items():
            draft.replace(path)
    finally:
        for draft in filter(Path.exists, drafts.values()):
            draft.unlink()
