import csv
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from demitasse.proto import caffe_pb2 as pb
from demitasse.proto.dialects import gxm_pb2

FOLDER = Path(pb.__file__).parent
SCALARS = ("double", "float", "int64", "uint64", "int32", "bool", "string", "bytes", "uint32")


def test_generated_modules_are_current(tmp_path):
    pytest.importorskip("grpc_tools")
    schemas = [f"demitasse/proto/{path.relative_to(FOLDER)}" for path in FOLDER.rglob("*.proto")]
    options = [f"-Idemitasse/proto={FOLDER}", "--python_out=.", "--pyi_out=.", *schemas]
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *options], cwd=tmp_path, check=True)
    generated = list(tmp_path.rglob("*_pb2.py*"))
    assert len(generated) == 2 * len(schemas)
    for path in generated:
        ours = FOLDER / path.relative_to(tmp_path / "demitasse/proto")
        assert path.read_text() == ours.read_text(), "run `make proto`"


def test_pytheir_names():
    schema = pb.DESCRIPTOR
    assert {*schema.message_types_by_name, *schema.enum_types_by_name} <= set(dir(pb))
    assert pb.LayerParameter is pb.NodeParameter
    assert (pb.TRAIN, pb.TEST) == (0, 1)


def test_messages_can_be_sent_to_other_processes():
    assert pickle.loads(pickle.dumps(pb.Datum(label=3))).label == 3


def their_name(descriptor):
    name = descriptor.full_name.replace("demitasse.NodeParameter", "LayerParameter")
    return name.removeprefix("demitasse.").removeprefix("gxm.")


def describe(field):
    """A field as the columns of the reference table."""
    label = "repeated" if field.is_repeated else "required" if field.is_required else "optional"
    named = field.message_type or field.enum_type
    kind = their_name(named) if named else next(s for s in SCALARS if getattr(field, f"TYPE_{s.upper()}") == field.type)
    default = field.default_value if field.has_default_value else ""
    if field.enum_type and field.has_default_value:
        default = field.enum_type.values_by_number[default].name
    elif not isinstance(default, str):
        default = str(default).lower() if kind == "bool" else f"{default:g}"
    return field.name, str(field.number), label, kind, default, str(field.is_packed).lower()


@pytest.mark.parametrize(
    ("schema", "table", "unused"),
    [(pb, "caffe", ()), (gxm_pb2, "gxm", ("Datum", "MachineParameter", "SolverState", "TensorProtoVector"))],
    ids=["caffe", "gxm"],
)
def test_schemas_match_their_originals(shared, schema, table, unused):
    with (shared / f"formats/{table}-fields.tsv").open() as file:
        theirs = {tuple(row) for row in list(csv.reader(file, delimiter="\t"))[1:] if row[0] not in unused}
    messages = schema.DESCRIPTOR.message_types_by_name.values()
    enums = [*schema.DESCRIPTOR.enum_types_by_name.values(), *(enum for each in messages for enum in each.enum_types)]
    ours = {(their_name(m), *describe(field)) for m in messages for field in m.fields if field.number < 10000}
    ours |= {
        (their_name(e), value.name, str(value.number), "enum", "", "", "")
        for e in enums
        for value in e.values
        if value.number < 10000
    }
    owners = {row[0] for row in theirs}
    assert {row for row in ours if row[0] in owners} == theirs
