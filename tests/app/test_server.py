import socket
import threading
from urllib.request import urlopen

from mdata.app.server import starting_server


def test_two_apps_that_start_together_get_a_port_each(database):
    with starting_server(None) as first, starting_server(None) as second:
        assert first.port != second.port


def test_the_app_stops_while_a_browser_is_still_connected(database):
    with socket.socket() as browser:
        giving_up = threading.Timer(60, browser.close)
        with starting_server(None) as server:
            server._wait_until_up()
            browser.connect(("127.0.0.1", server.port))
            browser.sendall(b"POST /events HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n")
            urlopen(server.address).close()  # by now the first request is being read
            giving_up.start()
        assert not giving_up.finished.is_set()
        giving_up.cancel()
