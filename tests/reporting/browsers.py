"""Chromium and Firefox, behind the few things that a reader does."""

import base64
import json
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

import pytest


def program(*names):
    if (found := next(filter(None, map(shutil.which, names)), None)) is None:
        pytest.skip(f"{names[0]} is not on PATH")
    return found


@contextmanager
def chromium():
    playwright = pytest.importorskip("playwright.sync_api")
    path = program("chromium", "chromium-browser", "google-chrome")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=path, args=["--disable-gpu"])
        yield browser
        browser.close()


class Chromium:
    def __init__(self, page):
        self.page, self.back, self.js = page, page.go_back, page.evaluate

    def open(self, file, width=1024):
        self.page.set_viewport_size({"width": width, "height": 800})
        self.page.goto("about:blank")
        self.page.goto(file.as_uri())

    def click(self, selector):
        self.page.locator(selector).first.click()

    def type(self, selector, text):
        self.page.fill(selector, text)

    def leave(self):
        self.page.goto("about:blank")

    def pdf(self):
        return self.page.pdf(prefer_css_page_size=True)


class Firefox:
    """Playwright drives only its own build of Firefox, so this speaks Marionette to any other."""

    @classmethod
    @contextmanager
    def started(cls, profile):
        (profile / "user.js").write_text('user_pref("marionette.port", 0);\n')
        words = [program("firefox", "firefox-esr"), "--headless", "--marionette", "--offline"]
        quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
        with subprocess.Popen([*words, "--profile", profile], **quiet) as process:
            try:
                port = profile / "MarionetteActivePort"
                deadline = time.monotonic() + 120
                while not (port.exists() and port.read_text()) and time.monotonic() < deadline:
                    time.sleep(0.1)
                with socket.create_connection(("127.0.0.1", int(port.read_text())), 120) as line:
                    yield cls(line.makefile("rwb"), profile)
            finally:
                process.terminate()

    def __init__(self, line, folder):
        self.line, self.folder = line, folder
        self._answer()
        self._ask("NewSession")

    def _answer(self):
        length = b"".join(iter(lambda: self.line.read(1) or b":", b":"))
        return json.loads(self.line.read(int(length)))

    def _ask(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self.line.write(b"%d:%b" % (len(message), message))
        self.line.flush()
        *_, error, result = self._answer()
        assert error is None, error
        return result.get("value")

    def _element(self, selector):
        return next(iter(self._ask("FindElement", using="css selector", value=selector).values()))

    def open(self, file, width=1024):
        self.leave()
        self._ask("SetWindowRect", width=1024, height=800)
        if width == 1024:
            return self._ask("Navigate", url=file.as_uri())
        # Its window cannot be as narrow as a phone's.
        frame = self.folder / "frame.html"
        frame.write_text(f'<iframe src="{file.as_uri()}" width="{width}" height="700"></iframe>')
        self._ask("Navigate", url=frame.as_uri())
        self._ask("SwitchToFrame", id=0)

    def js(self, expression):
        return self._ask("ExecuteScript", script=f"return {expression}", args=[])

    def click(self, selector):
        self._ask("ElementClick", id=self._element(selector))

    def type(self, selector, text):
        self._ask("ElementClear", id=self._element(selector))
        self._ask("ElementSendKeys", id=self._element(selector), text=text)

    def leave(self):
        self._ask("Navigate", url="about:blank")

    def back(self):
        self._ask("Back")

    def pdf(self):
        return base64.b64decode(self._ask("Print", shrinkToFit=False, orientation="landscape"))
