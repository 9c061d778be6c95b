from mdata.app.server import starting_server


def test_two_apps_that_start_together_get_a_port_each(database):
    with starting_server(None) as first, starting_server(None) as second:
        assert first.port != second.port
