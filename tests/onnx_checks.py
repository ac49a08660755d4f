"""Running a net and its ONNX form on the same input."""

import numpy as np
import onnx
import onnxruntime


def run_onnx(model, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    types = {each.name: each.type.tensor_type.elem_type for each in model.graph.input}
    feeds = {name: np.asarray(x, onnx.helper.tensor_dtype_to_np_dtype(types[name])) for name, x in inputs.items()}
    results = session.run(None, feeds)
    return {output.name: result for output, result in zip(model.graph.output, results, strict=True)}


def assert_close(got, wanted, tolerance=1e-4):
    """Within a share of the largest value, which must be a number."""
    assert got.shape == wanted.shape
    assert np.isfinite(wanted).all()
    np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * np.abs(wanted).max())


def assert_runs_alike(model, net, inputs):
    """The net is reshaped to the inputs. Returns the largest error, as a share of the largest value."""
    onnx.checker.check_model(model, full_check=True)
    got = run_onnx(model, inputs)
    for name, array in inputs.items():
        net.blobs[name].reshape(*array.shape)
    wanted = net.forward(blobs=list(got), **inputs)
    for name, array in got.items():
        assert_close(array, wanted[name])
    return max(np.abs(got[name] - wanted[name]).max() / (np.abs(wanted[name]).max() or 1) for name in got)
