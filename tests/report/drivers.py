"""Chromium and Firefox behind one small interface, so that each test runs in both."""

import shutil
import socket
import tempfile
from contextlib import contextmanager

import pytest

PATIENCE = 30
# Two frames, by which time the charts have measured their width and are drawn.
FRAMES = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(() => done())))"
# Firefox reports no script errors to its driver, so the page keeps them.
WATCH = """() => {
    window.problems = [];
    addEventListener("error", (event) => problems.push(event.message));
    addEventListener("securitypolicyviolation", (event) => problems.push(event.blockedURI));
    const keep = URL.createObjectURL;
    URL.createObjectURL = (file) => keep(window.exported = file);
}"""


class Tab:
    """Real mouse and key events. A subclass gives those, navigation and `js`."""

    def open(self, folder, fragment="", width=1280):
        self.resize(width, 700)
        self.go("about:blank")
        self.go((folder / "report.html").as_uri() + fragment)
        return self.started()

    def started(self):
        self.js(WATCH)
        self.settle()
        assert self.count("[data-block]") == 0, "the script stopped early"
        return self

    def settle(self):
        self.js(f"() => {FRAMES}")

    def count(self, selector):
        return len(self.texts(selector))

    def texts(self, selector):
        return self.js("(s) => [...document.querySelectorAll(s)].map(e => e.textContent)", selector)

    def text(self, selector):
        return self.js("(s) => document.querySelector(s).innerText", selector)

    def table(self, selector=".browser"):
        """The rows of the first table there, each by its headings."""
        script = """(s) => [...document.querySelector(s).querySelector("table").rows]
            .map(row => [...row.cells].map(cell => cell.textContent))"""
        header, *rows = self.js(script, selector)
        return [dict(zip(header, row, strict=True)) for row in rows]

    def listed(self):
        return [next(iter(row.values())) for row in self.table()]

    def box(self, selector, text=None, scroll=False):
        script = """([s, text, scroll]) => {
            const found = [...document.querySelectorAll(s)]
                .find(e => text === null || e.textContent === text);
            if (scroll) found.scrollIntoView({block: "center", inline: "nearest"});
            const {left, top, right, bottom} = found.getBoundingClientRect();
            return {left, top, right, bottom, x: (left + right) / 2, y: (top + bottom) / 2};
        }"""
        return self.js(script, [selector, text, scroll])

    def hover(self, selector, text=None, click=False):
        box = self.box(selector, text, scroll=True)
        self.settle()
        self.point(round(box["x"]), round(box["y"]), click)
        self.settle()

    def click(self, selector, text=None):
        self.hover(selector, text, click=True)

    def press(self, *keys):
        for key in keys:
            self.key(key)
        self.settle()

    def focus(self, selector):
        self.js("(s) => document.querySelector(s).focus()", selector)

    def search(self, text):
        self.focus("input")
        self.js("() => document.querySelector('input').select()")
        self.write(text) if text else self.key("Backspace")
        self.settle()

    def paste(self, text):
        """Through the clipboard, so that the browser treats line breaks as it really does."""
        script = """(text) => {
            const source = document.body.appendChild(document.createElement("textarea"));
            source.value = text;
            source.focus();
            source.select();
        }"""
        self.js(script, text)
        self.key("c", control=True)
        self.js("() => document.querySelector('textarea').remove()")
        self.search("")
        self.key("v", control=True)
        self.settle()

    def pick(self, menu, start):
        """Choose from a menu by typing the start of an option."""
        self.focus(f"select[aria-label='{menu}']")
        self.write(start)
        self.settle()

    def travel(self, steps):
        script = """(steps) => new Promise(done => {
            addEventListener("popstate", () => done(), {once: true});
            history.go(steps);
        })"""
        self.js(script, steps)
        self.settle()

    def export(self):
        self.click("button", "Export CSV")
        return self.js("() => window.exported.text()").removeprefix("\ufeff")

    def fragment(self):
        return self.js("() => location.hash")

    def problems(self):
        return self.js("() => window.problems ?? []")


class ChromiumTab(Tab):
    def __init__(self, browser):
        self.browser, self.complaints = browser, []
        self.page = page = browser.new_page(reduced_motion="reduce")
        page.on("pageerror", lambda error: self.complaints.append(error))
        page.on("console", lambda message: self.complaints.append(message.text))
        local = ("file:", "blob:", "data:")
        page.on("request", lambda r: r.url.startswith(local) or self.complaints.append(r.url))
        self.go, self.js, self.write = page.goto, page.evaluate, page.keyboard.type

    def resize(self, width, height):
        self.page.set_viewport_size({"width": width, "height": height})

    def reload(self):
        self.page.reload()
        self.started()

    def point(self, x, y, click):
        (self.page.mouse.click if click else self.page.mouse.move)(x, y)

    def key(self, key, control=False):
        self.page.keyboard.press("Control+" * control + key)

    def problems(self):
        found, self.complaints = self.complaints, []
        return super().problems() + found


class FirefoxTab(Tab):
    """Its window is never narrower than about 500 pixels, which still gets the phone's layout."""

    def __init__(self, client):
        from marionette_driver.keys import Keys

        self.client, self.go = client, client.navigate
        names = ("Enter", "Tab", "Escape", "ArrowDown", "ArrowUp", "ArrowLeft", "ArrowRight")
        self.keys = {n: getattr(Keys, n.replace("Arrow", "Arrow_").upper()) for n in names}
        self.keys |= {"Backspace": Keys.BACK_SPACE, "Control": Keys.CONTROL}

    def js(self, function, argument=None):
        script = f"""const [argument, done] = arguments;
            Promise.resolve(({function})(argument)).then((value) => done(value ?? null));"""
        return self.client.execute_async_script(script, [argument], sandbox=None)

    def resize(self, width, height):
        self.client.set_window_rect(width=width, height=height + 100)

    def reload(self):
        self.client.refresh()
        self.started()

    def point(self, x, y, click):
        mouse = self.client.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        mouse.pointer_move(x, y)
        (mouse.click() if click else mouse).perform()

    def write(self, text):
        self.client.actions.sequence("key", "keys").send_keys(text).perform()

    def key(self, key, control=False):
        keys = [self.keys["Control"]] * control + [self.keys.get(key, key)]
        sequence = self.client.actions.sequence("key", "keys")
        for each in keys:
            sequence.key_down(each)
        for each in reversed(keys):
            sequence.key_up(each)
        sequence.perform()


def _program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"no {names[0]}")


@contextmanager
def chromium():
    api, program = (
        pytest.importorskip("playwright.sync_api"),
        _program("chromium", "chromium-browser"),
    )
    quiet = ["--disable-gpu", "--disable-software-rasterizer"]
    with (
        api.sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=quiet) as browser,
    ):
        yield ChromiumTab(browser)


@contextmanager
def firefox():
    api = pytest.importorskip("marionette_driver.marionette")
    program = _program("firefox-esr", "firefox")
    with tempfile.TemporaryDirectory() as scratch:
        prefs = {"ui.prefersReducedMotion": 1, "browser.download.folderList": 2}
        prefs |= {"browser.download.dir": scratch, "browser.download.alwaysOpenPanel": False}
        client = api.Marionette(
            bin=program,
            port=_free_port(),
            headless=True,
            prefs=prefs,
            workspace=scratch,
            gecko_log=f"{scratch}/gecko.log",
        )
        try:
            client.start_session()
            client.timeout.script = PATIENCE
            yield FirefoxTab(client)
        finally:
            client.quit(in_app=False)
            client.cleanup()


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
