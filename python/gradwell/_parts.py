"""The sources of a dataset's rows, from the manifests of its extensions or segments."""

from functools import lru_cache

from gradwell import _core
from gradwell._arrays import Array
from gradwell._columns import Columns
from gradwell._records import RecordFiles
from gradwell._rows import Selection, Source
from gradwell._sources import FileOptions


def source_of(manifest: _core.Manifest, options: FileOptions) -> Source:
    if ranges := manifest.ranges():
        return options.parquet_files(ranges, max(manifest.round_size, 1), manifest.stamps())
    used = [file for file, rows in enumerate(manifest.rows_of_files()) if rows > 0]
    return RecordFiles(manifest.files(), used, options.columns)


class _Several(Source):
    def _of(self, selection: Selection) -> Source:
        raise NotImplementedError

    def indices(self, selection: Selection) -> Array:
        return self._of(selection).indices(selection)

    def records(self, selection: Selection) -> list[bytes]:
        return self._of(selection).records(selection)

    def columns(self, selection: Selection) -> Columns:
        return self._of(selection).columns(selection)


class Parts(_Several):
    """A dataset's new files, and before them any earlier ones whose batches were given up."""

    def __init__(self, handle: _core.Dataset, options: FileOptions) -> None:
        self._sources = {
            serial: source_of(handle.manifest(i), options) for i, serial in enumerate(handle.parts)
        }

    def _of(self, selection: Selection) -> Source:
        return self._sources[selection.part]


class Segments(_Several):
    """A stream's files. Each batch brings its manifest, since a loader's workers fork only once."""

    def __init__(self, options: FileOptions) -> None:
        self._read = lru_cache(maxsize=4)(lambda each: source_of(_core.Manifest(each), options))

    def _of(self, selection: Selection) -> Source:
        return self._read(selection.segment)
