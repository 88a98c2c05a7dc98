def test_it_tracks(routing):
    assert routing.ask("Where is A1?").tools == ["track"]
