"""The image store, as a test uses it."""

import re
import shutil
from pathlib import Path

from images import busybox_image, file


def output(outcome):
    """Asserts success, and returns stdout. Without subordinate ids, stderr has a warning."""
    assert outcome.status == 0, outcome.stderr
    return outcome.stdout


def forge_ids(record, ids):
    """Makes a jail's or a snapshot's record look as if it were written with another id map."""
    record.write_text(re.sub('image_ids: ".*"', f'image_ids: "{ids}"', record.read_text()))


class Images:
    """One test's OCI layout, and the store that it is pulled into."""

    def __init__(self, stockade):
        self.stockade = stockade
        self.layout = stockade.dir / "layout"
        self.folder = Path(stockade.env["STOCKADE_HOME"], "images")

    def make(self, version, *entries, tag="latest", **config):
        """Points the tag at a runnable image that has `version` in /version."""
        layer = [file("version", version), *entries]
        return busybox_image(self.layout, layer, config=config, tag=tag)

    def __call__(self, verb, *args, **options):
        return self.stockade("image", verb, *args, **options)

    def pull(self, image, *args):
        assert self("pull", image.reference, *args).ok() == f"{image.digest}\n"
        return image

    def listed(self):
        """{digest: what `image list` says of it}."""
        outcome = self("list", "--json")
        outcome.ok()
        return {image["digest"]: image for image in outcome.json()["images"]}

    def version(self, reference, **options):
        return output(self.stockade.run("--image", reference, "--", "cat", "/version", **options))

    def remove_source(self):
        shutil.rmtree(self.layout)

    def contents(self):
        """The names in the folders that an empty store has nothing in."""
        parts = ("blobs/sha256", "images", "names", "work")
        return [path.name for part in parts for path in self.folder.glob(f"{part}/*")]
