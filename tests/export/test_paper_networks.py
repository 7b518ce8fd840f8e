"""The dimensions, initial weights and export of the paper's six networks."""

import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf
from keras.src.legacy.saving import legacy_h5_format
from pytest import approx

from drowsyd.config.loader import load_config
from drowsyd.perception.model import load_model
from drowsyd.perception.onnx_session import OnnxSession
from drowsyd.perception.tracking.crop import normalize_pixels, resize_to_grey
from drowsyd.protocol.errors import ModelError
from drowsyd_export.conversion.graphs import infer_shapes
from drowsyd_export.conversion.lowering import lower_to_2d
from drowsyd_export.conversion.onnx_export import convert_to_onnx
from drowsyd_export.networks import inflation, paper
from drowsyd_export.paper.model_directory import wrap_keras_model, write_two_class_model
from drowsyd_export.settings import DEFAULT_WIDTHS, Architecture
from support.footage import DEMO, replay_images, sample_images

SIZE = 48


def get_small_architecture(name, frame_count=10):
    return Architecture(name, 0.25 if name in ("i3d", "inception2d") else 0.35, frame_count, SIZE)


def calibrate_batch_norms(model, x):
    """Fit the batch norms to `x`. With initial statistics, all outputs would be nearly 0."""
    for layer in paper.iterate_weighted_layers(model):
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
            layer.beta.assign(np.ones(layer.beta.shape))
    model(x, training=True)
    return model


def generate_noise(*shape):
    rng = np.random.default_rng(0)
    return (rng.random(shape) * rng.random((shape[0], *[1] * (len(shape) - 1)))).astype("f4")


def compute_features(model, x):
    return keras.Model(model.input, model.get_layer(paper.LOGITS_LAYER_NAME).input)(x).numpy()


def test_early_fusion_network_has_the_papers_dimensions():
    model = paper.build_network(Architecture("early", DEFAULT_WIDTHS["early"]))
    layers = ("Conv1", "expanded_conv_project")
    assert [model.get_layer(name).output.shape[1:] for name in layers] == [
        (5, 112, 112, 48),
        (1, 112, 112, 24),
    ]
    assert round(model.count_params(), -4) == 4_370_000


@pytest.fixture(scope="module")
def imagenet_file(tmp_path_factory):
    """Keras's MobileNetV2 with random weights, in the layout of the ImageNet weights file."""
    import h5py

    keras.utils.set_random_seed(0)
    network_2d = keras.applications.MobileNetV2((SIZE, SIZE, 3), 0.35, False, None, pooling="avg")
    calibrate_batch_norms(network_2d, generate_noise(16, SIZE, SIZE, 1).repeat(3, -1) * 2 - 1)
    path = tmp_path_factory.mktemp("imagenet") / "mobilenet_v2_0.35_224_no_top.h5"
    with h5py.File(path, "w") as file:
        legacy_h5_format.save_weights_to_hdf5_group(file, network_2d)
    return network_2d, path


@pytest.mark.parametrize(
    ("name", "frame_count"),
    [("early", 10), ("early", 7), ("late", 10), ("slow", 16), ("mobilenet2d", 10)],
)
def test_inflated_network_matches_the_2d_network_on_a_static_clip(imagenet_file, name, frame_count):
    (network_2d, path), shape, still = (
        imagenet_file,
        get_small_architecture(name, frame_count),
        generate_noise(3, SIZE, SIZE, 1),
    )
    model = paper.build_network(shape)
    inflation.load_inflated_weights(inflation.load_imagenet_weights(shape, path), model, path)
    expected = network_2d(still.repeat(3, -1) * 2 - 1).numpy()
    assert np.abs(expected[0] - expected[1]).max() > 0.1
    assert compute_features(model, still[:, None].repeat(frame_count, 1)) == approx(
        expected, abs=2e-3
    )


def test_imagenet_weights_of_another_width_are_rejected(imagenet_file):
    with pytest.raises(ModelError, match=r"no_top.h5: cannot be loaded as 2D weights of width 1"):
        inflation.load_imagenet_weights(Architecture("early", 1.0), imagenet_file[1])


@pytest.mark.slow(duration_s=5)
@pytest.mark.training
def test_i3d_is_inflated_from_a_tf_slim_checkpoint(tmp_path):
    stills = generate_noise(8, 1, SIZE, SIZE, 1).repeat(10, 1)
    network_2d, stored = (
        calibrate_batch_norms(paper.build_network(get_small_architecture("inception2d")), stills),
        {},
    )
    for name, weights in inflation.get_weights_by_layer(network_2d).items():
        scope = "InceptionV1/" + name.removesuffix("_BN").replace(".", "/")
        if name.endswith("_BN"):
            parts = zip(("beta", "moving_mean", "moving_variance"), weights[1:], strict=True)
            stored |= {f"{scope}/BatchNorm/{part}": value for part, value in parts}
        else:
            is_input_layer = weights[0].ndim == 4 and weights[0].shape[2] == 1
            stored[f"{scope}/weights"] = (
                weights[0].repeat(3, 2) / 3 if is_input_layer else weights[0]
            )
    assert "InceptionV1/Mixed_5b/Branch_2/Conv2d_0a_3x3/weights" in stored
    path, model = tmp_path / "inception_v1.ckpt", paper.build_network(get_small_architecture("i3d"))
    tf.raw_ops.Save(filename=str(path), tensor_names=list(stored), data=list(stored.values()))
    inflation.load_inflated_weights(
        inflation.load_imagenet_weights(get_small_architecture("i3d"), path), model, path
    )
    assert compute_features(model, stills) == approx(compute_features(network_2d, stills), abs=2e-3)


@pytest.mark.parametrize("name", DEFAULT_WIDTHS)
@pytest.mark.slow(duration_s=8)
@pytest.mark.training
def test_daemon_prediction_matches_keras(tmp_path, name):
    keras.utils.set_random_seed(1)
    frame_count = 8 if name == "slow" else 10
    images = sample_images(DEMO, 7.5, 7.5 + frame_count / 30)
    clip = normalize_pixels(np.stack([resize_to_grey(image, SIZE, SIZE) for image in images]))[
        None, ..., None
    ]
    model = paper.build_network(get_small_architecture(name, frame_count))
    calibrate_batch_norms(
        model, np.concatenate([clip, clip[:, ::-1, ::-1], generate_noise(14, *clip.shape[1:])])
    )
    write_two_class_model(wrap_keras_model(model, tmp_path), tmp_path / "out", None, 0)
    config = load_config(None, str(tmp_path / "out"))
    last_observation = replay_images(images, load_model(config), 30, config)[-1].observation
    assert last_observation.signals == {"drowsy": approx(float(model(clip)[0, 1]), abs=1e-4)}
    assert (tmp_path / "out" / "encoder.onnx").exists() == (name == "late")


def test_lowering_preserves_the_output_of_a_third_party_network(tmp_path):
    layers = keras.layers
    clip = keras.Input((10, 15, 12, 1))
    x = layers.Conv3D(8, (3, 3, 2), (2, 1, 2), "same", activation="relu")(clip)
    x = layers.Add()([x, layers.Conv3D(8, 3, padding="same")(x)])
    x = layers.MaxPooling3D((3, 2, 2), (1, 2, 2), "same")(x)
    x = layers.Conv3D(4, 2)(layers.AveragePooling3D((2, 1, 1))(layers.Activation("tanh")(x)))
    model, sample = keras.Model(clip, x), generate_noise(1, 10, 15, 12, 1)
    lowered = lower_to_2d(convert_to_onnx(lambda x: {"y": model(x)}, "x", sample.shape[1:], "test"))
    onnx.save(lowered, tmp_path / "a.onnx")
    shapes = infer_shapes(lowered)
    assert {
        len(shapes[node.input[1]]) for node in lowered.graph.node if node.op_type == "Conv"
    } == {4}
    assert OnnxSession(tmp_path / "a.onnx").run(sample)[0] == approx(
        model(sample).numpy(), abs=1e-5
    )


def build_tiny_model(*head_layers):
    first = [keras.Input((10, 8, 8, 1)), keras.layers.Conv3D(4, 3), keras.layers.Flatten()]
    return keras.Sequential([*first, *head_layers])


def test_saved_model_is_exported(export, drowsyd, tmp_path):
    build_tiny_model(keras.layers.Dense(2, "softmax")).export(
        str(tmp_path / "saved"), verbose=False
    )
    assert export("export", tmp_path / "saved", tmp_path / "out")[0] == 0
    assert drowsyd("replay", "--model", tmp_path / "out", DEMO)[::2] == (0, "")
    assert "exists already" in export("export", tmp_path / "saved", tmp_path / "out")[2]


@pytest.mark.parametrize(
    ("write_model", "expected_message"),
    [
        (lambda path: path.write_text("hello"), "not a valid Keras model"),
        (lambda path: path.mkdir(), "not a SavedModel"),
        (
            lambda path: build_tiny_model(keras.layers.Dense(400, "softmax")).save(path),
            "to [N,400], not",
        ),
        (
            lambda path: build_tiny_model(
                keras.layers.Dense(2, "sigmoid", use_bias=False, kernel_initializer="ones")
            ).save(path),
            "end with a softmax",
        ),
    ],
)
def test_export_of_an_unusable_model_leaves_no_directory(
    export, tmp_path, write_model, expected_message
):
    keras.utils.set_random_seed(0)
    write_model(tmp_path / "a.keras")
    status, _, message = export("export", tmp_path / "a.keras", tmp_path / "out")
    assert status == 1
    assert expected_message in message
    assert [path.name for path in tmp_path.iterdir()] == ["a.keras"]
