"""The dashboard, in headless Chromium."""

import csv
import json
from xml.etree import ElementTree

import pytest
from http_client import DIAGRAM, SWEEP
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select
from server_fixture import make_probe_study, wait_until

NAMES = ['<img src=x onerror="alert(1)">', "=1+1 `echo tick` 'a' ${b} &lt;"]


@pytest.fixture(scope="module")
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = "/usr/bin/chromium"
    # Chromium's own sandbox does not start for root, as in a container.
    for argument in ("headless", "no-sandbox", "disable-dev-shm-usage", "window-size=1280,900"):
        options.add_argument(f"--{argument}")
    options.add_argument("--no-proxy-server")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService("/usr/bin/chromedriver")) as driver:
        driver.implicitly_wait(60)
        yield driver


class Page:
    def __init__(self, driver, server):
        self.driver, self.server = driver, server
        driver.get(server.announcement["http"])

    def find_element(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def get_texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return self.driver.execute_script(script, selector)

    def wait_for_text(self, text, selector="main"):
        wait_until(lambda: any(text in found for found in self.get_texts(selector)))

    def click_element(self, text, selector="a, button"):
        """Finds and clicks in one script, since live parts of the page are replaced at any time."""
        script = """const found = [...document.querySelectorAll(arguments[1])]
                      .find((element) => element.textContent === arguments[0]);
                    found?.click();
                    return Boolean(found);"""
        wait_until(lambda: self.driver.execute_script(script, text, selector))

    def log_in(self, token):
        self.find_element("#token").send_keys(token + "\n")

    def submit_study(self, text):
        self.click_element("Submit", "nav a")
        self.driver.execute_script(
            "arguments[0].value = arguments[1]", self.find_element("#study"), text
        )
        self.click_element("Submit", "button")

    def wait_for_image(self, figure):
        """The pixels of a figure, once it is displayed."""
        script = """const image = document.querySelector(`figure img[alt^="${arguments[0]} "]`);
                    if (!image) return null;
                    const canvas = document.createElement("canvas");
                    canvas.getContext("2d").drawImage(image, 0, 0, 300, 150);
                    return canvas.toDataURL();"""
        return wait_until(lambda: self.driver.execute_script(script, figure))

    def download_file(self, text, directory, extension):
        behaviour = {"behavior": "allow", "downloadPath": str(directory)}
        self.driver.execute_cdp_cmd("Browser.setDownloadBehavior", behaviour)
        self.click_element(text)
        return wait_until(lambda: next(directory.glob(f"*{extension}"), None))


@pytest.fixture
def page(chromium, serve):
    yield Page(chromium, serve())
    chromium.get("about:blank")
    # Refused requests are expected; script errors and violations of the content policy are not.
    assert [entry for entry in chromium.get_log("browser") if entry["source"] != "network"] == []


def test_a_study_is_submitted_watched_and_its_diagram_opened(page):
    page.log_in("wrong")
    page.wait_for_text("token", ".error")
    page.log_in(page.server.create_token("user1"))
    page.submit_study(DIAGRAM.replace("vary", "very"))
    page.wait_for_text("vary", ".error")

    page.server.call_rpc("Drain")
    page.submit_study(DIAGRAM)
    page.wait_for_text("queued", ".heading .badge")
    page.server.call_rpc("Drain", resume=True)
    page.wait_for_text("done", ".heading .badge")
    assert page.get_texts(".graph .name") == ["rates", "diagram"]
    page.wait_for_text("done", "#log")
    page.wait_for_text("B = 5", ".outcome td")

    page.click_element("Bifurcations")
    page.click_element("oscillator/diagram")
    page.wait_for_text("diagram", "h1")
    assert page.wait_for_image("diagram")
    page.wait_for_text("[bifurcations.diagram]", "pre")
    page.click_element("Log out")
    page.driver.refresh()
    page.wait_for_text("Log in")


def test_the_queue_is_live_and_only_the_owner_can_cancel(page):
    owner = page.server.create_token("user1")
    page.log_in(page.server.create_token("user2"))
    page.wait_for_text("Nothing is running")
    study = page.server.submit_study(make_probe_study("long", seconds=600), token=owner)
    page.wait_for_text("busy", ".badge")
    page.click_element("long")
    page.wait_for_text("running", ".heading .badge")
    assert "Cancel" not in page.get_texts("button")
    page.click_element("Log out")
    page.log_in(owner)
    page.click_element("Cancel")
    page.wait_for_text("Retry", "button")
    assert page.server.get_status(study).state == "cancelled"


def test_lists_are_filtered_and_paged(page):
    page.server.call_rpc("Drain")
    studies = [page.server.submit_study(make_probe_study(f"study{i}")) for i in range(52)]
    page.server.call_rpc("CancelStudy", ref=str(studies[7]))
    page.log_in(page.server.token)
    page.click_element("Studies")
    page.click_element("Older")
    wait_until(lambda: page.get_texts("td a") == ["study1", "study0"])
    Select(page.find_element("select")).select_by_visible_text("cancelled")
    wait_until(lambda: page.get_texts("td a") == ["study7"])


def test_sliders_choose_the_run_and_the_time(page, onset):
    onset.run_study(SWEEP)
    page.log_in(page.server.token)
    page.click_element("Datasets")
    page.click_element("sweep/runs")
    last = page.wait_for_image("frame")
    page.find_element("#frame").send_keys(webdriver.Keys.LEFT * 3)
    page.find_element("#run").send_keys(webdriver.Keys.RIGHT)
    page.wait_for_text("B = 4", "output")
    wait_until(lambda: page.wait_for_image("frame") != last)
    onset("plot", "sweep/runs", "-o", "expected.png", "--run", 1, "--frame", 5)
    saved = page.download_file("PNG", onset.directory / "saved", ".png")
    assert saved.read_bytes() == (onset.directory / "expected.png").read_bytes()


@pytest.mark.parametrize("name", NAMES)
def test_names_stay_text(page, onset, name):
    quoted = json.dumps(name)
    (onset.directory / f"{name}.csv").write_text("time,x\n0,1\n1,2\n")
    onset.env["ONSET_TOKEN"] = token = page.server.create_token(name)
    step = f'[import.{quoted}]\nfiles = ["*.csv"]\nchannel_names = [{quoted}]'
    onset.run_study(f"name = {quoted}\n{step}", "--server", page.server.address)

    page.log_in(token)
    page.wait_for_text(name, "#account")
    page.click_element(name)
    page.wait_for_text(name, "h1")
    page.wait_for_text(name, ".graph title")
    page.wait_for_text(name, "#log")
    page.wait_for_image("series")
    page.click_element(name, "td a")
    page.wait_for_text(f"{name}.csv", "td")
    page.wait_for_image("series")
    assert page.get_texts("main img:not(figure img)") == []

    with page.download_file("CSV", onset.directory / "saved", ".csv").open(newline="") as file:
        (row,) = csv.DictReader(file)
    assert row["file"] == ("'" if name.startswith("=") else "") + f"{name}.csv"
    drawing = ElementTree.parse(page.download_file("SVG", onset.directory / "saved", ".svg"))
    assert name in "".join(drawing.getroot().itertext())
