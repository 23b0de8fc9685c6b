"""A real browser, and the MLflow UI served for it."""

import contextlib
import socket
import subprocess

import psutil
from helpers import COMMAND, program
from playwright.sync_api import sync_playwright


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextlib.contextmanager
def browser_page(width=1500, height=900):
    """Also gives the requests that the page aimed at other hosts; none of them is sent."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program("chromium", "chromium-browser", "google-chrome"),
            args=[
                "--disable-gpu",
                "--disable-background-networking",
                "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            ],
        )
        page, outside = browser.new_page(viewport={"width": width, "height": height}), []
        local = ("http://127.0.0.1", "file:", "data:", "blob:")
        page.on("request", lambda request: request.url.startswith(local) or outside.append(request.url))
        page.set_default_timeout(60_000)
        yield page, outside
        browser.close()


def assert_fits(page):
    """On a phone, on a laptop and on paper: nothing sticks out, scrolls or shrinks below legibility."""
    check = """() => [...document.querySelectorAll('body *')].filter(each =>
        each.getBoundingClientRect().right > innerWidth
        || ['auto', 'scroll', 'hidden'].includes(getComputedStyle(each).overflow)
        || (each.tagName == 'IMG' && each.width < 0.55 * each.getAttribute('width'))
    ).map(each => each.outerHTML.slice(0, 80))"""
    for width, media in ((420, "screen"), (1280, "screen"), (720, "print")):
        page.set_viewport_size({"width": width, "height": 900})
        page.emulate_media(media=media)
        assert page.evaluate(check) == [], width
    page.emulate_media(media="screen")


@contextlib.contextmanager
def served_ui(store, prefix=()):
    """Gives the link to the first sweep."""
    port = free_port()
    command = [*prefix, *COMMAND, "ui", "--store", str(store), "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            assert f"http://127.0.0.1:{port}" in process.stdout.readline()
            yield process.stdout.readline().split()[-1]
        finally:
            (psutil.Process(process.pid).children()[0] if prefix else process).terminate()
