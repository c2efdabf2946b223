"""A disk and a URL offer the same functions, which `storage` chooses between by name."""

import inspect
import re

import pytest

from shardtool import storage
from shardtool.storage import local, remote


@pytest.mark.parametrize("name", re.findall(r"_anywhere\(local\.(\w+)", inspect.getsource(storage)))
def test_remote_takes_the_arguments_that_local_does(name):
    def types(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        return [parameter.annotation for parameter in parameters]

    assert types(remote) == types(local)
