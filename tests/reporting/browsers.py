"""Chromium and Firefox, behind the few things that a reader does. Neither may use the network."""

import base64
import json
import shutil
import subprocess
from contextlib import contextmanager

import pytest


def program(*names):
    if (found := next(filter(None, map(shutil.which, names)), None)) is None:
        pytest.skip(f"{names[0]} is not on PATH")
    return found


class Reader:
    def open(self, file, address="", width=1024):
        self._open(file.as_uri() + address, width)
        self.until("document.body.classList.contains('ready')")

    def each(self, selector, what="it.textContent"):
        return self.js(f"[...document.querySelectorAll({json.dumps(selector)})].map(it => {what})")

    def printed(self):
        words = [program("pdftotext"), "-layout", "-", "-"]
        return subprocess.check_output(words, input=self._pdf()).decode()


class Chromium(Reader):
    @classmethod
    @contextmanager
    def started(cls, _):
        """Afterwards, the pages must have logged nothing and fetched nothing else."""
        playwright = pytest.importorskip("playwright.sync_api")
        path, faults = program("chromium", "chromium-browser", "google-chrome"), []
        with playwright.sync_playwright() as driver:
            quiet = ["--disable-gpu", "--disable-background-networking"]
            page = driver.chromium.launch(executable_path=path, args=quiet).new_page()
            page.on("console", lambda message: faults.append(message.text))
            page.on("pageerror", lambda error: faults.append(str(error)))
            page.on("request", lambda r: r.is_navigation_request() or faults.append(r.url))
            yield cls(page)
        assert [fault for fault in faults if not fault.startswith("data:")] == []

    def __init__(self, page):
        self.page, self.js, self.type = page, page.evaluate, page.fill

    def _open(self, url, width):
        self.page.set_viewport_size({"width": width, "height": 800})
        self.page.goto("about:blank")
        self.page.goto(url)

    def until(self, expression):
        self.page.wait_for_function(f"() => {expression}", timeout=120_000)

    def click(self, selector):
        self.page.locator(selector).first.click()

    def _pdf(self):
        return self.page.pdf(prefer_css_page_size=True)


class Firefox(Reader):
    """Playwright drives only its own build of Firefox, so Selenium drives this one."""

    @classmethod
    @contextmanager
    def started(cls, folder):
        webdriver = pytest.importorskip("selenium.webdriver")
        options = webdriver.FirefoxOptions()
        options.binary_location = program("firefox", "firefox-esr")
        options.arguments.extend(["--headless", "--offline"])
        for name in ("captive-portal-service", "connectivity-service"):
            options.set_preference(f"network.{name}.enabled", False)
        with webdriver.Firefox(options, webdriver.FirefoxService(program("geckodriver"))) as driver:
            driver.set_window_size(1024, 800)
            yield cls(driver, folder)

    def __init__(self, driver, folder):
        self.driver, self.folder = driver, folder

    def _open(self, url, width):
        self.driver.get("about:blank")
        if width == 1024:
            return self.driver.get(url)
        # Its window cannot be as narrow as a phone's.
        frame = self.folder / "frame.html"
        frame.write_text(f'<iframe src="{url}" width="{width}" height="700"></iframe>')
        self.driver.get(frame.as_uri())
        self.driver.switch_to.frame(0)

    def js(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def until(self, expression):
        from selenium.webdriver.support.wait import WebDriverWait

        WebDriverWait(self.driver, 120, 0.05).until(lambda _: self.js(expression))

    def click(self, selector):
        self.driver.find_element("css selector", selector).click()

    def type(self, selector, text):
        self.js(f"document.querySelector({json.dumps(selector)}).select()")
        self.driver.find_element("css selector", selector).send_keys(text)

    def _pdf(self):
        from selenium.webdriver.common.print_page_options import PrintOptions

        options = PrintOptions()
        options.orientation, options.shrink_to_fit = "landscape", False
        return base64.b64decode(self.driver.print_page(options))
