"""Small nets and solvers that run alike in BVLC Caffe and in demitasse.

Each function takes the module to run on, works in the current folder, and gives arrays by name. Caffe's Python is
3.6, so this file keeps to that version. conformance/record.py runs it there.
"""

import sys
from pathlib import Path

import numpy as np

IMAGE, SCORES, LABELS = (2, 4, 5, 4), (4, 3), [0, 2, 1, 2]
CONTINUES = [[0, 0], [1, 0], [1, 1]]
WINDOW = "kernel_h: 3 kernel_w: 2 stride: 2 pad: 1"
BATCHES = "batch_size: 2"
TRANSFORM = "transform_param { scale: 0.5 mean_value: 1 mean_value: 20 mean_value: 40 crop_size: 3 }"
UNSCALED = TRANSFORM.replace("scale: 0.5", "")  # Caffe's WindowData ignores it.
LAYERS = {}


def case(kind, settings="", *bottoms, tops=1, learns=True, phase="TRAIN", like=None):
    """A bottom is a shape, for values that get a gradient, or a list of fixed values.

    If Caffe lacks the type, `like` is a type and settings that mean the same there.
    """
    number = sum(name.startswith(kind + "-") for name in LAYERS)
    LAYERS[f"{kind}-{number}"] = kind, settings, bottoms, tops, learns, phase, like


for kind in ("AbsVal", "BNLL", "ELU", "Flatten", "PReLU", "ReLU", "Sigmoid", "Softmax", "TanH", "MVN", "BatchNorm"):
    case(kind, "", IMAGE)
case("Accuracy", "accuracy_param { top_k: 2 ignore_label: 0 }", SCORES, LABELS, learns=False)
case("ArgMax", "argmax_param { top_k: 2 out_max_val: true }", SCORES, learns=False)
case("BatchNorm", "batch_norm_param { eps: 2 }", IMAGE, phase="TEST", learns=False)
case("BatchReindex", "", SCORES, [3, 0, 3])
case("Bias", "bias_param { axis: 2 num_axes: 2 }", IMAGE)
case("Concat", "", IMAGE, (2, 1, 5, 4))
case("ContrastiveLoss", "contrastive_loss_param { margin: 3 }", SCORES, SCORES, [1, 0, 0, 1])
case("Convolution", f"convolution_param {{ num_output: 6 group: 2 {WINDOW} }}", IMAGE)
case("Convolution", "convolution_param { num_output: 3 kernel_size: 2 dilation: 2 }", IMAGE)
case("Crop", "crop_param { offset: 2 offset: 1 }", IMAGE, np.zeros((2, 4, 2, 2)).tolist())
case("Deconvolution", f"convolution_param {{ num_output: 2 {WINDOW} }}", IMAGE)
case("Dropout", "", SCORES, phase="TEST")
case("Eltwise", "eltwise_param { coeff: 2 coeff: -1 }", SCORES, SCORES)
case("Eltwise", "eltwise_param { operation: PROD }", SCORES, SCORES)
case("Eltwise", "eltwise_param { operation: MAX }", SCORES, SCORES)
case("Embed", "embed_param { num_output: 2 input_dim: 3 }", LABELS)
case("EuclideanLoss", "", SCORES, SCORES)
case("Exp", "exp_param { base: 2 scale: 0.5 shift: 1 }", SCORES)
case("Filter", "", SCORES, [1, 0, 0, 1], learns=False)
case("HingeLoss", "hinge_loss_param { norm: L2 }", SCORES, LABELS)
case("Im2col", f"convolution_param {{ {WINDOW} }}", IMAGE)
case("InfogainLoss", "", SCORES, LABELS, [[1, 0.5, 0], [0, 2, 0.25], [0.5, 0, 1]])
case("InnerProduct", "inner_product_param { num_output: 3 }", IMAGE)
case("InnerProduct", "inner_product_param { num_output: 3 axis: 2 transpose: true }", IMAGE)
case("LRN", "lrn_param { local_size: 3 alpha: 0.5 k: 2 }", IMAGE)
case("LRN", "lrn_param { local_size: 3 norm_region: WITHIN_CHANNEL }", IMAGE)
case("LSTM", "recurrent_param { num_output: 2 }", (3, 2, 4), CONTINUES)
case("LSTMUnit", "", (1, 2, 3), (1, 2, 12), [[1, 0]], tops=2)
case("Log", "log_param { base: 10 scale: 2 shift: 3 }", SCORES)
case("MultinomialLogisticLoss", "", [[0.2, 0.3, 0.5], [0.6, 0.3, 0.1]], [2, 1], learns=False)
case("Pooling", f"pooling_param {{ pool: MAX {WINDOW} }}", IMAGE)
case("Pooling", f"pooling_param {{ pool: AVE {WINDOW} }}", IMAGE)
case("Power", "power_param { power: 1.5 scale: 0.5 shift: 2 }", SCORES)
case("Python", 'python_param { module: "tripling" layer: "Triple" }', SCORES)
case("RNN", "recurrent_param { num_output: 2 }", (3, 2, 4), CONTINUES)
case("Reduction", "reduction_param { operation: SUMSQ axis: 2 coeff: 0.5 }", IMAGE)
case("Reshape", "reshape_param { shape { dim: 0 dim: -1 dim: 2 } }", IMAGE)
case("SPP", "spp_param { pyramid_height: 2 }", IMAGE)
case("Scale", "scale_param { bias_term: true }", IMAGE)
case("SigmoidCrossEntropyLoss", "", (2, 2), [[0, 1], [0.25, 1]])
case("Silence", "", SCORES, tops=0, learns=False)
case("Slice", "slice_param { slice_point: 1 }", IMAGE, tops=2)
case("SoftmaxWithLoss", "loss_param { ignore_label: 1 }", SCORES, LABELS)
case("Split", "", SCORES, tops=2)
case("Threshold", "threshold_param { threshold: 0.25 }", SCORES, learns=False)
case("Tile", "tile_param { tiles: 2 }", SCORES)

case("Input", "input_param { shape { dim: 2 dim: 3 } }", learns=False)
case("Parameter", "parameter_param { shape { dim: 2 dim: 3 } }")
case("DummyData", "dummy_data_param { shape { dim: 3 } data_filler { value: 7 } }", learns=False)
case("HDF5Output", 'hdf5_output_param { file_name: "out.h5" }', SCORES, LABELS, tops=0, learns=False)
for kind, settings in {
    "Data": f'data_param {{ source: "lmdb" backend: LMDB {BATCHES} }} {TRANSFORM}',
    "HDF5Data": f'hdf5_data_param {{ source: "hdf5.txt" {BATCHES} }}',
    "ImageData": f'image_data_param {{ source: "images.txt" {BATCHES} }} {TRANSFORM}',
    "MemoryData": f"memory_data_param {{ channels: 1 height: 2 width: 2 {BATCHES} }}",
    "WindowData": f'window_data_param {{ source: "windows.txt" fg_fraction: 0.5 {BATCHES} }} {UNSCALED}',
}.items():
    case(kind, settings, tops=2, learns=False, phase="TEST")

for kind in ("ConvolutionDepthwise", "DepthwiseConvolution"):
    grouped = "Convolution", f"convolution_param {{ num_output: 4 group: 4 {WINDOW} }}"
    case(kind, f"convolution_param {{ {WINDOW} }}", IMAGE, like=grouped)
volume = "Convolution", "convolution_param { num_output: 2 kernel_size: 2 }"
case("NdConvolution", "convolution_param { num_output: 2 kernel_shape { dim: [2, 2, 2] } }", (1, *IMAGE), like=volume)
plane = "Pooling", "pooling_param { kernel_h: 3 kernel_w: 2 }"
case("NdPooling", "pooling_param { kernel_shape { dim: [3, 2] } }", IMAGE, like=plane)

FIXED = 'lr_policy: "fixed"'
SOLVERS = {
    "SGD": f"momentum: 0.9 {FIXED}",
    "Nesterov": f"momentum: 0.9 {FIXED}",
    "AdaGrad": f"delta: 0.01 {FIXED}",
    "RMSProp": f"rms_decay: 0.9 delta: 0.01 {FIXED}",
    "AdaDelta": f"momentum: 0.9 delta: 0.01 {FIXED}",
    "Adam": f"momentum: 0.8 momentum2: 0.9 delta: 0.01 {FIXED}",
    "SGD-clipped": f'momentum: 0.5 iter_size: 2 clip_gradients: 0.5 regularization_type: "L1" {FIXED}',
    "SGD-step": 'lr_policy: "step" gamma: 0.5 stepsize: 2',
    "SGD-multistep": 'lr_policy: "multistep" gamma: 0.5 stepvalue: 1 stepvalue: 4',
    "SGD-exp": 'lr_policy: "exp" gamma: 0.7',
    "SGD-inv": 'lr_policy: "inv" gamma: 0.5 power: 0.75',
    "SGD-poly": 'lr_policy: "poly" power: 2',
    "SGD-sigmoid": 'lr_policy: "sigmoid" gamma: -1 stepsize: 3',
}


def draw(random, blobs):
    for blob in blobs:
        blob.data[...] = random.uniform(-1, 1, blob.data.shape)


def layer(kind, name, bottoms, tops, settings):
    ports = [f'bottom: "{each}"' for each in bottoms] + [f'top: "{each}"' for each in tops]
    return f'layer {{ type: "{kind}" name: "{name}" {" ".join(ports)} {settings} }}\n'


def source(name, bottom):
    fixed = isinstance(bottom, list)
    dims = " ".join(f"dim: {extent}" for extent in (np.shape(bottom) if fixed else bottom))
    if fixed:
        return layer("Input", name, [], [name], f"input_param {{ shape {{ {dims} }} }}")
    # Power copies. Caffe's Parameter would miss the gradient of a layer that replaces its bottom's, as Flatten does.
    learned = layer("Parameter", name, [], [f"own {name}"], f"parameter_param {{ shape {{ {dims} }} }}")
    return learned + layer("Power", f"copy of {name}", [f"own {name}"], [name], "")


def run_layer(caffe, name):
    """The tops of a second pass, the layer's blobs after it, and the gradients of its loss or of sum (top + 0.5)²."""
    kind, settings, bottoms, count, learns, phase, like = LAYERS[name]
    kind, settings = like if like and caffe.__name__ == "caffe" else (kind, settings)
    inputs, tops = [f"x{k}" for k in range(len(bottoms))], [f"y{k}" for k in range(count)]
    text = "".join(map(source, inputs, bottoms)) + layer(kind, "it", inputs, tops, settings)
    for top in tops if learns and not kind.endswith("Loss") else ():
        text += layer("Power", f"{top}²", [top], [f"{top}²"], "loss_weight: 1 power_param { power: 2 shift: 0.5 }")
    Path("net.prototxt").write_bytes(text.encode())
    net, random = caffe.Net("net.prototxt", getattr(caffe, phase)), np.random.RandomState(0)
    draw(random, [blob for blobs in net.params.values() for blob in blobs])
    if kind == "BatchNorm":
        net.params["it"][2].data[...] = 2
    if kind == "MemoryData":
        net.set_input_arrays(random.rand(4, 1, 2, 2).astype(np.float32), np.arange(4, dtype=np.float32))
    for each, bottom in zip(inputs, bottoms):  # noqa: B905
        if isinstance(bottom, list):
            net.blobs[each].data[...] = bottom
    for _ in range(1 if kind == "HDF5Output" else 2):  # Caffe writes only one batch.
        net.forward()
    results = {each: net.blobs[each].data.copy() for each in tops or inputs}
    if kind == "BatchNorm":
        results.update({f"statistic {k}": blob.data.copy() for k, blob in enumerate(net.params["it"])})
    if learns:
        net.backward()
        for each, blobs in net.params.items():
            results.update({f"gradient of {each} {k}": blob.diff.copy() for k, blob in enumerate(blobs)})
    if kind == "HDF5Output":
        import h5py

        getattr(net, "close", lambda: None)()
        del net  # Caffe closes the file with the net.
        with h5py.File("out.h5", "r") as file:
            results = {key: file[key][()] for key in file}
    return results


def run_solver(caffe, name):
    """The weights of a small regression after each of five updates."""
    linear = "inner_product_param { num_output: 2 } param { decay_mult: 2 } param { lr_mult: 2 decay_mult: 0 }"
    Path("net.prototxt").write_text(
        source("x", np.zeros((4, 3)).tolist())
        + source("target", np.zeros((4, 2)).tolist())
        + layer("InnerProduct", "fc", ["x"], ["fc"], linear)
        + layer("EuclideanLoss", "loss", ["fc", "target"], ["loss"], "")
    )
    common = 'net: "net.prototxt" base_lr: 0.1 weight_decay: 0.05 max_iter: 6 solver_mode: CPU'
    Path("solver.prototxt").write_text(f'{common} type: "{name.partition("-")[0]}" {SOLVERS[name]}')
    solver, random, weights = caffe.get_solver("solver.prototxt"), np.random.RandomState(0), []
    draw(random, solver.net.params["fc"])
    for _ in range(5):
        draw(random, [solver.net.blobs["x"], solver.net.blobs["target"]])
        solver.step(1)
        weights.append(np.concatenate([blob.data.ravel() for blob in solver.net.params["fc"]]))
    return {"weights": np.array(weights)}


def write_data():
    """The files that the data layers and the Python layer read. Only demitasse's Python runs this."""
    import h5py
    import lmdb
    from PIL import Image

    from demitasse.io import array_to_datum

    images = np.random.RandomState(0).randint(0, 256, (3, 6, 5, 3)).astype(np.uint8)
    with lmdb.open("lmdb") as database, database.begin(write=True) as transaction:
        for k, image in enumerate(images):
            transaction.put(b"%d" % k, array_to_datum(image.transpose(2, 0, 1), k).SerializeToString())
            Image.fromarray(image).save(f"{k}.png")
    with h5py.File("data.h5", "w") as file:
        file["y0"], file["y1"] = images[:, 0].astype(np.float32), np.arange(3, dtype=np.float32)
    Path("hdf5.txt").write_text("data.h5\n")
    Path("images.txt").write_text("0.png 2\n1.png 0\n2.png 1\n")
    Path("windows.txt").write_text("# 0\n0.png\n3\n6\n5\n2\n2 0.9 0 1 2 3\n0 0.1 2 3 4 5\n")
    Path("tripling.py").write_text("""import sys

class Triple((sys.modules.get("demitasse") or sys.modules["caffe"]).Layer):
    def setup(self, bottom, top):
        pass
    def reshape(self, bottom, top):
        top[0].reshape(*bottom[0].shape)
    def forward(self, bottom, top):
        top[0].data[...] = 3 * bottom[0].data
    def backward(self, top, propagate_down, bottom):
        bottom[0].diff[...] = 3 * top[0].diff
""")


if __name__ == "__main__":
    import caffe

    sys.path.insert(0, ".")
    runs = {name: run(caffe, name) for run, names in ((run_layer, LAYERS), (run_solver, SOLVERS)) for name in names}
    np.savez_compressed(sys.argv[1], **{f"{name}:{key}": x for name in runs for key, x in runs[name].items()})
