import graphlib

import grimp


def test_no_modules_import_each_other():
    """Imports inside functions count too."""
    graph = grimp.build_graph("hqnn_jax", exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports) > 100
