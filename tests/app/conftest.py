import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from browsing import PATIENCE_S, Visitor

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update", "--no-first-run"]
# The App makes much garbage, which V8 would collect often and on several threads.
ROOMY = "--js-flags=--min-semi-space-size=64 --max-semi-space-size=64 --single-threaded-gc"
OFFLINE = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
# With no GPU, painting the editor's shapes sixty times a second takes half of a test's time. They react all the same.
UNPAINTED = """
for (const name of ["clear", "drawArrays", "drawElements", "blitFramebuffer"]) {
  WebGL2RenderingContext.prototype[name] = () => {};
}
"""


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=[*QUIET, ROOMY, OFFLINE])


@pytest.fixture
def visitor(browser):
    """On a first visit."""
    page = browser.new_page(viewport={"width": 1200, "height": 640})
    page.add_init_script(UNPAINTED)
    page.set_default_timeout(1000 * PATIENCE_S), expect.set_options(timeout=1000 * PATIENCE_S)
    yield Visitor(page)
    page.close()
