import csv
import html
import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import geopandas as gpd
import numpy as np
import pytest
import shapely
from osgeo import ogr
from surveyed import with_fault

import pv_gis
from pv_gis.cli import main
from pv_gis.errors import LayerError, OptionError, OutputError
from pv_gis.report import write_report
from pv_gis.simulate.files import truth, write_thermal
from pv_gis.simulate.plant import make_plant

HOSTILE = '=1+1 <script>document.title="run"</script>]]></td><img src=x onerror="document.title=\'run\'"> & Süd'
KML = {"": "http://www.opengis.net/kml/2.2"}
HEALTHY = make_plant(240, seed=6, cols=20, fault_share=0)
# At 400 W: a string of 8 kW, a module of 0.4 kW, a substring of 0.133 kW and a cell of 0.02 kW.
FAULTS = {
    "S-T002-1-01": ((HEALTHY.table == 2) & (HEALTHY.tier == 1), "warm_string", 4),
    "F-T005-1-04": (np.arange(240) == 163, "warm_module", 5),
    "F-T004-1-11": (np.arange(240) == 130, "substring", 6),
    "F-T001-2-06": (np.arange(240) == 25, "hot_spot", 50),
}
LOSS_KW = 8 + 0.4 + 0.1333 + 0.02


def survey(folder, faults, bounds=None, **options):
    plant = HEALTHY
    for fault in faults:
        plant = with_fault(plant, *fault)
    thermal = write_thermal(plant, folder / "thermal.tif", 0.04, bounds, compress=None)
    pv_gis.inspect_plant(thermal, output=folder / "plant.gpkg", module_watts=400, **options)
    return folder / "plant.gpkg"


@pytest.fixture(scope="module")
def inspected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    wiring = truth(HEALTHY).assign(inverter=np.where(HEALTHY.table > 3, "South", "North"))
    wiring.dissolve("table")[["inverter", "geometry"]].to_file(folder / "wiring.gpkg", index=False)
    conditions = {"site": HOSTILE, "inspector": "QA", "wind": 0, "air_temperature": -3.5, "irradiance": 550}
    return survey(folder, FAULTS.values(), strings=folder / "wiring.gpkg", **conditions)


@pytest.fixture
def plant(inspected, tmp_path):
    return shutil.copy(inspected, tmp_path / "plant.gpkg")


def edit(path, finding_id=None, shape=None, **values):
    """Change or add a finding through GDAL, as QGIS does."""
    ogr.UseExceptions()
    with ogr.Open(str(path), 1) as file:
        layer = file.GetLayer("findings")
        layer.SetAttributeFilter(f"finding_id = '{finding_id}'")
        feature = layer.GetNextFeature() if finding_id else ogr.Feature(layer.GetLayerDefn())
        for name, value in values.items():
            feature[name.rstrip("_")] = value
        if shape:
            feature.SetGeometry(ogr.CreateGeometryFromWkb(shapely.multipolygons([shape]).wkb))
        (layer.SetFeature if finding_id else layer.CreateFeature)(feature)
        layer.ResetReading()


def log(path, statement):
    with ogr.Open(str(path), 1) as file:
        file.ExecuteSQL(statement)


def seen_in_rgb_alone(path, finding_id, kind):
    """Rewrite what the survey saw of a finding."""
    heat = "delta_t_k, delta_t_norm_k, cell_delta_t_k, t_max_c, thermal_class, substrings"
    log(
        path,
        f"UPDATE sightings SET (source, detected_class, fault_class, {heat})"
        f" = ('rgb', '{kind}', '{kind}'{', NULL' * 6})"
        f" WHERE finding_key = (SELECT finding_key FROM findings WHERE finding_id = '{finding_id}')",
    )
    write_report(path, path.with_suffix(".csv"))


def rows_of(plant, key="finding_id", **options):
    write_report(plant, plant.with_suffix(".csv"), **options)
    with plant.with_suffix(".csv").open(encoding="utf-8-sig", newline="") as file:
        return {row[key]: row for row in csv.DictReader(file)}


def page_of(plant):
    write_report(plant, plant.with_suffix(".html"))
    return plant.with_suffix(".html")


def text_of(page, section):
    part = re.search(f'<section id="{section}".*?</section>', page.read_text("utf-8"), re.DOTALL)
    return part and " ".join(html.unescape(re.sub("<[^>]*>", " ", part[0])).split())


def chromium(page, *arguments):
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program:
        pytest.skip("Chromium is not installed")
    settings = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    command = [program, *settings, f"--user-data-dir={page.parent / 'profile'}", *arguments, page.as_uri()]
    return subprocess.run(command, capture_output=True, check=True, timeout=300).stdout.decode()


def test_report_works_in_chromium_and_users_text_stays_text(plant):
    edit(plant, "F-T005-1-04", note=HOSTILE)
    page = page_of(plant)
    assert not re.search(r"(src|href)=\"(?!data:|#)|url\(|@import", page.read_text("utf-8"))
    probe = """<script>onload = () => {
      const all = (selector) => [...document.querySelectorAll(selector)];
      const shown = () => all("#findings tbody tr").filter((row) => row.offsetHeight);
      const ids = () => shown().map((row) => row.querySelector("small").textContent);
      const seen = {first: ids(), title: document.title, scripts: document.scripts.length};
      seen.texts = all("h1, q, #total-loss").map((node) => node.textContent);
      seen.widths = all("img").map((image) => image.naturalWidth);
      all("#findings th")[4].click(); seen.warmest = ids();
      all("#findings th")[4].click(); seen.coolest = ids();
      all("#findings th")[2].click(); seen.walk = ids();
      filter.value = "SUBSTRING t004"; filter.dispatchEvent(new Event("input")); seen.filtered = ids();
      document.body.textContent = JSON.stringify(seen);
    }</script>"""
    page.write_text(page.read_text("utf-8").replace("</body>", probe + "</body>"), "utf-8")
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", chromium(page, "--dump-dom"), re.DOTALL)[1]))
    assert seen["texts"] == [HOSTILE, f"{LOSS_KW:.2f} kW", HOSTILE]
    assert seen["title"].startswith(HOSTILE) and seen["scripts"] == 2
    assert seen["widths"] == [160] * 4
    assert seen["first"][:2] == ["F-T001-2-06", "S-T002-1-01"]
    assert seen["coolest"] == list(FAULTS) == seen["warmest"][::-1]
    assert seen["walk"] == sorted(FAULTS, key=lambda name: name[2:])
    assert seen["filtered"] == ["F-T004-1-11"]


def test_report_prints_every_finding_with_its_picture(plant):
    if not shutil.which("pdftotext"):
        pytest.skip("Poppler is not installed")
    pdf = plant.with_suffix(".pdf")
    chromium(page_of(plant), f"--print-to-pdf={pdf}")
    text = subprocess.check_output(["pdftotext", pdf, "-"], encoding="utf-8")
    assert all(words in text for words in (*FAULTS, "Signature", "Loss by inverter"))
    assert "Click a heading" not in text
    assert subprocess.check_output(["pdfimages", "-list", pdf], text=True).count("jpeg") == 4


def test_report_gives_conditions_shortfalls_and_loss_by_inverter(plant):
    page = page_of(plant)
    assert "Camera not given Irradiance 550 W/m² Wind 0 m/s Air temperature -3.5 °C" in text_of(page, "conditions")
    limits = text_of(page, "limits")
    assert all(words in limits for words in ("550 W/m², is below", "4.0 cm a pixel, is coarser", "No RGB raster"))
    assert "North 2 1 1 21 8.02 16.7 % South 2 2 2 0.53 1.1 %" in text_of(page, "inverters")
    assert "100.0 % covered" in text_of(page, "summary")
    assert text_of(page, "changes") is None


@pytest.mark.parametrize("change", [{"verdict": "rejected"}, {"class_": "normal"}])
def test_rejected_finding_leaves_every_total(plant, change):
    edit(plant, "S-T002-1-01", **change)
    counts = write_report(plant, plant.with_suffix(".kml")).counts
    assert counts == {"findings": 3, "safety_findings": 1, "loss_kw": pytest.approx(LOSS_KW - 8, abs=1e-3)}
    assert text_of(page_of(plant), "summary").startswith("0.55 kW")
    assert len(rows_of(plant)) == 3
    for suffix in (".html", ".kml", ".csv"):
        assert "T002-1-01" not in plant.with_suffix(suffix).read_text("utf-8")
    modules = rows_of(plant, "panel_id", modules=True)
    assert len(modules) == 240
    assert modules["T002-1-07"]["finding_verdict"] == "rejected"


def test_grades_follow_the_users_class_and_verdict_but_not_over_typed_values(plant):
    edit(plant, "F-T004-1-11", class_="warm_module")
    edit(plant, "F-T005-1-04", class_="substring", coa=3, loss_kw=0.25)
    for verdict, name in (("confirmed", "F-T001-2-06"), ("unsure", "S-T002-1-01")):
        seen_in_rgb_alone(plant, name, "glass_breakage")
        edit(plant, name, verdict=verdict)
    grades = {name: (row["coa"], row["loss_kw"]) for name, row in rows_of(plant).items()}
    assert [grades[name] for name in FAULTS] == [("", ""), ("3", "0.25"), ("2", "0.4"), ("3", "")]
    assert "2 safety matters (CoA 3); 1 finding is not graded" in text_of(page_of(plant), "summary")


def test_added_findings_get_an_address_and_a_grade(plant):
    outlines = shapely.polygons(HEALTHY.corners)
    edit(plant, shape=outlines[205].centroid.buffer(0.1), class_="warm_module")
    edit(plant, shape=shapely.union_all(outlines[220:230]).envelope.buffer(0.1), class_="warm_string", source="user")
    edit(plant, panel_id="T003-1-02", class_="substring")
    edit(plant, note="Fence is down")
    rows = rows_of(plant)
    assert [(rows[f"U-{n}"]["panel_id"], rows[f"U-{n}"]["loss_kw"]) for n in range(1, 5)] == [
        ("T006-1-06", "0.4"),
        ("", "4.0"),
        ("T003-1-02", "0.1333"),
        ("", ""),
    ]
    assert "Fence is down" in text_of(page_of(plant), "list")
    write_report(plant, plant.with_suffix(".kml"))
    assert len(ElementTree.parse(plant.with_suffix(".kml")).findall(".//Placemark", KML)) == 7


def test_table_drawn_over_a_warm_string_loses_no_more_than_its_power(plant):
    table = shapely.union_all(shapely.polygons(HEALTHY.corners[HEALTHY.table == 2])).envelope
    edit(plant, shape=table, class_="warm_string")
    drawn = rows_of(plant)["U-1"]
    assert (drawn["extent"], drawn["verdict"], drawn["loss_kw"]) == ("T002-1-01 to T002-2-20", "confirmed", "8.0")
    modules = rows_of(plant, "panel_id", modules=True)
    assert [modules[name]["finding_id"] for name in ("T002-1-07", "T002-2-07", "T003-1-01")] == [
        "S-T002-1-01",
        "U-1",
        "",
    ]
    edit(plant, "S-T002-1-01", verdict="rejected")
    assert rows_of(plant)["U-1"]["loss_kw"] == "16.0"
    assert rows_of(plant, "panel_id", modules=True)["T002-1-07"]["finding_verdict"] == "confirmed"


def test_reclassified_finding_from_rgb_alone_is_graded(plant):
    seen_in_rgb_alone(plant, "F-T004-1-11", "burn_marks")
    edit(plant, "F-T004-1-11", class_="warm_module")
    row = rows_of(plant)["F-T004-1-11"]
    assert (row["coa"], row["loss_kw"], row["action"][:12]) == ("2", "0.4", "Open circuit")


def test_limits_are_worded_for_the_client(plant):
    warning = "a.tif is read as white-hot. If dark means warm in a.tif, give --unit black-hot."
    log(plant, f"UPDATE runs SET warnings = '{json.dumps([warning])}', survey_time = '2026-06-21T12:30:00'")
    log(plant, "UPDATE observations SET fault_note = 'Possibly ' || fid || ', but the view is bad.' WHERE fid <= 24")
    page = page_of(plant)
    assert "24 of 240 modules have no RGB class. The view is bad. a.tif is read as white-hot. Losses" in text_of(
        page, "limits"
    )
    assert "Time of flight 2026-06-21 12:30 Camera" in text_of(page, "conditions")


@pytest.mark.parametrize("note", [HOSTILE, "+1", "-1", "@SUM(A1)", "\t=1", " =1", "=a\x0b\r\n=b"])
def test_users_text_stays_text_in_csv_and_kml(plant, note):
    edit(plant, "F-T005-1-04", note=note)
    row = rows_of(plant)["F-T005-1-04"]
    assert (row["note"], row["site"]) == ("'" + note, "'" + HOSTILE)
    write_report(plant, plant.with_suffix(".kml"))
    document = ElementTree.parse(plant.with_suffix(".kml"))
    assert document.findtext("Document/name", namespaces=KML) == HOSTILE
    descriptions = "".join(node.text for node in document.iterfind(".//description", KML))
    assert set(re.findall("<[^>]*>", descriptions)) == {"<br>"}
    assert f"Note: {note[:2]}" in html.unescape(descriptions)


def test_kml_leads_to_the_module(plant):
    write_report(plant, plant.with_suffix(".kml"))
    mark = gpd.read_file(plant.with_suffix(".kml"), layer="Safety matter (CoA 3)").to_crs(32633).geometry.item()
    assert mark.distance(shapely.Point(HEALTHY.corners[25].mean(axis=0))) < 0.1


def test_second_survey_reports_the_change_and_the_share_covered(plant):
    west, _, east, north = HEALTHY.bounds
    seen = HEALTHY.corners[..., 1].min(axis=1) > HEALTHY.corners[163, :, 1].max()
    faults = [FAULTS["F-T001-2-06"], (np.arange(240) == 9, "warm_module", 4)]
    south = HEALTHY.corners[seen, :, 1].min() - 1.5
    page = page_of(survey(plant.parent, faults, (west, south, east, north), irradiance=700))
    changes = re.findall(r"(New|Persisting|Worse|Resolved|Not observed) (\d+)", text_of(page, "changes"))
    assert [int(count) for _, count in changes] == [1, 1, 0, 1 + seen[130], 2 - seen[130]]
    assert f"{np.floor(1000 * seen.mean()) / 10} % covered" in text_of(page, "summary")
    assert "S-T002-1-01" not in text_of(page, "list")


def test_a_repair_is_reported_as_resolved_only_once(plant):
    edit(plant, "F-T005-1-04", status="repaired")
    for faults, resolved in (([FAULTS["F-T001-2-06"]], 3), ([], 1)):
        changes = text_of(page_of(survey(plant.parent, faults, irradiance=700)), "changes")
        assert re.search(r"Resolved (\d+)", changes)[1] == str(resolved)
    assert rows_of(plant)["F-T005-1-04"]["status"] == "repaired"


def test_inspecting_again_gives_the_reports_totals_and_ids(plant, inspected, capsys):
    edit(plant, "F-T004-1-11", class_="warm_module")
    for row in (200, 210):
        edit(plant, shape=shapely.Polygon(HEALTHY.corners[row]), class_="warm_module")
    before = rows_of(plant)
    arguments = ["--module-watts", "400", "--irradiance", "550", "-o", str(plant), "--json"]
    assert main(["inspect", str(inspected.with_name("thermal.tif")), *arguments]) == 0
    counts = json.loads(capsys.readouterr().out.splitlines()[-1])["counts"]
    assert counts["loss_kw"] == pytest.approx(LOSS_KW - 0.1333 + 3 * 0.4, abs=0.002)
    assert set(rows_of(plant)) == set(before) == {*FAULTS, "U-1", "U-2"}


def test_finding_on_a_mistyped_module_is_pointed_out(plant):
    edit(plant, panel_id="T099-1-01", class_="hot_spot")
    assert "1 of the findings have no outline" in text_of(page_of(plant), "limits")


def test_plant_without_modules_has_a_report(tmp_path):
    thermal = write_thermal(HEALTHY[:0], tmp_path / "ground.tif", 0.08, compress=None)
    pv_gis.inspect_plant(thermal, output=tmp_path / "plant.gpkg")
    assert "No findings." in text_of(page_of(tmp_path / "plant.gpkg"), "list")
    assert rows_of(tmp_path / "plant.gpkg") == {}
    assert write_report(tmp_path / "plant.gpkg", tmp_path / "a.kml").counts["findings"] == 0


def test_bad_input_is_refused_and_writes_nothing(plant, tmp_path):
    with pytest.raises(OptionError, match="--modules"):
        write_report(plant, tmp_path / "a.html", modules=True)
    with pytest.raises(OutputError, match="no folder"):
        write_report(plant, tmp_path / "absent" / "a.html")
    with pytest.raises(LayerError, match="does not exist"):
        write_report(tmp_path / "absent.gpkg", tmp_path / "a.html")
    assert list(tmp_path.iterdir()) == [plant]
