"""Chromium and Firefox as a phone shows a page, for the tests of the report and the explorer."""

import os
import re
import shutil

import numpy as np
import pytest

WIDTH, HEIGHT = 390, 844
QUIET = "gpu", "quic", "background-networking", "component-update", "sync", "dev-shm-usage"
QUIET_FIREFOX = {
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "dom.push.connection.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
}
# Lists the words that are split over two lines, leave the screen, or spill out of their cell.
MISPLACED_WORDS = r"""
const faults = [], texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
for (let node; (node = texts.nextNode()); ) {
  const parent = node.parentElement, range = new Range();
  if (!parent.checkVisibility() || parent.closest("svg, pre, option, #training")) continue;
  const cell = (parent.closest("td, th, .chance") ?? document.body).getBoundingClientRect();
  for (const word of node.data.matchAll(/[\w.%]+/g)) {
    range.setStart(node, word.index);
    range.setEnd(node, word.index + word[0].length);
    const boxes = [...range.getClientRects()].filter((box) => box.width);
    const split = boxes.some((box) => box.top !== boxes[0].top) && word[0].length <= arguments[0];
    const spilt = boxes.some((box) => box.right > Math.min(cell.right + 1, innerWidth));
    if (split || spilt) faults.push(word[0]);
  }
}
return faults;
"""


def on_path(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(
        f"{names[0]} is not on the PATH."
    )


def chromium(webdriver):
    options = webdriver.ChromeOptions()
    options.binary_location = on_path("chromium", "chromium-browser")
    options.arguments.extend(["--headless", "--no-first-run", *(f"--disable-{q}" for q in QUIET)])
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.enable_bidi = True
    return webdriver.Chrome(options, webdriver.ChromeService(on_path("chromedriver")))


def firefox(webdriver):
    options = webdriver.FirefoxOptions()
    options.binary_location = on_path("firefox", "firefox-esr")
    options.add_argument("--headless")
    options.preferences.update(QUIET_FIREFOX)
    options.enable_bidi = True
    return webdriver.Firefox(options, webdriver.FirefoxService(on_path("geckodriver")))


@pytest.fixture(scope="module", params=[chromium, firefox], ids=lambda start: start.__name__)
def browser(request):
    # Given the paths of the browser and its driver, Selenium downloads nothing.
    with request.param(pytest.importorskip("selenium.webdriver")) as driver:
        driver.errors = []
        driver.script.add_javascript_error_handler(driver.errors.append)
        yield driver


class Page:
    def __init__(self, browser, path, width=WIDTH):
        self.browser, self.width = browser, width
        # A window cannot be made as narrow as a phone, but its viewport can.
        browser.browsing_context.set_viewport(
            context=browser.current_window_handle, viewport={"width": width, "height": HEIGHT}
        )
        browser.get(path.resolve().as_uri())

    def press(self, control, *keys):
        from selenium.webdriver import Keys

        self.browser.find_element("id", control).send_keys(*(getattr(Keys, key) for key in keys))

    def type(self, key):
        """Press a key wherever the focus is, and return the element that has it afterwards."""
        from selenium.webdriver import ActionChains, Keys

        ActionChains(self.browser, duration=0).send_keys(getattr(Keys, key)).perform()
        return self.browser.switch_to.active_element

    def tab_stops(self):
        """Press Tab to the end of the page. Name each stop, and check that it is in sight."""
        script = """const e = document.activeElement, box = e.getClientRects()[0];
            const y = (Math.max(box.top, 0) + Math.min(box.bottom, innerHeight)) / 2;
            return [e.id || e.ariaLabel || e.localName,
                    e.contains(document.elementFromPoint(box.left + box.width / 2, y))]"""
        stops = {}
        while (element := self.type("TAB")) not in stops and element.tag_name != "body":
            stops[element], in_sight = self.browser.execute_script(script)
            assert in_sight, stops[element]
        return list(stops.values())

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return self.browser.execute_script(script, selector)

    def seen(self, selector):
        """Give the text that is on show, which leaves out whatever is folded away."""
        script = "return document.querySelector(arguments[0]).innerText"
        return " ".join(self.browser.execute_script(script, selector).split())

    def numbers(self, selector):
        text = " ".join(self.texts(selector)).replace("−", "-").replace("∞", "inf")
        found = re.findall(r"-?(?:inf|\d[\d.]*(?:e[-+]\d+)?)|nan", text.replace("?", "nan"))
        return np.array(found, float)

    def table(self, name):
        script = "return [...arguments[0].rows].map(r => [...r.cells].map(c => c.textContent))"
        return self.browser.execute_script(script, self.browser.find_element("id", name))

    def assert_sound(self, longest_word=22):
        """No error, no request, a label on every control, and every word whole and in its place."""
        misplaced = self.browser.execute_script(MISPLACED_WORDS, longest_word)
        assert misplaced == [], misplaced
        found = self.browser.execute_script(
            """const root = document.documentElement;
            return [
              performance.getEntriesByType("resource").length,
              document.querySelectorAll("img, [src], a").length,
              [...document.querySelectorAll("input, select")].every(e => e.labels.length),
              innerWidth,
              root.scrollWidth - root.clientWidth,
              /NaN|\\bnan\\b|undefined|null/.test(document.body.innerText)]"""
        )
        assert found == [0, 0, True, self.width, 0, False], found
        assert self.browser.errors == [], self.browser.errors
