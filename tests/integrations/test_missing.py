import importlib
import sys

import pytest

FRAMEWORKS = "torch lightning pytorch_lightning transformers keras chainer pytorch_pfn_extras tqdm"


@pytest.mark.parametrize("framework", FRAMEWORKS.split())
def test_a_missing_framework_names_its_extra(monkeypatch, framework):
    for name in [framework, *(name for name in sys.modules if name.startswith(f"{framework}."))]:
        monkeypatch.setitem(sys.modules, name, None)
    module = f"progressbar_kit.integrations.{framework}"
    monkeypatch.delitem(sys.modules, module, raising=False)
    with pytest.raises(ImportError, match=rf"progressbar_kit\[{framework.replace('_', '-')}\]"):
        importlib.import_module(module)
