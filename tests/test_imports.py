"""No circle of files. import-linter checks siblings; this also sees a package's ``__init__``."""

from graphlib import CycleError, TopologicalSorter

import grimp
import pytest


def sort(graph):
    imports = {each: graph.find_modules_directly_imported_by(each) for each in graph.modules}
    TopologicalSorter(imports).prepare()


def test_there_is_no_circle_and_one_would_be_noticed():
    graph = grimp.build_graph("bayeslogic", cache_dir=None)
    sort(graph)
    graph.add_import(importer="bayeslogic.io.readers", imported="bayeslogic.io")
    with pytest.raises(CycleError):
        sort(graph)
