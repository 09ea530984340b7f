from graphlib import TopologicalSorter

import grimp  # The graph that import-linter is built on.


def test_no_files_import_each_other_in_a_circle():
    """Imports inside functions count, and so do those for annotations alone."""
    graph = grimp.build_graph("driftwise", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "driftwise.report.figures" in imports["driftwise.agents.agent"]
    TopologicalSorter(imports).prepare()  # This raises an error that lists a circle.
