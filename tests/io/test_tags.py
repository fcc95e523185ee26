import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from PIL.ExifTags import Base

from navmatch import read_tags

PX_PER_35_MM = 500 / 43.267  # of a frame of 400 x 300
DOWN = {"GimbalYawDegree": "+30.0", "GimbalPitchDegree": "-90.0", "GimbalRollDegree": "0"}
DEWARP = "2020-01-01;1400,1410,8,-4,-0.2,0.05,0.001,0.002,0"


def attributes(prefix, **values):
    return " ".join(f'{prefix}:{name}="{value}"' for name, value in values.items())


def dji(**values):
    return attributes("drone-dji", **values)


def angles(prior):
    return prior.heading_deg, prior.pitch_deg, prior.roll_deg


@pytest.fixture(scope="module")
def tagged(tmp_path_factory):
    path = tmp_path_factory.mktemp("tags") / "frame.jpg"

    def write_and_read(xmp="", size=(400, 300), orientation=1, **camera_tags):
        exif = Image.Exif()
        exif[Base.Orientation] = orientation
        exif.get_ifd(0x8769).update({Base[name]: value for name, value in camera_tags.items()})
        exif.get_ifd(0x8825).update({1: "S", 2: (33.0, 30.0, 0.0), 3: "E", 4: (18.0, 15.0, 0.0)})
        Image.new("L", size).save(path, exif=exif, xmp=xmp.encode())
        return read_tags(path)

    return write_and_read


def test_dji_tags_give_priors_but_never_the_position(tagged):
    xmp = f"<d {dji(**DOWN | {'GimbalRollDegree': 180})}><drone-dji:RelativeAltitude>+40.1</drone-dji:RelativeAltitude>"
    tags = tagged(xmp, FocalLengthIn35mmFilm=24)
    assert (*angles(tags.prior), tags.prior.above_takeoff_m) == pytest.approx((210, 0, 0, 40.1), abs=1e-6)
    assert (tags.camera.focal_px, tags.camera.focal_error) == pytest.approx((24 * PX_PER_35_MM, 0.05), rel=1e-3)
    assert (tags.prior.lat, tags.lat_lon) == (None, (-33.5, 18.25))


def test_tags_that_make_no_sense_are_left_out(tagged):
    xmp = dji(GimbalYawDegree=1, GimbalPitchDegree="+1.2", GimbalRollDegree=0, RelativeAltitude="nan")
    assert tagged(xmp).prior.from_tags == ()


@pytest.mark.parametrize(
    ("xmp", "expected", "airframe_deg"),
    [
        (dji(GimbalPitchDegree=-30), (None, 60, None), None),
        (dji(GimbalPitchDegree=-60, GimbalRollDegree=0, FlightYawDegree=-10), (350, 30, 0), 350),
        (attributes("drone", GimbalYawDegree=20, GimbalPitchDegree=-70, FlightYawDegree=25), (20, 20, None), 25),
        (attributes("drone-parrot", CameraYawDegree=9, CameraPitchDegree=-80, DroneYawDegree=7), (9, 10, None), 7),
        (attributes("Camera", Yaw=35, Pitch=20, Roll="-6/2"), (35, 20, -3), None),
    ],
)
def test_each_makers_angles_whole_or_in_part(tagged, xmp, expected, airframe_deg):
    prior = tagged(xmp).prior
    assert angles(prior) == pytest.approx(expected, abs=1e-6)
    assert (prior.gimballed, prior.airframe_heading_deg) == (True, airframe_deg)


def test_digital_zoom_lengthens_every_focal_length(tagged):
    nominal = tagged(FocalLengthIn35mmFilm=24, DigitalZoomRatio=2).camera
    assert nominal.focal_px == pytest.approx(48 * PX_PER_35_MM, rel=1e-3)
    assert np.exp(2 * nominal.focal_error) == pytest.approx(2)  # some makers count the zoom in
    for equivalent_mm in (24, 48):
        stated = tagged(dji(CalibratedFocalLength=280), FocalLengthIn35mmFilm=equivalent_mm, DigitalZoomRatio=2).camera
        assert (stated.focal_px, stated.focal_error) == pytest.approx((560, 0.02))


@pytest.mark.parametrize(
    ("xmp", "exif"),
    [
        (dji(DewarpData=DEWARP), {"ExifImageWidth": 1600, "ExifImageHeight": 1200}),
        (dji(DewarpData=DEWARP, CalibratedOpticalCenterX=800), {"ExifImageWidth": 400, "ExifImageHeight": 300}),
        (dji(DewarpData=DEWARP, CalibratedOpticalCenterX=800), {"ExifImageWidth": 800, "ExifImageHeight": 600}),
    ],
)
def test_a_resized_frame_scales_its_old_calibration(tagged, xmp, exif):
    camera = tagged(xmp, **exif).camera
    assert camera.matrix[:2] == pytest.approx(np.array([[350, 0, 201.5], [0, 352.5, 148.5]]))
    assert (camera.distortion[0], camera.focal_error) == (-0.2, 0.01)


def test_a_length_in_pixels_of_an_unknown_size_gives_way_to_the_equivalent(tagged):
    plane = {"FocalLength": 8.8, "FocalPlaneXResolution": 415, "FocalPlaneResolutionUnit": 4}
    camera = tagged(dji(CalibratedFocalLength=3666), FocalLengthIn35mmFilm=24, ExifImageWidth=400, **plane).camera
    assert camera.focal_px == pytest.approx(24 * PX_PER_35_MM, rel=1e-3)


def test_a_cropped_frame_keeps_its_focal_length_and_doubts_its_centre(tagged):
    camera = tagged(size=(280, 280), FocalLengthIn35mmFilm=24, ExifImageWidth=400, ExifImageHeight=300).camera
    assert camera.focal_px == pytest.approx(24 * PX_PER_35_MM, rel=1e-3)
    assert camera.matrix[:2, 2] == pytest.approx([139.5, 139.5])
    assert 2 * camera.centre_error * camera.focal_px == pytest.approx(60)


def test_pixels_turned_with_no_record_of_it_lose_their_angles(tagged):
    tags = tagged(dji(**DOWN), (300, 400), FocalLengthIn35mmFilm=24, ExifImageWidth=400, ExifImageHeight=300)
    assert angles(tags.prior) == (None, None, None)
    assert tags.camera.focal_px == pytest.approx(24 * PX_PER_35_MM, rel=1e-3)


def test_exif_rotation_turns_the_lens_and_the_angles(tagged):
    tags = tagged(dji(**DOWN | {"GimbalPitchDegree": -70}, DewarpData=DEWARP), (1600, 1200), orientation=6)
    assert angles(tags.prior) == pytest.approx((300, 0, -20), abs=1e-6)
    assert (tags.camera.size, tags.camera.mount_deg) == ((1200, 1600), (0, 0, 0))
    assert tags.camera.matrix[:2] == pytest.approx(np.array([[1410, 0, 603.5], [0, 1400, 807.5]]))


def test_pix4ds_lens_models(tagged):
    plane = {"FocalPlaneXResolution": 100, "FocalPlaneResolutionUnit": 4}
    items = "".join(f"\n <rdf:li>{value}</rdf:li>" for value in (-0.1, 0.2, -0.15, 0.001, 0.002))
    xmp = attributes("Camera", PrincipalPoint="2.1,1.4", PerspectiveFocalLength=4.5)
    camera = tagged(f"{xmp}><Camera:PerspectiveDistortion>\n<rdf:Seq>{items}</rdf:Seq>", **plane).camera
    assert camera.matrix[:2] == pytest.approx(np.array([[450, 0, 209.5], [0, 450, 139.5]]))
    assert camera.distortion == (-0.1, 0.2, 0.001, 0.002, -0.15)

    xmp = attributes("Camera", FisheyeAffineMatrix="500,0,0,500", FisheyePolynomial="0,1,0.01,-0.14")
    ((x, _),) = tagged(xmp, **plane).camera.pixels(np.array([[0, np.tan(np.pi / 6), 1]]))
    assert x - 199.5 == pytest.approx(500 * (1 / 3 + 0.01 / 9 - 0.14 / 27), abs=0.05)


@pytest.mark.parametrize(("make", "roll_deg"), [("A maker", 4), ("senseFly", None)])
def test_a_tiffs_tags(tmp_path, make, roll_deg):
    tiffinfo = {Base.Make: make, Base.XMLPacket: attributes("Camera", Yaw=35, Pitch=20, Roll=4).encode()}
    Image.new("L", (40, 30)).save(tmp_path / "band.tif", tiffinfo=tiffinfo)
    assert angles(read_tags(tmp_path / "band.tif").prior) == (35, 20, roll_deg)


WORDS = st.sampled_from(["0", "-90", "1e308", "-1e-300", "nan", "1/0", "x", "400", "35", "", "90", "360"])
NAMES = [
    *(f"drone-dji:{name}" for name in (*DOWN, "DewarpData", "CalibratedFocalLength", "CalibratedOpticalCenterX")),
    *(f"Camera:{name}" for name in ("Yaw", "Pitch", "Roll", "PrincipalPoint", "PerspectiveFocalLength")),
    *(f"Camera:{name}" for name in ("PerspectiveDistortion", "FisheyeAffineMatrix", "FisheyePolynomial")),
]
EXIF = ["ExifImageWidth", "ExifImageHeight", "FocalLengthIn35mmFilm", "DigitalZoomRatio", "FocalPlaneXResolution"]


@given(
    st.dictionaries(st.sampled_from(NAMES), st.one_of(WORDS, st.lists(WORDS, max_size=9).map(",".join))),
    st.dictionaries(st.sampled_from(EXIF), st.sampled_from([0, 1, 9, 35, 400, 65535])),
    st.integers(0, 9),
)
def test_any_tags_give_a_camera_for_the_upright_frame_or_none(tagged, xmp, exif, orientation):
    camera = tagged(" ".join(f'{name}="{value}"' for name, value in xmp.items()), (40, 30), orientation, **exif).camera
    assert camera is None or camera.size == ((30, 40) if 5 <= orientation <= 8 else (40, 30))
