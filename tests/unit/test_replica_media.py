"""The projectors in other types than F32, the committed images, and the trials that have them."""

import io

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps, JpegImagePlugin
from systemone_conformance.checks.trials.catalogue import trials_of
from systemone_conformance.checks.trials.trial import MEDIA
from systemone_fixtures.models.file import Encoded
from systemone_fixtures.models.replicas.files import replica_file
from systemone_fixtures.models.replicas.likeness import likeness_of
from systemone_fixtures.models.replicas.media import JPEGS, PHOTO, SCREENSHOT
from systemone_fixtures.models.replicas.pictures import FOLDER
from systemone_fixtures.models.replicas.projector_files import (
    BLIND,
    LIFE_SIZE,
    UNIFORM,
    altered,
    in_type,
    projector_file,
)
from systemone_fixtures.models.replicas.projectors import KIND_OF
from systemone_fixtures.models.replicas.projectors.storing import TYPES
from systemone_fixtures.models.replicas.recorded import record_id, recorded
from systemone_fixtures.models.replicas.replica import Replica

ONE_OF_EACH_KIND = sorted({kind: family for family, kind in KIND_OF.items()}.values())


def opened(sample):
    return Image.open(io.BytesIO(sample.data()))


def type_in(file, name):
    return file.tensors[name].weight_type if isinstance(file.tensors[name], Encoded) else "F32"


def media_trials(family, like=None):
    return {trial.name: trial for trial in trials_of(family, like=like).values() if trial.requirement == MEDIA}


@pytest.mark.parametrize("family", ONE_OF_EACH_KIND)
@pytest.mark.parametrize("weight_type", TYPES)
def test_every_type_holds_the_same_weights(family, weight_type):
    plain, typed = (projector_file(family, Replica(), which) for which in (LIFE_SIZE, in_type(weight_type)))
    assert typed.metadata == plain.metadata and list(typed.tensors) == list(plain.tensors)
    assert [name for name in plain.tensors if not np.array_equal(typed.values(name), plain.values(name))] == []
    assert type_in(typed, "mm.2.weight") == weight_type


def test_q8_0_blocks_have_several_factors_and_no_code_that_a_quantizer_avoids():
    blocks = projector_file("openjev", Replica(), in_type("Q8_0")).tensors["mm.0.weight"].data.reshape(-1, 34)
    assert len(np.unique(blocks[:, :2].copy().view("<f2"))) >= 3
    assert blocks[:, 2:].view(np.int8).min() >= -127


@pytest.mark.parametrize(
    ("family", "tensor", "types"),
    [
        ("openjev", "v.blk.0.attn_qkv.weight", "F16 BF16 Q8_0"),
        ("openjev", "v.blk.0.ffn_down.weight", "F16 BF16 F16"),
        ("openjev", "v.patch_embd.weight.1", "F16 F32 F32"),
        ("openjev", "v.position_embd.weight", "F32 F32 F32"),
        ("lfm2-d1", "mm.input_norm.weight", "F32 F32 F32"),
        ("lfm2-d1-omni", "a.blk.0.conv_pw1.weight", "F32 F32 F32"),
        ("lfm2-d1-omni", "a.blk.0.pos_bias_u", "F32 F32 F32"),
        ("lfm2-d1-omni", "a.blk.0.linear_pos.weight", "F16 BF16 Q8_0"),
        ("lfm3-d1", "v.patch_embd.weight", "F16 F16 F16"),
        ("lfm3-d1", "v.blk.0.conv2d_spatial.weight", "F32 F32 F32"),
        ("lfm3-d1-omni", "a.blk.0.conv_pw1.weight", "F16 BF16 Q8_0"),
        ("lfm3-d1-omni", "a.blk.0.conv_dw.weight", "F32 F32 F32"),
        ("lfm3-d1-omni", "a.conv1d.3.weight", "F32 F32 F32"),
    ],
)
def test_a_tensor_has_the_converters_type(family, tensor, types):
    assert [type_in(projector_file(family, Replica(), in_type(each)), tensor) for each in TYPES] == types.split()


def test_the_committed_images_are_what_their_names_say():
    samples = [*JPEGS, PHOTO, SCREENSHOT]
    assert {path.stem for path in FOLDER.iterdir()} == {sample.name for sample in samples}
    for sample in samples:
        image = opened(sample)
        assert sample.name.endswith("-{}x{}".format(*image.size)) and image.format.lower() == sample.file_format
    full, halved, uneven, progressive, grey, _ = map(opened, JPEGS)
    assert [JpegImagePlugin.get_sampling(each) for each in (full, halved, uneven)] == [0, 2, 2]
    assert "progressive" in progressive.info and "progressive" not in halved.info and grey.mode == "L"


def test_the_turned_jpeg_is_the_same_whether_or_not_it_is_turned():
    image = opened(JPEGS[-1])
    assert image.getexif()[ExifTags.Base.Orientation] == 6
    assert np.array_equal(ImageOps.exif_transpose(image), image)


@pytest.mark.parametrize("family", KIND_OF)
def test_all_that_a_trial_or_its_diagnosis_asks_is_recorded(family):
    """A request without a record would be passed over in silence."""
    for trial in media_trials(family).values():
        which, names = trial.setup.projector, [query.name for query in trial.queries()]
        for projector in (which, altered(which, BLIND), altered(which, UNIFORM)):
            assert {record_id(trial.replica, projector, name) for name in names} <= recorded(family).keys()


@pytest.mark.parametrize(
    ("own", "typed", "lacking"),
    [
        (["F32"], set(), ()),
        (["BF16"], {"bf16"}, ()),
        (["Q8_0", "F16"], {"q8_0", "f16"}, ()),
        (["Q4_K", "F16"], {"f16"}, ("Q4_K for a projector",)),
    ],
)
def test_the_trials_take_the_types_of_a_users_projector(own, typed, lacking):
    metadata = replica_file("openjev", Replica()).metadata | {"general.architecture": "qwen35"}
    like = likeness_of("openjev", metadata, ["F32"], own)
    on_a_cpu = {name for name, trial in media_trials("openjev", like).items() if not trial.for_gpus}
    assert on_a_cpu == {"images", "as-served", "jpeg", "screenshot", "many-patches", *typed}
    assert like.lacking == lacking
    assert not media_trials("openjev", likeness_of("openjev", metadata, ["F32"]))
