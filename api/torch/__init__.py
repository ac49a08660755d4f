"""The door for PyTorch: one translation of its operators, for `from_torch` and for the backend of `torch.compile`.

`tracing` lists the operators that some code calls, and `translation` turns them into layers by the table in
`operators`. The backend cuts each of Dynamo's graphs (`partition`) into nets (`runner`), which autograd calls
(`function`).
"""

from importlib.util import find_spec

from ...common.errors import DemitasseError

if not find_spec("torch"):
    raise DemitasseError("this needs PyTorch", fix='pip install "demitasse[torch]"')
